import fcntl
import time
from pathlib import Path

from django.db import OperationalError
from django.db.backends.sqlite3 import base, features


class DatabaseFeatures(features.DatabaseFeatures):
    # The limit since SQLite 3.32. Django assumes 999, which splits a batch into many statements.
    max_query_params = 32_766


class DatabaseWrapper(base.DatabaseWrapper):
    features_class = DatabaseFeatures

    def _start_transaction_under_autocommit(self) -> None:
        """Queue for the write lock.

        SQLite's waiters only poll, so a job that writes batch after batch would starve them.
        Here a waiter holds a second lock until it is in, and the job has to wait for that one.
        """
        if self.transaction_mode != "IMMEDIATE":  # type: ignore[attr-defined]
            self.cursor().execute("BEGIN")
            return
        deadline = time.monotonic() + self.settings_dict["OPTIONS"]["timeout"]
        with Path(f"{self.settings_dict['NAME']}-queue").open("ab", buffering=0) as queue:
            fcntl.flock(queue, fcntl.LOCK_EX)
            if time.monotonic() > deadline:
                raise OperationalError("database is locked")
            self.cursor().execute("BEGIN IMMEDIATE")
