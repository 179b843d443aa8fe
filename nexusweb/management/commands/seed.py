from argparse import ArgumentParser
from functools import partial
from typing import Any

from django.core.management.base import BaseCommand, CommandError

from nexusweb.sample.seeding import SeedingRefused, seed
from nexusweb.schema import migrate_once
from runs.management.base import progress_bar, whole_number
from runs.selectors.selection import MAX_DAYS


class Command(BaseCommand):
    help = "Add made-up history to the projects sample-1, sample-2 and so on."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        for flag, default, most, meaning in (
            ("--runs", 2000, 10**9, "how many runs to add, over all the projects"),
            ("--projects", 1, 1000, "how many projects to spread them over"),
            ("--days", 30, MAX_DAYS, "how many days they cover, ending now"),
        ):
            parser.add_argument(
                flag,
                type=partial(whole_number, most=most),
                default=default,
                help=f"{meaning} (default: {default})",
            )

    def handle(self, *, runs: int, projects: int, days: int, **_: Any) -> None:
        migrate_once()
        try:
            with progress_bar("Seeding", runs) as advance:
                samples = seed(runs=runs, projects=projects, days=days, advance=advance)
        except SeedingRefused as refusal:
            raise CommandError(refusal) from refusal
        self.stdout.write(f"Added {runs:,} runs to {', '.join(p.slug for p in samples)}.")
