"""What of a run needs the right to read logs. Pages, exports and the API all ask here.

Besides the logs, that is all free text that can hold a prompt or a program's output: commands,
details, whole error messages, and what steps say. Without the right, the one-line cause remains.
"""

from copy import copy
from dataclasses import replace

from runs.records import UNKNOWN_FIELDS, AttemptRecord, RunRecord, Stated, details_of
from runs.steps import Step

_FREE_TEXT = ("command", "details", "summary", "error", UNKNOWN_FIELDS)


def visible_part(record: RunRecord, *, reads_logs: bool) -> RunRecord:
    """The record to show. It is never to be saved."""
    if reads_logs:
        return record
    run = copy(record.run)
    run.stated = _without_free_text(run.stated) | {"details": _known_details(record)}
    attempts = {key: _attempt(attempt) for key, attempt in record.attempts.items()}
    return replace(record, run=run, attempts=attempts)


def _known_details(record: RunRecord) -> Stated:
    """Those that say what Nexus itself shows of the run."""
    run, stated = record.run, details_of(record.run.stated)
    details: Stated = {}
    if not record.attempts:
        details = {"retry_count": run.retry_count, "error_summary": run.cause or None}
    if run.outcome == "skipped" and isinstance(stated.get("paused"), str):
        details["paused"] = stated["paused"]
    return details


def _attempt(record: AttemptRecord) -> AttemptRecord:
    attempt = copy(record.attempt)
    attempt.stated = _without_free_text(record.stated) | _error(record)
    attempt.steps = [_step(step) for step in attempt.steps]
    return replace(record, attempt=attempt)


def _error(record: AttemptRecord) -> Stated:
    sent = record.stated.get("error", {})
    error = {name: sent[name] for name in ("error_class", "rule") if name in sent}
    if record.error and "type" in sent and sent["type"] in record.error.cause:
        error["type"] = sent["type"]
    return {"error": error} if error else {}


def _step(step: Step) -> Step:
    error_class = step.get("error", {}).get("class")
    return _without_free_text(step) | ({"error": {"class": error_class}} if error_class else {})


def _without_free_text(fields: Stated) -> Stated:
    return {name: value for name, value in fields.items() if name not in _FREE_TEXT}
