"""Clear the old copies of changed and deleted rows from SQLite's files."""

import time

from django.db import connection

_MAX_WAIT_S = 60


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
