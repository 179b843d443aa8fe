"""Turns what the retry loop tells into attempts of a run."""

from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from nexuscore.core.errors import diagnose_exception
from nexuscore.core.retry.events import Ended, Try
from nexuscore.core.retry.loop import given_up, next_serial
from nexuscore.core.retry.policy import Decision
from nexuscore.core.taxonomy import Kind
from nexuscore.reporting.recorder import Recorder
from nexuscore.reporting.tracebacks import logs_of, with_safe_cause
from nexuscore.reporting.wire import DEFAULT_STAGE

Fields = Mapping[str, Any]


class StageObserver:
    """Records one pass of a retry loop as a stage, in which each alternative is a new `call`.

    `alternatives` holds the `Attempt` fields that are known beforehand, such as each one's
    `command` or `model`. `describe` gives those known afterwards, such as `exit_code`, `logs`,
    usage or another `status`; its `error` is merged with the diagnosis. It need not redact or
    cut. `call` is that of the attempt under way. The recorder's context is kept up to date, and
    `then` gets the fields of each attempt that has ended.
    """

    def __init__(
        self,
        recorder: Recorder,
        stage: str,
        *,
        kind: Kind | None = None,
        alternatives: Sequence[Fields] = (),
        describe: Callable[[Ended[Any]], Fields] | None = None,
        then: Callable[[Fields], object] = lambda fields: None,
    ) -> None:
        self.call = 0
        self._recorder = recorder
        self._stage = stage
        self._kind = kind
        self._alternatives = alternatives
        self._describe = describe
        self._then = then
        self._known: dict[str, Any] = {}

    def attempt_started(self, attempt: Try) -> None:
        if attempt.number == 1:
            self.call = self._recorder.next_call(self._stage)
        self._recorder.context.attempt_started(attempt)
        self._known = {
            "stage": self._stage,
            "call": self.call,
            "number": attempt.number,
            "kind": self._kind,
            "started_at": datetime.now(UTC),
            **(self._alternatives[attempt.alternative] if self._alternatives else {}),
        }
        self._recorder.record(status="running", **self._known)

    def attempt_ended(self, ended: Ended[Any]) -> None:
        ended = with_safe_cause(ended)
        fields = self._known | _outcome_fields(ended)
        described = self._describe(ended) if self._describe else {}
        for name, value in described.items():
            if name == "error" and value:
                fields[name] = {**fields.get(name, {}), **value}
            elif value is not None:
                fields[name] = value
        if fields["status"] == "failed":
            self._recorder.context.attempt_ended(ended)
        elif fields.get("action") == "abort":
            # A failure that was expected ends nothing.
            del fields["action"]
        self._recorder.record(**fields)
        self._then(fields)


def escape_of(exception: BaseException) -> Ended[None]:
    """An exception that ended a run, as if an attempt had raised it."""
    diagnosis, (origin, _) = diagnose_exception(exception), given_up(exception)
    attempt = Try(0, 1, next_serial())
    return Ended(attempt, "failed", None, exception, diagnosis, Decision("abort"), origin)


def record_escape(recorder: Recorder, ended: Ended[None]) -> Fields:
    """Give an attempt to an exception that no recorded call raised, so that it has a cause."""
    ended = with_safe_cause(ended)
    recorder.context.attempt_ended(ended)
    place = {"stage": DEFAULT_STAGE, "call": recorder.next_call(DEFAULT_STAGE), "number": 1}
    fields = place | _outcome_fields(ended)
    recorder.record(**fields)
    return fields


def _outcome_fields(ended: Ended[Any]) -> dict[str, Any]:
    """The fields of an `Attempt` that follow from how it ended."""
    fields: dict[str, Any] = {"status": ended.status, "finished_at": datetime.now(UTC)}
    if decision := ended.decision:
        fields["action"] = decision.action
        fields["wait_s"] = round(decision.wait_s, 3) if decision.action == "retry" else None
    if diagnosis := ended.diagnosis:
        fields["error"] = {
            "class": diagnosis.error_class,
            "message": diagnosis.cause,
            "rule": diagnosis.rule,
            "stream": diagnosis.stream,
            "line": diagnosis.line,
            "retry_after_s": diagnosis.retry_after_s and min(diagnosis.retry_after_s, 10**9),
        }
        if ended.exception is not None:
            fields["error"]["type"] = type(ended.exception).__name__
            fields["logs"] = logs_of(ended.exception)
    return fields
