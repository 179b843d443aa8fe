"""Record the events of a retry loop as the attempts of a run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from nexuscore.core.errors import diagnose_exception
from nexuscore.core.retry.events import AttemptEnd, AttemptId
from nexuscore.core.retry.loop import given_up, next_serial
from nexuscore.core.retry.policy import Decision
from nexuscore.reporting.logs import logs_of
from nexuscore.reporting.recorder import Recorder
from nexuscore.reporting.wire import DEFAULT_STAGE, Attempt, AttemptStatus, Error, Log
from nexuscore.taxonomy import Action, Kind


@dataclass(frozen=True, kw_only=True)
class AttemptDetails:
    """What the caller knows about an attempt, beyond what the retry loop reports."""

    status: AttemptStatus | None = None
    action: Action | None = None
    kind: Kind | None = None
    command: str | None = None
    model: str | None = None
    exit_code: int | None = None
    caused_by: int | None = None
    resumed: bool | None = None
    logs: list[Log] | None = None
    details: dict[str, Any] | None = None
    usage: Mapping[str, Any] = field(default_factory=dict)
    """The fields of a `Usage`, and the model that answered."""

    def stated(self) -> dict[str, Any]:
        fields = (item for item in (*vars(self).items(), *self.usage.items()) if item[0] != "usage")
        return {name: value for name, value in fields if value is not None}


class StageObserver:
    """Records one pass of a retry loop as a stage, in which each alternative is a new `call`.

    `alternatives` holds what is known of each beforehand, such as its command. `describe` gives
    what is known once an attempt has ended, such as its exit code, logs and usage.
    """

    def __init__(
        self,
        recorder: Recorder,
        stage: str,
        *,
        kind: Kind | None = None,
        alternatives: Sequence[AttemptDetails] = (),
        describe: Callable[[AttemptEnd[Any]], AttemptDetails],
    ) -> None:
        self._recorder = recorder
        self._alternatives = alternatives
        self._describe = describe
        self._stage: dict[str, Any] = {"stage": stage, "kind": kind}
        self._started: dict[str, Any] = {}
        self._last: Attempt | None = None

    def attempt_started(self, attempt: AttemptId) -> None:
        if attempt.number == 1:
            self._stage["call"] = self._recorder.next_call(self._stage["stage"])
        self._recorder.context.attempt_started(attempt)
        now = self._recorder.now()
        known = self._alternatives[attempt.alternative].stated() if self._alternatives else {}
        self._started = self._stage | known | {"number": attempt.number, "started_at": now}
        self._recorder.record(Attempt(status="running", **self._started))

    def attempt_progressed(self, details: AttemptDetails) -> None:
        self._recorder.record(Attempt(status="running", **self._started | details.stated()))

    def attempt_ended(self, ended: AttemptEnd[Any]) -> None:
        self._last = _record_end(self._recorder, ended, self._started, self._describe(ended))

    def attempt_doubted(self) -> None:
        """The last attempt succeeded, but there is a reason to read its output."""
        if self._last:
            self._recorder.record(self._last, is_doubtful=True)


def uncaught_exception(exception: BaseException) -> AttemptEnd[None]:
    """An exception that ended a run, as if an attempt had raised it."""
    diagnosis, (origin, _) = diagnose_exception(exception), given_up(exception)
    attempt = AttemptId(0, 1, next_serial())
    return AttemptEnd(attempt, "failed", None, exception, diagnosis, Decision("abort"), origin)


def record_uncaught(recorder: Recorder, ended: AttemptEnd[None]) -> None:
    """Record an exception that no recorded call raised, so that the run has a cause."""
    place = {"stage": DEFAULT_STAGE, "call": recorder.next_call(DEFAULT_STAGE), "number": 1}
    _record_end(recorder, ended, place, AttemptDetails())


def _record_end(
    recorder: Recorder, ended: AttemptEnd[Any], started: Mapping[str, Any], details: AttemptDetails
) -> Attempt:
    fields = {**started, **_outcome_fields(ended), **details.stated()}
    attempt = Attempt(**fields, finished_at=recorder.now())
    if attempt.status == "failed":
        recorder.context.attempt_ended(ended)
    elif attempt.action == "abort":
        # An expected failure ends nothing.
        attempt.action = None
    recorder.record(attempt)
    return attempt


def _outcome_fields(ended: AttemptEnd[Any]) -> dict[str, Any]:
    fields: dict[str, Any] = {"status": ended.status}
    if decision := ended.decision:
        fields["action"] = decision.action
        fields["wait_s"] = round(decision.wait_s, 3) if decision.action == "retry" else None
    if diagnosis := ended.diagnosis:
        fields["error"] = Error.of(replace(diagnosis, cause=ended.cause))
        if ended.exception is not None:
            fields["error"].type = type(ended.exception).__name__
            fields["logs"] = logs_of(ended.exception)
    return fields
