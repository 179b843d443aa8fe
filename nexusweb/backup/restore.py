"""Restore a backup, in one transaction."""

import json
import zlib
from itertools import islice
from pathlib import Path
from typing import IO
from zipfile import BadZipFile, ZipFile

from django.core.management import call_command
from django.core.management.color import no_style
from django.core.management.commands import migrate
from django.db import IntegrityError, connection
from django.db.migrations.executor import MigrationExecutor
from django.db.models import Model
from pydantic import ValidationError

from nexusweb.backup.archive import (
    MAIN_TABLES,
    MANIFEST,
    BackupError,
    Manifest,
    Migration,
    Table,
    applied_migrations,
    member_of,
    saved_models,
)
from nexusweb.backup.save import Advance, Progress
from nexusweb.schema import all_or_nothing, finish_upgrade

_ROWS_AT_ONCE = 200


def restore(file: Path, *, overwrite: bool, progress: Progress) -> Manifest:
    try:
        with ZipFile(file) as archive:
            manifest = _manifest_of(archive)
            models = saved_models(manifest.migrations)
            _check_whole(archive, manifest)
            with all_or_nothing():
                _drop_tables(overwrite=overwrite)
                _create_tables(manifest.migrations)
                with progress(sum(table.rows for table in manifest.tables.values())) as advance:
                    for name, table in manifest.tables.items():
                        with archive.open(member_of(name)) as member:
                            _read_rows(models[name], table, member, advance)
                _finish(list(models.values()))
    except (BadZipFile, zlib.error, ValueError, IntegrityError) as error:
        raise BackupError(f"{file} is damaged or is no backup ({error}).") from error
    return manifest


def _manifest_of(archive: ZipFile) -> Manifest:
    try:
        return Manifest.model_validate_json(archive.read(MANIFEST))
    except (KeyError, ValidationError):
        raise BackupError(f"{archive.filename} was not made by `nexusweb backup`.") from None


def _check_whole(archive: ZipFile, manifest: Manifest) -> None:
    """A checksum is otherwise met only at a table's end, after its garbled rows."""
    missing = set(map(member_of, manifest.tables)) - set(archive.namelist())
    if bad := min(missing, default=None) or archive.testzip():
        raise BadZipFile(f"{bad} cannot be read")


def _drop_tables(*, overwrite: bool) -> None:
    """They are found by name, since they may be a later version's that is being rolled back."""
    prefixes = ("django_", *(f"{app}_" for app, _ in applied_migrations()))
    tables = [name for name in connection.introspection.table_names() if name.startswith(prefixes)]
    if not overwrite and any(_has_rows(name) for name in tables if name in MAIN_TABLES):
        raise BackupError("The database holds projects or accounts. --overwrite replaces them.")
    with connection.schema_editor() as editor:
        for name in tables:
            editor.execute(editor.sql_delete_table % {"table": editor.quote_name(name)})


def _has_rows(table: str) -> bool:
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT 1 FROM {connection.ops.quote_name(table)} LIMIT 1")
        return cursor.fetchone() is not None


def _create_tables(migrations: list[Migration]) -> None:
    executor = MigrationExecutor(connection)
    everything = executor.migration_plan(executor.loader.graph.leaf_nodes())
    plan = [step for step in everything if (step[0].app_label, step[0].name) in migrations]
    executor.migrate(None, plan=plan)
    # On PostgreSQL this also defers the new foreign keys, so that tables load in any order.
    connection.check_constraints()


def _read_rows(model: type[Model], table: Table, member: IO[bytes], advance: Advance) -> None:
    by_name = {field.attname: field for field in model._meta.concrete_fields}
    fields = [by_name[name] for name in table.columns]
    while lines := list(islice(member, _ROWS_AT_ONCE)):
        rows = (zip(fields, json.loads(line), strict=True) for line in lines)
        model._base_manager.bulk_create(
            model(**{field.attname: field.to_python(value) for field, value in row}) for row in rows
        )
        advance(len(lines))


def _finish(models: list[type[Model]]) -> None:
    connection.check_constraints()
    with connection.cursor() as cursor:
        for statement in connection.ops.sequence_reset_sql(no_style(), models):
            cursor.execute(statement)
    call_command(migrate.Command(), interactive=False, verbosity=0)
    finish_upgrade()
