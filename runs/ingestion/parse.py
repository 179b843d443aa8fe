"""Check a report, and turn it into what may be stored: redacted first, then cut."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any, TypedDict, TypeVar

from django.utils import timezone
from pydantic import BaseModel, ValidationError

from nexuscore.diagnosis import Diagnosis, Rule
from nexuscore.diagnosis.classify import class_of
from nexuscore.evidence.truncate import MAX_LOG_BYTES, Captured, cut
from nexuscore.redaction import holds_credential, redact_json, redact_sensitive_text
from nexuscore.reporting import wire
from nexuscore.reporting.logs import cut_log
from nexuscore.reporting.values import storable, storable_json
from nexuscore.taxonomy import FAILURE_CLASSES, Stream
from nexuscore.text import plain_text
from runs.ingestion.classify import diagnosis_of, known_class
from runs.models import Attempt, LogArtifact
from runs.records import UNKNOWN_FIELDS, AttemptRecord, ErrorSummary, Stated, time_of
from runs.steps import MAX_STORED_STEPS, Step, figures_of, links_of, models_of, retried_calls

# These have columns or rows of their own, or only serve to merge the report.
_STORED_APART = {
    *("run_id", "revision", "invocation", "sent_at", "attempts"),
    *("stage", "call", "number", "logs", "steps", "omitted_steps"),
}
_MAX_NAME_CHARS = 100
MAX_LISTED_ERRORS = 20
_MAX_AHEAD = timedelta(days=1)

Path = Sequence[str | int]
Model = TypeVar("Model", bound=BaseModel)


class FieldError(TypedDict):
    pointer: str
    detail: str


class ReportRefused(Exception):
    def __init__(self, errors: Iterable[FieldError]) -> None:
        self.errors = list(errors)[:MAX_LISTED_ERRORS]
        super().__init__("; ".join(error["detail"] for error in self.errors))


def field_error(path: Path, problem: str) -> FieldError:
    """Names a field, as a JSON Pointer and in words. The value is never repeated."""
    steps = [redact_sensitive_text(storable(str(step)))[:100] for step in path]
    pointer = "".join("/" + step.replace("~", "~0").replace("/", "~1") for step in steps)
    return {"pointer": f"#{pointer}", "detail": f"{'.'.join(steps) or 'The report'}: {problem}"}


@dataclass
class ParsedReport:
    """`invocation` is a digest of the sender's id, or "" if it gave none."""

    run_id: str
    revision: int
    invocation: str
    sent_at: datetime | None
    received_at: datetime
    stated: Stated
    attempts: list[AttemptRecord]

    @property
    def started_at(self) -> datetime:
        stated = time_of(self.stated, "started_at") or time_of(self.stated, "finished_at")
        return stated or self.received_at


def parse(raw: Any, *, rules: Sequence[Rule], now: datetime) -> ParsedReport:
    """May raise `ReportRefused`. The rules find the line that a long log must keep."""
    report = _validate(raw, now=now)
    sent_attempts = zip(report.attempts or (), raw.get("attempts") or (), strict=True)
    stated = _stated(report)
    if notices := stated.pop("notices", None):
        cleaned = (_clean_value(each).strip()[: wire.MAX_NOTICE_CHARS] for each in notices)
        stated["notices"] = list(dict.fromkeys(filter(None, cleaned)))
    if report.changed_tests:
        stated["changed_tests"] = list(map(_clean_value, report.changed_tests))
    return ParsedReport(
        run_id=report.run_id,
        revision=report.revision or 0,
        invocation=_digest(report.invocation),
        sent_at=report.sent_at and zoned(report.sent_at),
        received_at=now,
        stated=stated,
        attempts=[
            _attempt_record(attempt, _steps_in(fields, position), report, position, rules)
            for position, (attempt, fields) in enumerate(sent_attempts)
        ],
    )


def _digest(invocation: str | None) -> str:
    """Only equality matters, so the id itself is not kept and never needs redacting."""
    return hashlib.blake2b(invocation.encode(), digest_size=8).hexdigest() if invocation else ""


def _validate(raw: Any, *, now: datetime) -> wire.Report:
    if not isinstance(raw, dict):
        raise ReportRefused([field_error([], "must be a JSON object with run_id and status")])
    if too_deep := [
        name for name, value in raw.items() if _exceeds(value, wire.MAX_JSON_DEPTH - 1)
    ]:
        problem = f"nests too deeply; a report may be {wire.MAX_JSON_DEPTH} levels deep"
        raise ReportRefused(field_error([name], problem) for name in too_deep)
    report = _as_model(wire.Report, _without_steps(raw))
    if not report.attempts:
        _as_model(ErrorSummary, report.model_extra)
        _as_model(ErrorSummary, report.details or {}, at=["details"])
    if errors := list(_broken_rules(report, now)):
        raise ReportRefused(errors)
    return report


