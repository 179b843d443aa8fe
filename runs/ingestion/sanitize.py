"""Turning a valid report into what may be stored: redacted first, then cut."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from nexuscore.diagnosis import Diagnosis, Rule
from nexuscore.diagnosis.classify import class_of
from nexuscore.evidence.truncate import MAX_LOG_BYTES, Captured, cut
from nexuscore.redaction import holds_credential, redact_json, redact_sensitive_text
from nexuscore.reporting import wire
from nexuscore.reporting.logs import cut_log
from nexuscore.reporting.values import storable_json
from nexuscore.taxonomy import FAILURE_CLASSES, Stream
from nexuscore.text import plain_text
from runs.access.models import Project
from runs.ingestion.classify import classify, diagnosis_of, known_class
from runs.ingestion.sql import unsaved
from runs.ingestion.validate import zoned
from runs.models import Attempt, LogArtifact, Run
from runs.records import UNKNOWN_FIELDS, AttemptRecord, RunRecord, Stated
from runs.steps import MAX_STORED_STEPS, STEP_COUNTS, Step, counts_of, totals_of

# These have columns or rows of their own.
_STORED_APART = {"run_id", "revision", "attempts", "stage", "call", "number", "logs", "steps"}
_MAX_NAME_CHARS = 100


def clean(
    report: wire.Report, project: Project, *, rules: Sequence[Rule], now: datetime
) -> RunRecord:
    """The report as a run of its own, with its failed attempts classified."""
    revision = report.revision or 0
    run = unsaved(
        Run,
        run_id=report.run_id,
        revision=revision,
        received_at=now,
        last_contact_at=now,
        stated=_stated(report),
    )
    run.project = project
    attempts = (
        _attempt_record(attempt, revision, position, rules)
        for position, attempt in enumerate(report.attempts or ())
    )
    return RunRecord(run, {record.attempt.key: record for record in attempts})


def _attempt_record(
    sent: wire.Attempt, revision: int, position: int, rules: Sequence[Rule]
) -> AttemptRecord:
    assert sent.stage and sent.call and sent.number  # noqa: PT018
    attempt = unsaved(
        Attempt,
        stage=sent.stage,
        call=sent.call,
        number=sent.number,
        revision=revision,
        first_revision=revision,
        position=position,
        stated=_stated(sent),
    )
    if sent.steps:
        _add_steps(attempt, [_clean_step(step) for step in sent.steps])
    # An id often looks random, and would be masked.
    if sent.session_id and not holds_credential(sent.session_id):
        attempt.stated["session_id"] = sent.session_id
    record = AttemptRecord(attempt, unsaved=True)
    streams = {log.stream: Captured.of(log.text) for log in sent.logs or ()}
    cause = _cause_in_long_logs(attempt.stated, streams, rules)
    texts: dict[str, str] = {}
    for raw in sent.logs or ():
        line = cause.line if cause and cause.stream == raw.stream else None
        log, line = cut_log(raw.stream, streams[raw.stream], line)
        if line and "line" in attempt.stated.get("error", ()):
            attempt.stated["error"]["line"] = line
        record.logs[log.stream] = artifact = unsaved(
            LogArtifact,
            stream=log.stream,
            original_bytes=raw.original_bytes or streams[raw.stream].original_bytes,
            truncated=bool(raw.truncated or log.truncated),
        )
        artifact.text = texts[log.stream] = log.text
    record.error = classify(attempt, texts, rules)
    return record


def _add_steps(attempt: Attempt, steps: list[Step]) -> None:
    attempt.stated = totals_of(steps) | attempt.stated | {STEP_COUNTS: counts_of(steps)}
    attempt.steps = wire.kept_steps(steps, MAX_STORED_STEPS)


def _clean_step(sent: wire.Step) -> Step:
    """Unknown fields are dropped, since they might hold a prompt."""
    step = {name: value for name, value in vars(sent).items() if value is not None}
    for name in step.keys() & ("started_at", "finished_at"):
        step[name] = zoned(step[name])
    for name, most in (("name", _MAX_NAME_CHARS), ("summary", wire.MAX_SUMMARY_CHARS)):
        if name in step:
            step[name] = _clean_value(step[name])[:most]
    if error := sent.error:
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
    return clean_json(value) if isinstance(value, dict) else value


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
