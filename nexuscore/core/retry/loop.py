"""The retry loop for functions. tenacity drives it, and `decide` says what follows a failure.

    loop = RetryLoop(policy, name="reporter", observers=[observer])
    ended = loop.run([ask_first_model, ask_fallback])

Each alternative is called with its `AttemptId`. It fails by raising an `Exception`, or by returning
a value for which `judge` gives a `Failure`.
"""

import itertools
import logging
import os
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from tenacity import AsyncRetrying, RetryCallState, Retrying, retry_if_result

from nexuscore.core.errors import EXCEPTION_OF_CLASS, diagnose_exception
from nexuscore.core.retry.events import AttemptEnd, AttemptId, Observer
from nexuscore.core.retry.policy import (
    Decision,
    Failure,
    RetryPolicy,
    Verdict,
    decide,
    jitter_chance,
)
from nexuscore.diagnosis.result import Diagnosis, with_type

T = TypeVar("T")

logger = logging.getLogger("nexuscore.retry")

next_serial = itertools.count(1).__next__
_MARK = "_nexus_given_up"
# The mark's counterpart for a `nexus run` around this process, which sees only its stderr.
RETRIED_ALREADY = "Nexus has retried this already."
# The blank line keeps it out of the quoted cause.
_NOTE = f"\n{RETRIED_ALREADY}"


@dataclass(frozen=True)
class RetryLoop:
    """Tries alternatives in turn, each as often as the policy allows, and returns the last end.

    `name` is what the log calls the work; without one, nothing is logged. `retry_on` replaces
    the classes' own say on which exceptions are retried. Cancellation and Ctrl-C are reported to
    the observers and raised.
    """

    policy: RetryPolicy = field(default_factory=RetryPolicy)
    name: str | None = None
    judge: Callable[[Any], Verdict] | None = None
    retry_on: tuple[type[BaseException], ...] | None = None
    observers: Sequence[Observer] = ()
    sleep: Callable[[float], object] | None = None
    clock: Callable[[], float] = time.monotonic

    def run(self, alternatives: Sequence[Callable[[AttemptId], T]]) -> AttemptEnd[T]:
        attempts = _Attempts(self, len(alternatives))
        sleep: Any = self.sleep or time.sleep
        retrying = Retrying(sleep, wait=_decided_wait_s, retry=_IF_DECIDED)
        while True:
            ended = retrying(attempts.make, alternatives)
            if ended.action != "failover":
                return ended

    async def run_async(self, work: Callable[[AttemptId], Awaitable[T]]) -> AttemptEnd[T]:
        """As `run`, without alternatives. Cancel the task to cut a wait short."""
        own: dict[str, Any] = {"sleep": self._sleep_async} if self.sleep else {}
        retrying = AsyncRetrying(wait=_decided_wait_s, retry=_IF_DECIDED, **own)
        return await retrying(_Attempts(self, 1).make_async, work)

    async def _sleep_async(self, seconds: float) -> None:
        """The caller's `sleep` may be sync or async."""
        if self.sleep and isinstance(pending := self.sleep(seconds), Awaitable):
            await pending


_IF_DECIDED = retry_if_result(lambda ended: ended.action == "retry")


def _decided_wait_s(state: RetryCallState) -> float:
    assert state.outcome
    return float(state.outcome.result().decision.wait_s)


class _Attempts:
    """Makes the attempts of one pass through a loop, and decides what follows each."""

    def __init__(self, loop: RetryLoop, alternatives: int) -> None:
        if not alternatives:
            raise ValueError("there is nothing to try")
        self._loop = loop
        self._alternatives = alternatives
        self._alternative = 0
        self._retried: list[str] = []
        self._ever_retried: set[str] = set()
        self._began = loop.clock()

    def make(self, alternatives: Sequence[Callable[[AttemptId], T]]) -> AttemptEnd[T]:
        this = self._begin()
        try:
            value = alternatives[this.alternative](this)
        except BaseException as exception:
            return self._raised(this, exception)
        return self._returned(this, value)

    async def make_async(self, work: Callable[[AttemptId], Awaitable[T]]) -> AttemptEnd[T]:
        this = self._begin()
        try:
            value = await work(this)
        except BaseException as exception:
            return self._raised(this, exception)
        return self._returned(this, value)

    def _begin(self) -> AttemptId:
        this = AttemptId(self._alternative, len(self._retried) + 1, next_serial())
        for observer in self._loop.observers:
            observer.attempt_started(this)
        return this

    def _returned(self, this: AttemptId, value: T) -> AttemptEnd[T]:
        verdict = self._loop.judge(value) if self._loop.judge else None
        if not isinstance(verdict, Failure):
            return self._end(AttemptEnd(this, "cancelled" if verdict else "succeeded", value))
        classes = self._loop.policy.classes
        verdict = replace(verdict, diagnosis=classes.corrected(verdict.diagnosis))
        decision = self._decide(this, verdict)
        return self._end(AttemptEnd(this, "failed", value, None, verdict.diagnosis, decision))

    def _raised(self, this: AttemptId, exception: BaseException) -> AttemptEnd[Any]:
        if not isinstance(exception, Exception):
            self._end(AttemptEnd(this, "cancelled", exception=exception))
            raise exception
        found = diagnose_exception(exception)
        diagnosis = self._as_the_project_classes(this, exception, found)
        origin, spent = given_up(exception, since=this.serial)
        # The exception's type no longer says what it is, once its class has been changed.
        kind = type(exception) if diagnosis.error_class == found.error_class else None
        wanted = False if spent else self._wants(kind, diagnosis.error_class)
        decision = self._decide(this, Failure(diagnosis, retryable=wanted))
        if not decision.continues:
            spent = spent or diagnosis.error_class in self._ever_retried
            _mark(exception, origin or this.serial, spent=spent)
        return self._end(AttemptEnd(this, "failed", None, exception, diagnosis, decision, origin))

    def _as_the_project_classes(
        self, this: AttemptId, exception: Exception, found: Diagnosis
    ) -> Diagnosis:
        classes = self._loop.policy.classes
        found = classes.by_rules(found)
        if not classes.corrections:
            return found
        cause = AttemptEnd[None](this, "failed", None, exception, found).cause
        return classes.corrected(found, with_type(type(exception).__name__, cause))

    def _wants(self, raised: type[Exception] | None, error_class: str) -> bool | None:
        if (kinds := self._loop.retry_on) is None:
            return None
        types = filter(None, (raised, EXCEPTION_OF_CLASS[error_class]))
        return any(issubclass(each, kinds) for each in types)

    def _decide(self, this: AttemptId, failure: Failure) -> Decision:
        loop, error_class = self._loop, failure.diagnosis.error_class
        decision = decide(
            failure,
            loop.policy,
            self._retried,
            elapsed_s=loop.clock() - self._began,
            has_fallback=self._alternative + 1 < self._alternatives,
            chance=jitter_chance(),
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
