import sys
from argparse import SUPPRESS, ArgumentParser
from getpass import getpass
from typing import Any

from django.core.management.base import BaseCommand, CommandError
from django.db import connection

from nexusweb.disk import compact_sqlite
from nexusweb.scrubbing.erasers import LONGEST_VALUE, Eraser, ValueEraser
from nexusweb.scrubbing.service import ScrubResult, scrub
from runs.management.base import progress_bar
from runs.models import Run

_LISTED_RUNS = 10
_IN_POSTGRESQL = (
    "PostgreSQL keeps old rows in its files until VACUUM FULL rewrites them, "
    "and in its write-ahead log, WAL archives and replicas."
)
_ELSEWHERE = (
    "Backups and disk snapshots still hold what was removed, and so may runners' evidence folders "
    "and alerts that were sent. Revoke any secret that has leaked."
)


class Command(BaseCommand):
    help = (
        "Remove a leaked value from everything stored. The value is asked for, or read from "
        "standard input. The server may be running."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--rules", action="store_true", help="apply today's redaction rules, not one value"
        )
        parser.add_argument("--dry-run", action="store_true", help="only say what would change")
        # Taken only to be refused, since argparse's own refusal would print it.
        parser.add_argument("value", nargs="*", help=SUPPRESS)

    def handle(self, *, rules: bool, dry_run: bool, value: list[str], **_: Any) -> None:
        if value:
            raise CommandError(
                "The value cannot be an argument, which other users and your shell's history see. "
                "Run `nexusweb scrub` and type it, or send it to standard input."
            )
        eraser = Eraser() if rules else _value_eraser()
        with progress_bar("Reading runs", Run.objects.count()) as advance:
            result = scrub(eraser, dry_run=dry_run, advance=advance)
        self._describe(result, "Would change" if dry_run else "Changed")
        if not dry_run:
            self._clear_files()
        if result.left:
            places = "".join(f"\n  {place}" for place in result.left)
            raise CommandError(f"Scrubbing would break these. Change them yourself:{places}")

    def _describe(self, result: ScrubResult, verb: str) -> None:
        counts = result.counts()
        self.stdout.write(f"{verb}:" if counts else f"{verb} nothing.")
        for name, count in counts.items():
            self.stdout.write(f"  {name}: {count:,}")
        if result.runs:
            self.stdout.write("The first runs:" if counts["runs"] > _LISTED_RUNS else "The runs:")
        for run in result.first_runs(_LISTED_RUNS):
            self.stdout.write(f"  {run.get_absolute_url()}")

    def _clear_files(self) -> None:
        if connection.vendor == "postgresql":
            self.stdout.write(_IN_POSTGRESQL)
        elif compact_sqlite():
            self.stdout.write("Rewrote the SQLite file and emptied its write-ahead log.")
        else:
            raise CommandError(
                "The rows are scrubbed, but another program has been reading the SQLite file for "
                "a minute, so old pages remain. End it, and scrub again."
            )
        self.stdout.write(_ELSEWHERE)


def _value_eraser() -> ValueEraser:
    try:
        return ValueEraser(_read_value().strip())
    except (UnicodeDecodeError, EOFError) as error:
        raise CommandError("The value could not be read. Give it as UTF-8 text.") from error
    except ValueError as error:
        raise CommandError(str(error)) from error


def _read_value() -> str:
    if sys.stdin.isatty():
        return getpass("Value to remove (not shown): ")
    return sys.stdin.buffer.read(4 * LONGEST_VALUE + 4).decode("utf-8-sig")
