"""What the retry loop tells its observers."""

from dataclasses import dataclass
from typing import Any, Generic, Literal, Protocol, TypeVar, cast

from nexuscore.core.diagnosis import Diagnosis
from nexuscore.core.retry.policy import Decision

T_co = TypeVar("T_co", covariant=True)


@dataclass(frozen=True)
class Try:
    """An attempt's place: its `alternative` from 0, and its `number` within that from 1.

    `serial` rises with every attempt that any loop in this process starts.
    """

    alternative: int
    number: int
    serial: int


@dataclass(frozen=True)
class Ended(Generic[T_co]):
    """How an attempt ended: with the `value` that it returned or the `exception` that it raised.

    A failed attempt has a `diagnosis` and a `decision`. If it only passed on the exception of a
    loop nested in it, `origin` is the serial of the attempt that first raised it.
    """

    attempt: Try
    status: Literal["succeeded", "failed", "cancelled"]
    value: T_co | None = None
    exception: BaseException | None = None
    diagnosis: Diagnosis | None = None
    decision: Decision | None = None
    origin: int | None = None

    @property
    def failure_key(self) -> tuple[int, str] | None:
        """The same for one failure, however many nested attempts it ends."""
        if self.diagnosis is None:
            return None
        return self.origin or self.attempt.serial, self.diagnosis.error_class

    def result(self) -> T_co:
        """Return what the attempt returned, or raise what it raised."""
        if self.exception is not None:
            raise self.exception
        return cast(T_co, self.value)


class Observer(Protocol):
    """Hears of each attempt, on the thread that makes it. Its exceptions end the loop."""

    def attempt_started(self, attempt: Try) -> None: ...

    def attempt_ended(self, ended: Ended[Any]) -> None: ...
