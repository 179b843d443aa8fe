from argparse import ArgumentParser
from typing import Any

from runs.management.base import ProjectsCommand
from runs.services.groups import reclassify_project


class Command(ProjectsCommand):
    help = (
        "Apply today's rules to the failures that the server diagnosed, or that no rule knew. "
        "Any other class that a sender or a person set stays."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--dry-run", action="store_true", help="only say what would change")

    def handle(self, *, project: str | None, dry_run: bool, **_: Any) -> None:
        verb = "would change" if dry_run else "changed"
        for each in self.projects(project):
            moves = reclassify_project(each, dry_run=dry_run)
            self.stdout.write(f"{each.slug}: {moves.total():,} error(s) {verb}")
            for (old, new), count in moves.most_common():
                move = f"{old} -> {new}" if old != new else f"{old}: only the cause or rule"
                self.stdout.write(f"  {count:,} {move}")
