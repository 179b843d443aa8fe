"""A stored run as JSON: in full for the API, and as a report that can be sent again."""

from collections.abc import Callable
from typing import Any

from nexuscore.core.taxonomy import FAILURE_CLASSES
from nexuscore.reporting import wire
from runs.ingestion.classify import known_class
from runs.models import LogArtifact, Run
from runs.prices.estimates import PRICED_USD, cost_fields
from runs.records import UNKNOWN_FIELDS, AttemptRecord, RunRecord, Stated, details_of, time_of

Document = dict[str, Any]

_SUMMED = [name for name in wire.Usage.model_fields if not name.startswith("cost_")]


def run_item(run: Run) -> Document:
    """The run without its attempts, as lists show it."""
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
        "labels": run.stated.get("labels", {}),
        "retry_count": run.retry_count,
        "recovered": run.recovered,
        "last_error_class": run.last_error_class or None,
        "failure_class": run.failure_class or None,
        "cause": run.cause or None,
    }


def run_document(record: RunRecord, *, log_url: Callable[[LogArtifact], str]) -> Document:
    attempts = record.in_order()
    return {
        **run_item(record.run),
        **{name: record.total(name) for name in _SUMMED},
        "details": _details(record.run, attempts),
        "attempts": [
            _attempt(item) | {"log_refs": [_log_ref(log, log_url) for log in item.logs.values()]}
            for item in attempts
        ],
    }


def exported_report(record: RunRecord) -> Document:
    """A report that gives the same figures on any server, with whichever logs were loaded."""
    run = record.run
    report = {"run_id": run.run_id, "revision": run.revision, **_known_fields(run.stated)}
    report |= {"status": run.status, "details": details_of(run.stated)}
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
    return report | {"attempts": [_exported_attempt(item) for item in record.in_order()]}


def _known_fields(stated: Stated) -> Document:
    known = {name: stated[name] for name in stated if name not in (UNKNOWN_FIELDS, PRICED_USD)}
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
    return {
        "stream": log.stream,
        "url": log_url(log),
        "bytes": log.stored_bytes,
        "original_bytes": log.original_bytes,
        "truncated": log.truncated,
    }


def _exported_attempt(record: AttemptRecord) -> Document:
    attempt = _attempt(record) | _known_fields(record.stated)
    attempt["details"] = details_of(record.stated) or None
    if error := _error(record):
        fields = ("class", *wire.Error.model_fields)
        attempt["error"] = {name: error[name] for name in fields if error.get(name) is not None}
    attempt["logs"] = [
        {
            "stream": log.stream,
            "text": log.text,
            "truncated": log.truncated,
            "original_bytes": log.original_bytes,
        }
        for log in record.logs.values()
    ]
    return {name: value for name, value in attempt.items() if value is not None}
