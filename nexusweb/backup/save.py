"""Writing a backup, while the server goes on writing to the database."""

import json
import os
import tempfile
from base64 import b64encode
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import IO, Any
from zipfile import ZIP_DEFLATED, ZipFile, is_zipfile

from django.conf import settings
from django.db.models import Model
from django.utils import timezone

from nexuscore import __version__
from nexusweb.backup.archive import (
    MANIFEST,
    BackupError,
    Manifest,
    Table,
    applied_migrations,
    member_of,
    saved_models,
)
from runs.selectors.batches import in_key_order, read_snapshot

Advance = Callable[[int], None]
Progress = Callable[[int], AbstractContextManager[Advance]]


def back_up(file: Path, *, progress: Progress) -> Manifest:
    """The file appears whole or not at all, readable by its owner only."""
    if file.exists() and not _is_replaceable(file):
        raise BackupError(f"{file} exists and is not a backup, so it was left alone.")
    with _replacing(file) as draft, ZipFile(draft, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        with read_snapshot():
            manifest, models = _manifest_and_models()
            with progress(sum(table.rows for table in manifest.tables.values())) as advance:
                for name, model in models.items():
                    with archive.open(member_of(name), "w", force_zip64=True) as member:
                        _write_rows(model, member, advance)
        archive.writestr(MANIFEST, manifest.model_dump_json(indent=1))
    return manifest


def _is_replaceable(file: Path) -> bool:
    if not is_zipfile(file):
        return file.is_file() and not file.stat().st_size
    with ZipFile(file) as archive:
        return MANIFEST in archive.namelist()


@contextmanager
def _replacing(file: Path) -> Iterator[IO[bytes]]:
    with tempfile.TemporaryDirectory(dir=file.parent, prefix=f".{file.name}-") as folder:
        with tempfile.NamedTemporaryFile(dir=folder, delete=False) as draft:
            yield draft
            draft.flush()
            os.fsync(draft.fileno())
        Path(draft.name).replace(file)


def _manifest_and_models() -> tuple[Manifest, dict[str, type[Model]]]:
    if not (migrations := applied_migrations()):
        raise BackupError("The database is empty. Check NEXUS_DATA_DIR and DATABASE_URL.")
    models = saved_models(migrations)
    manifest = Manifest(
        version=__version__,
        made_at=timezone.now(),
        time_zone=settings.TIME_ZONE,
        migrations=migrations,
        tables={
            name: Table(columns=_columns(model), rows=model._base_manager.count())
            for name, model in models.items()
        },
    )
    return manifest, models


def _columns(model: type[Model]) -> list[str]:
    return [field.attname for field in model._meta.concrete_fields]


def _write_rows(model: type[Model], member: IO[bytes], advance: Advance) -> None:
    encode = json.JSONEncoder(default=_as_text, separators=(",", ":")).encode
    for row in in_key_order(model._base_manager.all(), *_columns(model)):
        member.write(f"{encode(row)}\n".encode())
        advance(1)


def _as_text(value: Any) -> str:
    """The spelling that the value's field reads back exactly, in `to_python`."""
    return b64encode(value).decode() if isinstance(value, bytes | memoryview) else str(value)
