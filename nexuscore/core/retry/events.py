"""The events that the retry loop sends to its observers, and the observer that counts them."""

import threading
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, Literal, Protocol, TypeVar, cast

from nexuscore.core.retry.policy import Decision
from nexuscore.diagnosis import Diagnosis
from nexuscore.redaction import Redactor
from nexuscore.taxonomy import Action

T_co = TypeVar("T_co", covariant=True)


@dataclass(frozen=True)
class AttemptId:
    """An attempt's place: its `alternative` from 0, and its `number` within that from 1.

    `serial` rises with every attempt that any loop in this process starts.
    """

    alternative: int
    number: int
    serial: int


@dataclass(frozen=True)
class AttemptEnd(Generic[T_co]):
    """How an attempt ended: with the `value` that it returned or the `exception` that it raised.

    A failed attempt has a `diagnosis` and a `decision`. If it only passed on the exception of a
    loop nested in it, `origin` is the serial of the attempt that first raised it.
    """

    attempt: AttemptId
    status: Literal["succeeded", "failed", "cancelled"]
    value: T_co | None = None
    exception: BaseException | None = None
    diagnosis: Diagnosis | None = None
    decision: Decision | None = None
    origin: int | None = None

    @property
    def action(self) -> Action | None:
        return self.decision.action if self.decision else None

    @property
    def failure_key(self) -> tuple[int, str] | None:
        """The same for one failure, however many nested attempts it ends."""
        if self.diagnosis is None:
            return None
        return self.origin or self.attempt.serial, self.diagnosis.error_class

    @cached_property
    def cause(self) -> str:
        """The failure's cause, redacted."""
        redact, cause = Redactor.from_environment(), self.diagnosis.cause if self.diagnosis else ""
        return (
            redact(cause) if self.exception is None else redact.quoted_from(self.exception, cause)
        )

    def result(self) -> T_co:
        """Return what the attempt returned, or raise what it raised."""
        if self.exception is not None:
            raise self.exception
        return cast(T_co, self.value)


class Observer(Protocol):
    """Is called for each attempt, on the thread that makes it. Its exceptions end the loop."""

    def attempt_started(self, attempt: AttemptId) -> None: ...

    def attempt_ended(self, ended: AttemptEnd[Any]) -> None: ...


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

    def attempt_started(self, attempt: AttemptId) -> None:
        if attempt.number > 1:
            with self._lock:
                self.retry_count += 1

    def attempt_ended(self, ended: AttemptEnd[Any]) -> None:
        if ended.diagnosis is None:
            return
        with self._lock:
            if ended.failure_key not in self._noted:
                self._noted.add(ended.failure_key)
                self.last_error_class = ended.diagnosis.error_class
                self.error_summary.append(f"{self.last_error_class}: {ended.cause}")

    def __repr__(self) -> str:
        return (
            f"RetryContext(retry_count={self.retry_count}, "
            f"last_error_class={self.last_error_class!r})"
        )
