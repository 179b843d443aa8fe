from argparse import ArgumentParser
from functools import partial
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandError

from nexusweb.backup.archive import BackupError
from nexusweb.backup.restore import restore
from runs.management.base import progress_bar


class Command(BaseCommand):
    help = "Load a backup into the database, which may be of the other kind. Stop the server first."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, help="a file made by `nexusweb backup`")
        parser.add_argument(
            "--overwrite", action="store_true", help="replace all that the database holds"
        )

    def handle(self, *, file: Path, overwrite: bool, **_: Any) -> None:
        progress = partial(progress_bar, "Loading rows")
        try:
            manifest = restore(file, overwrite=overwrite, progress=progress)
        except BackupError as error:
            raise CommandError(f"{error} Nothing was changed.") from error
        except OSError as error:
            raise CommandError(f"Cannot read {file}: {error.strerror}.") from error
        self.stdout.write(f"Restored {manifest.contents}, as of {manifest.made_at:%F %T %Z}.")
        if manifest.time_zone != settings.TIME_ZONE:
            self.stdout.write(
                f"Its days were those of {manifest.time_zone}. Set NEXUS_TIME_ZONE to that, or "
                f"the server will recount them in {settings.TIME_ZONE}."
            )
