"""Clearing what SQLite's files still hold of rows that were changed or deleted."""

from django.db import connection
from tenacity import retry, retry_if_result, stop_after_delay, wait_fixed


def compact_sqlite() -> bool:
    """Rewrite the file and empty its write-ahead log. False if a long read kept the log in use."""
    with connection.cursor() as cursor:
        cursor.execute("VACUUM")
    return _truncate_log()


@retry(
    retry=retry_if_result(lambda done: not done),
    stop=stop_after_delay(60),
    wait=wait_fixed(0.5),
    retry_error_callback=lambda _: False,
)
def _truncate_log() -> bool:
    with connection.cursor() as cursor:
        cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        is_busy, *_ = cursor.fetchone()
    return not is_busy
