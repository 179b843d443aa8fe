from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from metrics.rollups.rebuild import rebuild, wrong_days
from runs.management.base import ProjectsCommand


class Command(ProjectsCommand):
    help = "Check the daily rollups against the runs, or rebuild them. The server may be running."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        choice = parser.add_mutually_exclusive_group()
        choice.add_argument("--check", action="store_true", help="only compare (the default)")
        choice.add_argument("--rebuild", action="store_true", help="recount every unsealed day")

    def handle(self, *, project: str | None, **options: Any) -> None:
        any_wrong = False
        for each in self.projects(project):
            if options["rebuild"]:
                rebuild(each)
                self.stdout.write(f"{each.slug}: rebuilt")
            elif days := wrong_days(each):
                any_wrong = True
                self.stdout.write(f"{each.slug}: wrong on {', '.join(map(str, days))}")
            else:
                self.stdout.write(f"{each.slug}: the rollups match the runs")
        if any_wrong:
            raise CommandError(
                "Some rollups differ from the runs. Run `nexusweb rollups --rebuild`."
            )
