"""A run's errors, and which of them made it fail."""

import json
from typing import Any, NamedTuple

from nexuscore.core.taxonomy import FAILURE_CLASSES, LOST, UNKNOWN
from nexuscore.reporting.values import lower_case
from runs.ingestion.classify import MAX_CAUSE_CHARS, known_class
from runs.models import Run
from runs.records import AttemptRecord, summary_of


class Cause(NamedTuple):
    error_class: str
    cause: str


def errors_of(run: Run, attempts: list[AttemptRecord]) -> list[Cause]:
    """One for each failed attempt; a run without attempts has at most its last error."""
    if attempts:
        return [Cause(a.error.error_class, a.error.cause) for a in attempts if a.error]
    summary = summary_of(run.stated)
    if sent := known_class(summary.last_error_class or ""):
        return [Cause(run.corrected_class or sent, _last_line(summary.error_summary))]
    return []


def final_failure(run: Run, attempts: list[AttemptRecord]) -> AttemptRecord | None:
    """The last failure of a failed run that its stage neither recovered from nor skipped."""
    # Whatever a lost run was retrying when it vanished, that is not what ended it.
    if run.outcome != "failed" or lower_case(run.status) == LOST:
        return None
    settled = set()
    for record in reversed(attempts):
        if record.attempt.status == "succeeded" or record.stated.get("action") == "skip":
            settled.add(record.attempt.stage)
        elif record.error and record.attempt.stage not in settled:
            first = (*record.attempt.key[:2], record.stated.get("caused_by"))
            return next((a for a in attempts if a.attempt.key == first and a.error), record)
    return None


def failure_of(run: Run, attempts: list[AttemptRecord], errors: list[Cause]) -> Cause:
    """Why a failed run failed. Precedence: manual override, reported class, diagnosis."""
    status = lower_case(run.status)
    final = final_failure(run, attempts)
    corrected = run.corrected_class
    if final and final.error:
        found = Cause(final.error.error_class, final.error.cause)
        corrected = final.attempt.corrected_class
    elif status == LOST:
        found = Cause(LOST, "")
    elif errors and not attempts and status != "not_fixed":
        found = errors[-1]
    else:
        # With errors, the summary is about those, and they did not end the run.
        summary = None if errors or attempts else summary_of(run.stated).error_summary
        found = Cause(UNKNOWN, _last_line(summary))
    sent = known_class(run.stated.get("failure_class", ""), FAILURE_CLASSES)
    return Cause(corrected or sent or found.error_class, found.cause)


def _last_line(summary: Any) -> str:
    last = summary[-1] if summary and isinstance(summary, list) else summary
    if not last:
        return ""
    text = last if isinstance(last, str) else json.dumps(last, ensure_ascii=False)
    return text.strip().rpartition("\n")[2].strip()[:MAX_CAUSE_CHARS]
