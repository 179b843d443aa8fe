"""A run's errors, and which of them made it fail."""

import json
from typing import Any, NamedTuple

from nexuscore.core.taxonomy import FAILURE_CLASSES, LOST, UNKNOWN
from nexuscore.reporting.values import lower_case
from runs.ingestion.classify import MAX_CAUSE_CHARS, known_class
from runs.models import Run
from runs.records import AttemptRecord, summary_of


class Fault(NamedTuple):
    error_class: str
    cause: str


def errors_of(run: Run, attempts: list[AttemptRecord]) -> list[Fault]:
    """One for each failed attempt; a run without attempts has at most its last error."""
    if attempts:
        return [Fault(a.error.error_class, a.error.cause) for a in attempts if a.error]
    summary = summary_of(run.stated)
    if sent := known_class(summary.last_error_class or ""):
        return [Fault(run.corrected_class or sent, _last_line(summary.error_summary))]
    return []


def blamed_attempt(run: Run, attempts: list[AttemptRecord]) -> AttemptRecord | None:
    """The last failure of a failed run that its stage neither recovered from nor skipped."""
    # Whatever a lost run was retrying when it vanished, that is not what ended it.
    if run.outcome != "failed" or lower_case(run.status) == LOST:
        return None
    settled = set()
    for record in reversed(attempts):
        if record.attempt.status == "succeeded" or record.stated.get("action") == "skip":
            settled.add(record.attempt.stage)
        elif record.error and record.attempt.stage not in settled:
            return record
    return None


def failure_of(run: Run, attempts: list[AttemptRecord], errors: list[Fault]) -> Fault:
    """Why a failed run failed. A person's word comes first, then the sender's."""
    status = lower_case(run.status)
    blamed = blamed_attempt(run, attempts)
    corrected = run.corrected_class
    if blamed and blamed.error:
        found = Fault(blamed.error.error_class, blamed.error.cause)
        corrected = blamed.attempt.corrected_class
    elif status == LOST:
        found = Fault(LOST, "")
    elif errors and not attempts and status != "not_fixed":
        found = errors[-1]
    else:
        # With errors, the summary is about those, and they did not end the run.
        summary = None if errors or attempts else summary_of(run.stated).error_summary
        found = Fault(UNKNOWN, _last_line(summary))
    sent = known_class(run.stated.get("failure_class", ""), FAILURE_CLASSES)
    return Fault(corrected or sent or found.error_class, found.cause)


def _last_line(summary: Any) -> str:
    last = summary[-1] if summary and isinstance(summary, list) else summary
    if not last:
        return ""
    text = last if isinstance(last, str) else json.dumps(last, ensure_ascii=False)
    return text.strip().rpartition("\n")[2].strip()[:MAX_CAUSE_CHARS]