def _without_steps(raw: dict[str, Any]) -> dict[str, Any]:
    """Steps are checked one at a time, since as models they take several times the memory."""
    if not isinstance(attempts := raw.get("attempts"), list):
        return raw
    return raw | {"attempts": [a | {"steps": None} if _listed_steps(a) else a for a in attempts]}


def _listed_steps(attempt: Any) -> list[Any]:
    steps = attempt.get("steps") if isinstance(attempt, dict) else None
    return steps if isinstance(steps, list) else []


def _steps_in(attempt: Any, position: int) -> Iterator[wire.Step]:
    errors: list[FieldError] = []
    for index, raw in enumerate(_listed_steps(attempt)):
        try:
            yield _as_model(wire.Step, raw, at=["attempts", position, "steps", index])
        except ReportRefused as refusal:
            if len(errors := errors + refusal.errors) >= MAX_LISTED_ERRORS:
                break
    if errors:
        raise ReportRefused(errors)


def _exceeds(value: Any, depth: int) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(depth):
        if not level:
            break
        level = [
            item
            for parent in level
            for item in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(item, (dict, list))
        ]
    return bool(level)


def _as_model(model: type[Model], raw: Any, *, at: Path = ()) -> Model:
    try:
        return model.model_validate(raw)
    except ValidationError as invalid:
        errors = invalid.errors(include_input=False, include_url=False)
    # Half a surrogate pair in the name of an unknown field gets past every validator.
    if any(error["type"] == "string_unicode" for error in errors):
        return _as_model(model, storable_json(raw), at=at)
    raise ReportRefused(
        field_error([*at, *error["loc"]], _reworded(error["type"], error["msg"]))
        for error in errors[:MAX_LISTED_ERRORS]
    )


def _reworded(kind: str, message: str) -> str:
    if kind == "missing":
        return "is required"
    if kind == "model_type":
        return "must be a JSON object"
    return message.removeprefix("Value error, ").removeprefix("Input ")


def _broken_rules(report: wire.Report, now: datetime) -> Iterator[FieldError]:
    yield from _check_name(["run_id"], report.run_id)
    yield from _check_times([], report, now)
    for index, attempt in enumerate(report.attempts or ()):
        yield from _check_name(["attempts", index, "stage"], attempt.stage or "")
        yield from _check_times(["attempts", index], attempt, now)


def _check_name(path: Path, name: str) -> Iterator[FieldError]:
    if holds_credential(name):
        yield field_error(path, "holds a credential, and cannot be redacted since it is a name")


def _check_times(
    path: Path, timed: wire.Report | wire.Attempt, now: datetime
) -> Iterator[FieldError]:
    for name in ("started_at", "finished_at"):
        moment = getattr(timed, name)
        if moment is not None and zoned(moment) > now + _MAX_AHEAD:
            problem = f"must be at most a day ahead of the server's clock, {now:%FT%TZ}"
            yield field_error([*path, name], problem)


def zoned(moment: datetime) -> datetime:
    """A time without a zone is in the site's."""
    return moment if moment.tzinfo else moment.replace(tzinfo=timezone.get_default_timezone())


def _attempt_record(
    sent: wire.Attempt,
    sent_steps: Iterable[wire.Step],
    report: wire.Report,
    position: int,
    rules: Sequence[Rule],
) -> AttemptRecord:
    assert sent.stage and sent.call and sent.number  # noqa: PT018
    revision, invocation = report.revision or 0, _digest(sent.invocation or report.invocation)
    attempt = Attempt(
        invocation=invocation,
        invocation_call=sent.call if invocation else None,
        stage=sent.stage,
        call=sent.call,
        number=sent.number,
        revision=revision,
        first_revision=revision,
        position=position,
        stated=_stated(sent),
    )
    steps = add_steps(attempt, sent_steps, sent.omitted_steps or ())
    # An id often looks random, and would be masked.
    if sent.session_id and not holds_credential(sent.session_id):
        attempt.stated["session_id"] = sent.session_id
    record = AttemptRecord(attempt, unsaved=True)
    if report.run_id == f"{wire.SESSION_RUN}{sent.session_id}" and len(report.attempts or ()) == 1:
        record.sent_steps = steps
    streams = {log.stream: Captured.of(log.text) for log in sent.logs or ()}
    cause = _cause_in_long_logs(attempt.stated, streams, rules)
    for raw in sent.logs or ():
        line = cause.line if cause and cause.stream == raw.stream else None
        log, line = cut_log(raw.stream, streams[raw.stream], line)
        if line and "line" in attempt.stated.get("error", ()):
            attempt.stated["error"]["line"] = line
        record.logs[log.stream] = artifact = LogArtifact(
            stream=log.stream,
            original_bytes=raw.original_bytes or streams[raw.stream].original_bytes,
            truncated=bool(raw.truncated or log.truncated),
        )
        artifact.text = log.text
    return record


