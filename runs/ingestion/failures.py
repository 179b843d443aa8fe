"""A run's errors, and which of them made it fail."""

import json
from typing import Any, NamedTuple

from nexuscore.reporting.values import lower_case
from nexuscore.taxonomy import FAILURE_CLASSES, LOST, UNKNOWN
from runs.grouping import Group, group_of
from runs.ingestion.classify import MAX_CAUSE_CHARS, known_class
from runs.ingestion.links import Links
from runs.models import ClassifiedError, Run
from runs.records import AttemptRecord, summary_of


class Cause(NamedTuple):
    error_class: str
    cause: str
    key: str

    @classmethod
    def of(cls, error: ClassifiedError) -> "Cause":
        return cls(error.error_class, error.cause, error.group_key)

    @classmethod
    def linked(cls, error_class: str, cause: str, links: Links) -> "Cause":
        key, corrected = links.target(group_of(error_class, cause).key)
        return cls(corrected or error_class, cause, key)

    @property
    def group(self) -> Group:
        return group_of(self.error_class, self.cause)._replace(key=self.key)


def errors_of(run: Run, attempts: list[AttemptRecord], links: Links) -> list[Cause]:
    """One for each failed attempt; a run without attempts has at most its last error."""
    if attempts:
        return [Cause.of(a.error) for a in attempts if a.error]
    summary = summary_of(run.stated)
    if sent := known_class(summary.last_error_class or ""):
        return [Cause.linked(run.corrected_class or sent, _last_line(summary.error_summary), links)]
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


def failure_of(run: Run, attempts: list[AttemptRecord], errors: list[Cause], links: Links) -> Cause:
    """Why a failed run failed. Precedence: manual override, reported class, diagnosis."""
    status = lower_case(run.status)
    final = final_failure(run, attempts)
    corrected = run.corrected_class
    if final and final.error:
        found = Cause.of(final.error)
        corrected = found.error_class if final.error.is_corrected else ""
    elif status == LOST:
        found = Cause(LOST, "", "")
    elif errors and not attempts and status != "not_fixed":
        found = errors[-1]
    else:
        # With errors, the summary is about those, and they did not end the run.
        summary = None if errors or attempts else summary_of(run.stated).error_summary
        found = Cause(UNKNOWN, _last_line(summary), "")
    sent = known_class(run.stated.get("failure_class", ""), FAILURE_CLASSES)
    error_class = corrected or sent or found.error_class
    is_unchanged = found.key and error_class == found.error_class
    return found if is_unchanged else Cause.linked(error_class, found.cause, links)


def _last_line(summary: Any) -> str:
    last = summary[-1] if summary and isinstance(summary, list) else summary
    if not last:
        return ""
    text = last if isinstance(last, str) else json.dumps(last, ensure_ascii=False)
    return text.strip().rpartition("\n")[2].strip()[:MAX_CAUSE_CHARS]
