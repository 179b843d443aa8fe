"""Bringing the database up to date, once, however many processes start together."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings
from django.core.management import call_command
from django.core.management.commands import migrate
from django.db import connection, transaction
from django.db.migrations.executor import MigrationExecutor
from filelock import FileLock

from nexusweb.disk import prepare_to_shrink

_ADVISORY_LOCK = int.from_bytes(b"nexus")


def is_migrated() -> bool:
    executor = MigrationExecutor(connection)
    return not executor.migration_plan(executor.loader.graph.leaf_nodes())


def migrate_once() -> bool:
    """Quietly apply any pending migrations, and return whether there were some."""
    with _machine_lock():
        if is_migrated():
            return False
    with all_or_nothing():
        if is_pending := not is_migrated():
            call_command(migrate.Command(), interactive=False, verbosity=0)
            finish_upgrade()
    return is_pending


def finish_upgrade() -> None:
    """The part that needs today's code, which a migration must not import."""
    # This module is imported before Django has loaded its apps.
    from metrics.rollups.rebuild import update_rollups
    from metrics.tasks.services import update_tasks
    from runs.services.groups import link_older_groups
    from runs.services.upgrades import (
        derive_cost_and_rating,
        derive_missing_activity,
        read_raw_steps,
    )

    if is_migrated():
        link_older_groups()
        derive_missing_activity()
        read_raw_steps()
        derive_cost_and_rating()
        update_rollups()
        update_tasks()


@contextmanager
def all_or_nothing() -> Iterator[None]:
    """Django notes a migration only after committing it, and a crash between the two is fatal."""
    # SQLite can suspend its foreign keys only outside a transaction.
    with _machine_lock(), connection.constraint_checks_disabled():
        prepare_to_shrink()
        with transaction.atomic():
            wait_for_other_nodes()
            yield


def wait_for_other_nodes() -> None:
    """Take a lock until the transaction ends. On SQLite, every transaction has one."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(%s)", [_ADVISORY_LOCK])


def _machine_lock() -> FileLock:
    """SQLite's own lock would time out, and does not cover a new file's switch to WAL."""
    return FileLock(settings.DATA_DIR / "migrate.lock")
