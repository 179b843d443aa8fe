"""Giving the space of deleted rows back, and clearing their old copies from SQLite's files."""

import time

from django.db import connection, transaction

_PAGES_AT_ONCE = 2000
_MAX_WAIT_S = 60


def prepare_to_shrink() -> None:
    """An SQLite file can shrink in small steps only if it was told so while it was empty."""
    if connection.vendor == "sqlite" and not connection.introspection.table_names():
        connection.connection.executescript("PRAGMA auto_vacuum=INCREMENTAL; VACUUM")


def reclaim_space() -> None:
    """PostgreSQL reuses the space, and returns only what lies at the end of a table."""
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            for table in connection.introspection.django_table_names(only_existing=True):
                cursor.execute(f"VACUUM (SKIP_LOCKED) {connection.ops.quote_name(table)}")
            return
        [free_pages] = cursor.execute("PRAGMA freelist_count").fetchone()
        for _ in range(0, free_pages, _PAGES_AT_ONCE):
            with transaction.atomic():
                # Python runs only the statement's first step, which frees one page.
                for _ in range(_PAGES_AT_ONCE):
                    cursor.execute("PRAGMA incremental_vacuum(1)")
        cursor.execute("PRAGMA wal_checkpoint(PASSIVE)")


def compact_sqlite() -> bool:
    """Rewrite the file and empty its write-ahead log. False if a long read kept the log in use."""
    with connection.cursor() as cursor:
        cursor.execute("VACUUM")
        deadline = time.monotonic() + _MAX_WAIT_S
        while is_busy := cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
            if time.monotonic() > deadline:
                break
            time.sleep(0.5)
    return not is_busy
