"""Bringing the database up to date, once, however many processes start together."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings
from django.core.management import call_command
from django.db import connection, transaction
from django.db.migrations.executor import MigrationExecutor

_ADVISORY_LOCK = int.from_bytes(b"nexus")


def is_migrated() -> bool:
    executor = MigrationExecutor(connection)
    return not executor.migration_plan(executor.loader.graph.leaf_nodes())


def migrate_once() -> bool:
    """Apply all pending migrations or, if interrupted, none. Return whether there were any."""
    with _turn_on_this_machine():
        if is_migrated():
            return False
        # SQLite can only suspend its foreign keys outside a transaction.
        with connection.constraint_checks_disabled(), transaction.atomic():
            wait_for_other_nodes()
            if is_migrated():
                return False
            call_command("migrate", interactive=False, verbosity=0)
    return True


@contextmanager
def _turn_on_this_machine() -> Iterator[None]:
    with (settings.DATA_DIR / "migrate.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def wait_for_other_nodes() -> None:
    """Take a lock until the transaction ends. On SQLite, every transaction has one."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(%s)", [_ADVISORY_LOCK])
