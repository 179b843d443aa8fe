"""The one retry loop, for functions that raise and for processes that are judged afterwards.

    loop = RetryLoop(policy, name="reporter", judge=judge, observers=[observer], stop=stop)
    ended = loop.run([run_first_command, run_fallback])

Each alternative is called with its `Try`. It fails by raising an `Exception`, or by returning
a value for which `judge` gives a `Failure`.
"""

import contextlib
import itertools
import logging
import os
import queue
import random
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeVar

import tenacity

from nexuscore.core.errors import EXCEPTION_OF_CLASS, diagnose_exception
from nexuscore.core.retry.events import Ended, Observer, Try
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

    Unlike `threading.Event`, it can be set from a signal handler without risk of deadlock.
    """

    def __init__(self) -> None:
        self.is_set = False
        self._wake: queue.SimpleQueue[None] = queue.SimpleQueue()

    def set(self) -> None:
        self.is_set = True
        self._wake.put(None)

    def wait(self, seconds: float) -> None:
        if not self.is_set:
            with contextlib.suppress(queue.Empty):
                self._wake.get(timeout=seconds)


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

    def run(self, alternatives: Sequence[Callable[[Try], T]]) -> Ended[T]:
        progress = _Progress(self, len(alternatives))
        sleep = self.sleep or (self.stop.wait if self.stop else time.sleep)

        def attempt() -> Ended[T]:
            if stopped := progress.stopped():
                return stopped
            this = progress.begin()
            try:
                value = alternatives[this.alternative](this)
            except BaseException as exception:
                return progress.raised(this, exception)
            return progress.returned(this, value)

        def pause(seconds: float) -> None:
            if progress.is_retrying:
                sleep(float(seconds))

        return tenacity.Retrying(sleep=pause, retry=_goes_on, wait=_wait_s)(attempt)

    async def run_async(self, alternatives: Sequence[Callable[[Try], Awaitable[T]]]) -> Ended[T]:
        """As `run`. Cancel the task to cut a wait short; `sleep` may be sync or async."""
        progress = _Progress(self, len(alternatives))
        sleep = self.sleep or tenacity.AsyncRetrying().sleep

        async def attempt() -> Ended[T]:
            if stopped := progress.stopped():
                return stopped
            this = progress.begin()
            try:
                value = await alternatives[this.alternative](this)
            except BaseException as exception:
                return progress.raised(this, exception)
            return progress.returned(this, value)

        async def pause(seconds: float) -> None:
            if progress.is_retrying and isinstance(pending := sleep(float(seconds)), Awaitable):
                await pending

        return await tenacity.AsyncRetrying(sleep=pause, retry=_goes_on, wait=_wait_s)(attempt)


def _decision(state: tenacity.RetryCallState) -> Decision | None:
    ended = state.outcome.result() if state.outcome and not state.outcome.failed else None
    return ended.decision if ended else None


def _goes_on(state: tenacity.RetryCallState) -> bool:
    decision = _decision(state)
    return decision is not None and decision.action in ("retry", "failover")


def _wait_s(state: tenacity.RetryCallState) -> float:
    decision = _decision(state)
    return decision.wait_s if decision else 0.0


_STOPPED = Decision("abort", reason="it was told to stop")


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
        self._last: Ended[Any] | None = None

    @property
    def is_retrying(self) -> bool:
        return bool(self._retried)

    def stopped(self) -> Ended[Any] | None:
        if self._last and self._loop.stop and self._loop.stop.is_set:
            return replace(self._last, decision=_STOPPED)
        return None

    def begin(self) -> Try:
        this = Try(self._alternative, len(self._retried) + 1, next_serial())
        for observer in self._loop.observers:
            observer.attempt_started(this)
        return this

    def returned(self, this: Try, value: T) -> Ended[T]:
        verdict = self._loop.judge(value) if self._loop.judge else None
        if not isinstance(verdict, Failure):
            return self._end(Ended(this, "cancelled" if verdict else "succeeded", value))
        decision = self._decide(this, verdict)
        return self._end(Ended(this, "failed", value, None, verdict.diagnosis, decision))

    def raised(self, this: Try, exception: BaseException) -> Ended[Any]:
        if not isinstance(exception, Exception):
            self._end(Ended(this, "cancelled", exception=exception))
            raise exception
        diagnosis = diagnose_exception(exception)
        origin, spent = given_up(exception, since=this.serial)
        wanted = False if spent else self._wants(exception, diagnosis.error_class)
        decision = self._decide(this, Failure(diagnosis, retryable=wanted))
        if decision.action in ("skip", "abort"):
            spent = spent or diagnosis.error_class in self._ever_retried
            _mark(exception, origin or this.serial, spent=spent)
        return self._end(Ended(this, "failed", None, exception, diagnosis, decision, origin))

    def _wants(self, exception: Exception, error_class: str) -> bool | None:
        kinds = self._loop.retry_on
        if kinds is None:
            return None
        return isinstance(exception, kinds) or issubclass(EXCEPTION_OF_CLASS[error_class], kinds)

    def _decide(self, this: Try, failure: Failure) -> Decision:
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

    def _log(self, this: Try, error_class: str, sequel: str) -> None:
        # The message is left out because nothing has redacted it yet.
        if name := self._loop.name:
            logger.warning("%s: attempt %d failed (%s); %s", name, this.number, error_class, sequel)

    def _end(self, ended: Ended[T]) -> Ended[T]:
        self._last = ended
        for observer in self._loop.observers:
            observer.attempt_ended(ended)
        return ended


def _mark(exception: Exception, origin: int, *, spent: bool) -> None:
    """The mark travels with the exception, so an outer loop sees it even across threads."""
    vars(exception)[_MARK] = (origin, spent)
    if spent and is_nested() and _NOTE not in vars(exception).get("__notes__", ()):
        vars(exception).setdefault("__notes__", []).append(_NOTE)


def attribute(exception: Exception, attempt: Try) -> None:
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
