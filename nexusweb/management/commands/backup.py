from argparse import ArgumentParser
from functools import partial
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandError

from nexusweb.backup.archive import BackupError
from nexusweb.backup.save import back_up
from runs.management.base import progress_bar


class Command(BaseCommand):
    help = "Save the whole site in one file. The server may be running."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, help="where to save it; an older backup is replaced")

    def handle(self, *, file: Path, **_: Any) -> None:
        try:
            manifest = back_up(file, progress=partial(progress_bar, "Saving rows"))
        except BackupError as error:
            raise CommandError(error) from error
        except OSError as error:
            raise CommandError(f"Cannot write {file}: {error.strerror}.") from error
        self.stdout.write(f"Saved {manifest.contents} in {file}.")