def add_steps(
    attempt: Attempt, sent: Iterable[wire.Step], omitted: Iterable[wire.OmittedSteps] = ()
) -> list[Step]:
    """Return all the steps, of which the attempt may keep only some."""
    if not (steps := [_clean_step(step) for step in sent]):
        return steps
    figures = figures_of([*steps, *map(_clean_step, omitted)], list(retried_calls(steps)))
    if "cost_usd" in attempt.stated:
        figures = {name: value for name, value in figures.items() if not name.startswith("cost_")}
    elif "cost_partial" in figures:
        unpriced = models_of(step for step in steps if "cost_usd" not in step)
        attempt.stated.setdefault("details", {}).setdefault("unpriced_models", unpriced)
    attempt.stated = figures | attempt.stated | links_of(steps)
    attempt.steps = wire.kept_steps(steps, MAX_STORED_STEPS)
    return steps


def _clean_step(sent: wire.Step | wire.OmittedSteps) -> Step:
    """Unknown fields are dropped, since they might hold a prompt."""
    step = {name: value for name, value in vars(sent).items() if value is not None}
    for name in step.keys() & ("started_at", "finished_at"):
        step[name] = zoned(step[name])
    for name, most in (("name", _MAX_NAME_CHARS), ("summary", wire.MAX_SUMMARY_CHARS)):
        if name in step:
            step[name] = _clean_value(step[name])[:most]
    if "session_id" in step and holds_credential(step["session_id"]):
        del step["session_id"]
    if error := step.get("error"):
        message = _clean_value(error.message or "")[: wire.MAX_SUMMARY_CHARS]
        error_class = known_class(error.error_class or "", FAILURE_CLASSES) or class_of(message)
        step["error"] = {"class": error_class} | ({"message": message} if message else {})
    return step


def _cause_in_long_logs(
    stated: Stated, streams: Mapping[Stream, Captured], rules: Sequence[Rule]
) -> Diagnosis | None:
    texts: dict[str, str] = {stream: captured.text for stream, captured in streams.items()}
    if stated["status"] == "succeeded" or all(map(_surely_fits, texts.values())):
        return None
    return diagnosis_of(stated, texts, rules)


def _stated(model: wire.WireModel) -> Stated:
    stated = {
        name: _clean_value(value)
        for name, value in vars(model).items()
        if value is not None and name not in _STORED_APART
    }
    if unknown := _unknown_fields(model):
        stated[UNKNOWN_FIELDS] = clean_json(storable_json(unknown))
    if "labels" in stated:
        stated["labels"] = {k: v for k, v in stated["labels"].items() if v is not None}
    return stated


def _unknown_fields(model: wire.WireModel) -> Stated:
    unknown = {k: v for k, v in (model.model_extra or {}).items() if v is not None}
    if isinstance(model, wire.Attempt):
        if model.error and model.error.model_extra:
            unknown["error"] = model.error.model_extra
        if logs := {log.stream: log.model_extra for log in model.logs or () if log.model_extra}:
            unknown["logs"] = logs
    return unknown


def _clean_value(value: Any) -> Any:
    if isinstance(value, str):
        return _clean_short_text(value) if len(value) < 100 else _clean_text(value)
    if isinstance(value, datetime):
        # One spelling, so that times compare as text.
        return zoned(value).astimezone(UTC).isoformat(timespec="microseconds")
    if isinstance(value, wire.Error):
        return {name: _clean_value(item) for name, item in vars(value).items() if item is not None}
    if isinstance(value, wire.Change):
        return _clean_change(value)
    return clean_json(value) if isinstance(value, dict) else value


def _clean_change(change: wire.Change) -> Stated:
    """Its hashes are checked to be hashes, and would be masked for looking random."""
    stated = {name: value for name, value in vars(change).items() if value is not None}
    for name in stated.keys() & ("branch", "pull_request", "state_at"):
        stated[name] = _clean_value(stated[name])
    return stated | {"paths": list(map(_clean_value, change.paths or ()))}


def clean_json(value: Stated) -> Stated:
    cleaned: Stated = _cut_strings(redact_json(value))
    return cleaned


def _cut_strings(value: Any) -> Any:
    if isinstance(value, str):
        return value if _surely_fits(value) else cut(value).text
    if isinstance(value, dict):
        return {_cut_strings(key): _cut_strings(item) for key, item in value.items()}
    return [_cut_strings(item) for item in value] if isinstance(value, list) else value


def _clean_text(text: str) -> str:
    return str(_cut_strings(redact_sensitive_text(plain_text(text))))


# Tasks, models and statuses repeat from one report to the next.
_clean_short_text = lru_cache(maxsize=4096)(_clean_text)


def _surely_fits(text: str) -> bool:
    return len(text) * 4 <= MAX_LOG_BYTES
