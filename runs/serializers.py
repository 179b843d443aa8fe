"""The one shape of a stored run, which the API and the exports share."""

from collections.abc import Callable, Container
from functools import cache
from typing import Any, Literal

from pydantic import BaseModel, create_model

from nexuscore.reporting import wire
from nexuscore.taxonomy import FAILURE_CLASSES
from runs.ingestion.classify import known_class
from runs.models import LogArtifact, Run
from runs.prices.estimates import PRICED_USD, cost_fields
from runs.records import (
    INVOCATIONS,
    REPORTED,
    UNKNOWN_FIELDS,
    AttemptRecord,
    RunRecord,
    Stated,
    details_of,
    time_of,
)
from runs.steps import FILLED_IN, STEP_FACTS

Document = dict[str, Any]

_INTERNAL = (UNKNOWN_FIELDS, PRICED_USD, *STEP_FACTS, FILLED_IN, REPORTED, INVOCATIONS)
_SUMMED = [name for name in wire.Usage.model_fields if not name.startswith("cost_")]
_OF_AN_AGENT = ("agent", "agent_version")
# These describe one delivery, and not the run.
_OF_A_DELIVERY = {"invocation", "sent_at"}
_NOT_IN_LISTS = {"attempts", "details", "heartbeat_s", "failures_only", *_OF_A_DELIVERY, *_SUMMED}
_NOT_IN_LISTS -= {"input_tokens", "output_tokens"}
# What an answer gives for an unstated field, where that is not null.
_UNSTATED: Document = {
    **dict.fromkeys(["warnings", "notices", "changed_tests", "commits", "paths"], ()),
    **dict.fromkeys(["cost_estimated", "cost_partial"], False),
    **dict.fromkeys(["imported", "resumed", "logs_expired"], False),
}


def fields_of(model: type[BaseModel], *, without: Container[str] = ()) -> type[BaseModel]:
    """A base class with another model's fields, and none of its rules for taking them in."""
    fields: Document = {
        name: (field.annotation, field)
        for name, field in model.model_fields.items()
        if name not in without
    }
    return create_model(f"{model.__name__}Fields", **fields)


# These classes describe answers, and add what the server derives to what a report states.
# `_shaped` fills them without validation: what is stored has passed that already.


class RunItem(fields_of(wire.Report, without=_NOT_IN_LISTS)):  # type: ignore[misc]
    url: str
    outcome: wire.Outcome
    duration_s: float | None
    retry_count: int
    recovered: bool
    last_error_class: str | None
    cause: str | None


class LogRef(fields_of(wire.Log, without=["text"])):  # type: ignore[misc]
    url: str
    bytes: int


class StoredError(fields_of(wire.Error)):  # type: ignore[misc]
    sent_class: str | None = None
    classified_by: Literal["sender", "server", "person"] | None = None
    cause: str | None = None
    group: str | None = None


class StoredAttempt(fields_of(wire.Attempt, without=["logs", "error", "omitted_steps"])):  # type: ignore[misc]
    error: StoredError | None
    log_refs: list[LogRef]
    logs_expired: bool


class StoredRun(RunItem, fields_of(wire.Report, without=["attempts", *_OF_A_DELIVERY])):  # type: ignore[misc]
    """Commands, `details`, whole error messages and what steps say need the scope `logs`."""

    attempts: list[StoredAttempt]


def run_item(run: Run, url: str = "") -> Document:
    """The run without its attempts, as lists and CSV show it."""
    return _shaped(RunItem, _run_fields(run) | {"url": url})


def _shaped(model: type[BaseModel], fields: Document) -> Document:
    """Every field of the model, and no other."""
    return {name: fields.get(name, _UNSTATED.get(name)) for name in _names(model)}


@cache
def _names(model: type[BaseModel]) -> list[str]:
    return [field.alias or name for name, field in model.model_fields.items()]


def _run_fields(run: Run) -> Document:
    return {
        **_known_fields(run.stated),
        "run_id": run.run_id,
        "status": run.status,
        "revision": run.revision,
        "outcome": run.outcome,
        "started_at": run.started_at,
        "finished_at": run.finished_at,
        "duration_s": None if run.duration_ms is None else run.duration_ms / 1000,
        "model": run.stated.get("model", run.model or None),
        "input_tokens": run.input_tokens,
        "output_tokens": run.output_tokens,
        "cost_usd": run.stated.get("cost_usd", run.cost_usd),
        "cost_estimated": run.cost_estimated,
        "cost_partial": run.cost_partial,
        **{name: run.stated.get(name, getattr(run, name) or None) for name in _OF_AN_AGENT},
        "labels": run.stated.get("labels", {}),
        "change": _shaped(wire.Change, run.change.as_stated()) if "change" in run.stated else None,
        "retry_count": run.retry_count,
        "recovered": run.recovered,
        "last_error_class": run.last_error_class or None,
        "failure_class": run.failure_class or None,
        "cause": run.cause or None,
    }


