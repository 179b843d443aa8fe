"""A tally of the retries and failures of any number of steps."""

import threading
from typing import Any

from nexuscore.core.retry.events import Ended, Try


class RetryContext:
    """Counts the retries that really started, and notes every failure, retried or not.

    Steps and threads can share one. It is an observer of the retry loop.
    """

    def __init__(self) -> None:
        self.retry_count = 0
        self.last_error_class: str | None = None
        self.error_summary: list[str] = []
        self._noted: set[object] = set()
        self._lock = threading.Lock()

    def to_dict(self) -> dict[str, Any]:
        with self._lock:
            return {
                "retry_count": self.retry_count,
                "last_error_class": self.last_error_class,
                "error_summary": list(self.error_summary),
            }

    def attempt_started(self, attempt: Try) -> None:
        if attempt.number > 1:
            with self._lock:
                self.retry_count += 1

    def attempt_ended(self, ended: Ended[Any]) -> None:
        if ended.diagnosis is None:
            return
        with self._lock:
            if ended.failure_key not in self._noted:
                self._noted.add(ended.failure_key)
                self.last_error_class = ended.diagnosis.error_class
                self.error_summary.append(f"{self.last_error_class}: {ended.diagnosis.cause}")

    def __repr__(self) -> str:
        return (
            f"RetryContext(retry_count={self.retry_count}, "
            f"last_error_class={self.last_error_class!r})"
        )
