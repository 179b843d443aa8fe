"""The file: a ZIP of `manifest.json` and, for each table, its rows as JSON Lines.

The manifest names the migrations that shaped the tables. A later version therefore restores the
tables as they were, and then migrates them as it would any database.
"""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.db.models import Model
from pydantic import BaseModel

from nexuscore.text import plural

MANIFEST = "manifest.json"
MAIN_TABLES = {"access_project": "project", "runs_run": "run", "auth_user": "account"}
# Nobody stays signed in, since a session is tied to the secret key of the site that made it.
_LEFT_OUT = {"django_session", "access_submission"}

Migration = tuple[str, str]


class BackupError(Exception):
    """Says why a backup cannot be made or used."""


class Table(BaseModel):
    columns: list[str]
    rows: int


class Manifest(BaseModel):
    format: Literal["nexus-backup"] = "nexus-backup"
    version: str
    made_at: datetime
    time_zone: str
    migrations: list[Migration]
    tables: dict[str, Table]

    @property
    def contents(self) -> str:
        counts = ((self.tables[table].rows, noun) for table, noun in MAIN_TABLES.items())
        return ", ".join(plural(rows, noun) for rows, noun in counts)


def member_of(table: str) -> str:
    return f"tables/{table}.jsonl"


def applied_migrations() -> list[Migration]:
    return sorted(MigrationLoader(connection).applied_migrations)


def saved_models(migrations: Iterable[Migration]) -> dict[str, type[Model]]:
    """The models as those migrations left them, by table."""
    loader, nodes = MigrationLoader(None), list(migrations)
    if unknown := [".".join(node) for node in nodes if node not in loader.graph.nodes]:
        raise BackupError(
            f"The data is from a later version of Nexus, with the migration {unknown[0]}. "
            "Install that version or a later one."
        )
    models = loader.project_state(nodes).apps.get_models(include_auto_created=True)
    tables = {model._meta.db_table: model for model in models if not model._meta.proxy}
    return {name: model for name, model in tables.items() if name not in _LEFT_OUT}
