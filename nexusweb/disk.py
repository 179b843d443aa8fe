"""Giving the space of deleted rows back."""

import time

from django.db import connection

# SQLite has no queue of writers: one that is waiting gets in only during a pause.
PAUSE_S = 0.05
_PAGES_AT_ONCE = 2000


def prepare_to_shrink() -> None:
    """An SQLite file can shrink in small steps only if it was told so while it was empty."""
    if connection.vendor == "sqlite" and not connection.introspection.table_names():
        connection.connection.executescript("PRAGMA auto_vacuum=INCREMENTAL; VACUUM")


def give_back_space() -> None:
    """PostgreSQL reuses the space, and returns only what lies at the end of a table."""
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            for table in connection.introspection.django_table_names(only_existing=True):
                cursor.execute(f"VACUUM (SKIP_LOCKED) {connection.ops.quote_name(table)}")
            return
        [free_pages] = cursor.execute("PRAGMA freelist_count").fetchone()
        for _ in range(0, free_pages, _PAGES_AT_ONCE):
            # Each step of the statement frees one page, and only a script runs them all.
            cursor.executescript(f"PRAGMA incremental_vacuum({_PAGES_AT_ONCE})")
            time.sleep(PAUSE_S)
        cursor.execute("PRAGMA wal_checkpoint(PASSIVE)")
