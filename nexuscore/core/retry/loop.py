"""The one retry loop, for functions that raise and for processes that are judged afterwards.

    loop = RetryLoop(policy, name="reporter", judge=judge, observers=[observer], stop=stop)
    ended = loop.run([run_first_command, run_fallback])

Each alternative is called with its `AttemptId`. It fails by raising an `Exception`, or by returning
a value for which `judge` gives a `Failure`.
"""

import importlib
import itertools
import logging
import os
import random
import sys
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeVar

from nexuscore.core.errors import EXCEPTION_OF_CLASS, diagnose_exception
from nexuscore.core.retry.events import AttemptEnd, AttemptId, Observer
from nexuscore.core.retry.policy import Decision, Failure, RetryPolicy, decide

T = TypeVar("T")
Verdict = Failure | Literal["cancelled"] | None
"""What a judge makes of a returned value. None is a success."""

logger = logging.getLogger("nexuscore.retry")

next_serial = itertools.count(1).__next__
_MARK = "_nexus_given_up"
# The mark's counterpart for a `nexus run` around this process, which sees only its stderr.
RETRIED_ALREADY = "Nexus has retried this already."
# The blank line keeps it out of the quoted cause.
_NOTE = f"\n{RETRIED_ALREADY}"


class Stop:
    """Ends a loop after its current attempt, or at once if it is waiting.

    A signal handler sets it, so it takes no lock. It polls, because a signal that arrives just
    before a sleep, or on another thread, does not interrupt that sleep.
    """

    def __init__(self) -> None:
        self.is_set = False

    def set(self) -> None:
        self.is_set = True

    def wait(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not self.is_set and (left_s := deadline - time.monotonic()) > 0:
            time.sleep(min(left_s, 0.05))


@dataclass(frozen=True)
class RetryLoop:
    """Tries alternatives in turn, each as often as the policy allows, and returns the last end.

    `name` is what the log calls the work; without one, nothing is logged. `retry_on` replaces
    the classes' own say on which exceptions are retried. An `optional` stage is skipped where
    another would abort. Cancellation and Ctrl-C are reported to the observers and raised.

    When `stop` cuts a wait short, the last failure is returned with the decision to abort.
    """

    policy: RetryPolicy = field(default_factory=RetryPolicy)
    name: str | None = None
    judge: Callable[[Any], Verdict] | None = None
    retry_on: tuple[type[BaseException], ...] | None = None
    optional: bool = False
    observers: Sequence[Observer] = ()
    stop: Stop | None = None
    sleep: Callable[[float], object] | None = None
    clock: Callable[[], float] = time.monotonic

    def run(self, alternatives: Sequence[Callable[[AttemptId], T]]) -> AttemptEnd[T]:
        progress = _Progress(self, len(alternatives))
        sleep = self.sleep or (self.stop.wait if self.stop else time.sleep)
        while not (final := progress.final()):
            this = progress.begin()
            try:
                value = alternatives[this.alternative](this)
            except BaseException as exception:
                ended = progress.raised(this, exception)
            else:
                ended = progress.returned(this, value)
            if ended.decision and ended.decision.action == "retry":
                sleep(float(ended.decision.wait_s))
        return final

    async def run_async(
        self, alternatives: Sequence[Callable[[AttemptId], Awaitable[T]]]
    ) -> AttemptEnd[T]:
        """As `run`. Cancel the task to cut a wait short; `sleep` may be sync or async."""
        progress = _Progress(self, len(alternatives))
        sleep = self.sleep or _async_sleep
        while not (final := progress.final()):
            this = progress.begin()
            try:
                value = await alternatives[this.alternative](this)
            except BaseException as exception:
                ended = progress.raised(this, exception)
            else:
                ended = progress.returned(this, value)
            if ended.decision and ended.decision.action == "retry":
                pending = sleep(float(ended.decision.wait_s))
                if isinstance(pending, Awaitable):
                    await pending
        return final


def _async_sleep(seconds: float) -> Any:
    """Sleep in whichever of asyncio and Trio is running."""
    trio = sys.modules.get("trio")
    is_trio = trio and sys.modules["sniffio"].current_async_library() == "trio"
    return importlib.import_module("trio" if is_trio else "asyncio").sleep(seconds)


STOPPED = "it was told to stop"
_STOPPED = Decision("abort", reason=STOPPED)


class _Progress:
    """The state of one pass through a loop, which is the same for sync and async work."""

    def __init__(self, loop: RetryLoop, alternatives: int) -> None:
        if not alternatives:
            raise ValueError("there is nothing to try")
        self._loop = loop
        self._alternatives = alternatives
        self._alternative = 0
        self._retried: list[str] = []
        self._ever_retried: set[str] = set()
        self._began = loop.clock()
        self._last: AttemptEnd[Any] | None = None

    def final(self) -> AttemptEnd[Any] | None:
        """The last attempt's end, if no other attempt follows it."""
        last, stop = self._last, self._loop.stop
        if last and stop and stop.is_set and last.decision and last.decision.continues:
            return replace(last, decision=_STOPPED)
        return None if last and last.decision and last.decision.continues else last

    def begin(self) -> AttemptId:
        this = AttemptId(self._alternative, len(self._retried) + 1, next_serial())
        for observer in self._loop.observers:
            observer.attempt_started(this)
        return this

    def returned(self, this: AttemptId, value: T) -> AttemptEnd[T]:
        verdict = self._loop.judge(value) if self._loop.judge else None
        if not isinstance(verdict, Failure):
            return self._end(AttemptEnd(this, "cancelled" if verdict else "succeeded", value))
        retried = verdict.diagnosis.error_class in self._ever_retried
        decision = self._decide(this, verdict)
        return self._end(
            AttemptEnd(this, "failed", value, None, verdict.diagnosis, decision, None, retried)
        )

    def raised(self, this: AttemptId, exception: BaseException) -> AttemptEnd[Any]:
        if not isinstance(exception, Exception):
            self._end(AttemptEnd(this, "cancelled", exception=exception))
            raise exception
        diagnosis = diagnose_exception(exception)
        origin, spent = given_up(exception, since=this.serial)
        wanted = False if spent else self._wants(exception, diagnosis.error_class)
        decision = self._decide(this, Failure(diagnosis, retryable=wanted))
        if decision.action in ("skip", "abort"):
            spent = spent or diagnosis.error_class in self._ever_retried
            _mark(exception, origin or this.serial, spent=spent)
        return self._end(AttemptEnd(this, "failed", None, exception, diagnosis, decision, origin))

    def _wants(self, exception: Exception, error_class: str) -> bool | None:
        kinds = self._loop.retry_on
        if kinds is None:
            return None
        return isinstance(exception, kinds) or issubclass(EXCEPTION_OF_CLASS[error_class], kinds)

    def _decide(self, this: AttemptId, failure: Failure) -> Decision:
        loop, error_class = self._loop, failure.diagnosis.error_class
        if loop.stop and loop.stop.is_set:
            return _STOPPED
        decision = decide(
            failure,
            loop.policy,
            self._retried,
            elapsed_s=loop.clock() - self._began,
            has_fallback=self._alternative + 1 < self._alternatives,
            optional=loop.optional,
            # Not the shared generator: a seeded program's numbers must not depend on failures.
            chance=random.SystemRandom().random(),
        )
        if decision.action == "retry":
            self._retried.append(error_class)
            self._ever_retried.add(error_class)
            self._log(this, error_class, f"retry {this.number} in {decision.wait_s:.1f} s")
        elif decision.action == "failover":
            self._alternative += 1
            self._retried = []
            self._log(this, error_class, f"failing over, as {decision.reason}")
        return decision

    def _log(self, this: AttemptId, error_class: str, next_action: str) -> None:
        # The message is left out because nothing has redacted it yet.
        if name := self._loop.name:
            logger.warning(
                "%s: attempt %d failed (%s); %s", name, this.number, error_class, next_action
            )

    def _end(self, ended: AttemptEnd[T]) -> AttemptEnd[T]:
        self._last = ended
        for observer in self._loop.observers:
            observer.attempt_ended(ended)
        return ended


def _mark(exception: Exception, origin: int, *, spent: bool) -> None:
    """The mark travels with the exception, so an outer loop sees it even across threads."""
    vars(exception)[_MARK] = (origin, spent)
    if spent and is_nested() and _NOTE not in vars(exception).get("__notes__", ()):
        vars(exception).setdefault("__notes__", []).append(_NOTE)


def attribute(exception: Exception, attempt: AttemptId) -> None:
    """Make an exception stand for a failed attempt, so that no outer loop counts it again."""
    _mark(exception, attempt.serial, spent=attempt.number > 1)


def is_nested() -> bool:
    """Whether this process is itself an attempt, which another Nexus may retry."""
    return "NEXUS_ATTEMPT" in os.environ


def given_up(exception: BaseException, *, since: int = 0) -> tuple[int | None, bool]:
    """The serial of a later attempt that raised the exception, and whether it was retried there."""
    marks = (vars(link).get(_MARK) for link in _chain(exception))
    return next((mark for mark in marks if mark and mark[0] > since), (None, False))


def _chain(exception: BaseException) -> Iterator[BaseException]:
    """The exception and all that it wraps or groups."""
    pending, seen = [exception], set()
    while pending:
        link = pending.pop()
        if id(link) not in seen:
            seen.add(id(link))
            yield link
            pending.extend(link.exceptions if isinstance(link, BaseExceptionGroup) else ())
            pending.extend(filter(None, [link.__cause__ or link.__context__]))