def stored_run(record: RunRecord, url: str, log_url: Callable[[LogArtifact], str]) -> Document:
    attempts = record.in_order()
    fields = _run_fields(record.run) | {name: record.total(name) for name in _SUMMED}
    fields["attempts"] = [_stored_attempt(item, log_url) for item in attempts]
    return _shaped(StoredRun, fields | {"url": url, "details": _details(record.run, attempts)})


def _stored_attempt(record: AttemptRecord, log_url: Callable[[LogArtifact], str]) -> Document:
    fields = _attempt(record)
    fields["error"] = fields["error"] and _shaped(StoredError, fields["error"])
    fields["log_refs"] = [_log_ref(log, log_url) for log in record.logs.values()]
    return _shaped(StoredAttempt, fields)


def exported_report(record: RunRecord) -> Document:
    """A report that gives the same figures on any server, with whichever logs were loaded."""
    run = record.run
    report = {"run_id": run.run_id, "revision": run.revision, **_known_fields(run.stated)}
    report |= {"status": run.status, "details": details_of(run.stated)}
    if "change" in report:
        report["change"] = run.change.as_stated()
    # A time is added only where that does not make an unknown duration known.
    if "finished_at" not in report:
        report["started_at"] = run.started_at.isoformat()
    if run.is_lost:
        report["started_at"] = run.started_at.isoformat()
        report["finished_at"] = run.last_contact_at.isoformat()
    if run.failure_class:
        report["failure_class"] = run.failure_class
    if run.last_error_class and not record.attempts:
        report["details"]["last_error_class"] = run.last_error_class
    if run.cost_estimated:
        report |= {"cost_usd": run.cost_usd, "cost_estimated": True}
        report |= {"cost_partial": True} if run.cost_partial else {}
    return report | {"attempts": [_exported_attempt(item) for item in record.in_order()]}


def _known_fields(stated: Stated) -> Document:
    known = {name: stated[name] for name in stated if name not in _INTERNAL}
    if PRICED_USD in stated:
        known.pop("cost_partial", None)
    return known | cost_fields(stated)


def _details(run: Run, attempts: list[AttemptRecord]) -> Document:
    details = details_of(run.stated)
    sent_names = {
        "sent_last_error_class": None if attempts else details.get("last_error_class"),
        "sent_failure_class": run.stated.get("failure_class"),
    }
    details |= {key: name for key, name in sent_names.items() if _is_foreign(name)}
    if details.get("error_summary") is None:
        details["error_summary"] = [item.error.cause for item in attempts if item.error]
    return details | {
        "retry_count": run.retry_count,
        "last_error_class": run.last_error_class or None,
    }


def _is_foreign(name: object) -> bool:
    return bool(name) and known_class(str(name), FAILURE_CLASSES) != str(name).strip().lower()


def _attempt(record: AttemptRecord) -> Document:
    stage, call, number = record.attempt.key
    return {
        "stage": stage,
        "call": call,
        "number": number,
        **_known_fields(record.stated),
        "started_at": time_of(record.stated, "started_at"),
        "finished_at": time_of(record.stated, "finished_at"),
        "error": _error(record),
        "steps": [{n: s[n] for n in s if n != FILLED_IN} for s in record.attempt.steps] or None,
        "details": details_of(record.stated),
    }


def _error(record: AttemptRecord) -> Document | None:
    sent = dict(record.stated.get("error", {}))
    sent_class = sent.pop("error_class", None)
    if not (error := record.error):
        return {"class": sent_class, **sent} if sent or sent_class else None
    return {
        "class": error.error_class,
        "sent_class": sent_class,
        "classified_by": error.source,
        "type": sent.get("type"),
        "message": sent.get("message", error.cause),
        "cause": error.cause,
        "group": error.group_key,
        "rule": error.rule or None,
        "stream": error.stream or None,
        "line": error.line,
        "retry_after_s": error.retry_after_s,
    }


def _log_ref(log: LogArtifact, log_url: Callable[[LogArtifact], str]) -> Document:
    return _log_facts(log) | {"url": log_url(log), "bytes": log.stored_bytes}


def _log_facts(log: LogArtifact) -> Document:
    return {"stream": log.stream, "truncated": log.truncated, "original_bytes": log.original_bytes}


def _exported_attempt(record: AttemptRecord) -> Document:
    attempt = _attempt(record) | _known_fields(record.stated)
    attempt["details"] = details_of(record.stated) or None
    if error := _error(record):
        fields = ("class", *wire.Error.model_fields)
        attempt["error"] = {name: error[name] for name in fields if error.get(name) is not None}
    attempt["logs"] = [_log_facts(log) | {"text": log.text} for log in record.logs.values()]
    return {name: value for name, value in attempt.items() if value is not None}
