"""Merge a report into a run's record, by revision."""

from collections.abc import Sequence

from nexuscore.diagnosis import Rule
from nexuscore.reporting.values import lower_case
from runs.access.models import Project
from runs.ingestion import invocations
from runs.ingestion.classify import reclassify
from runs.ingestion.parse import ParsedReport
from runs.models import Attempt, LogArtifact, Run
from runs.records import (
    INVOCATIONS,
    LOGS_EXPIRED,
    UNKNOWN_FIELDS,
    AttemptRecord,
    RunRecord,
    Stated,
    restore,
)


def empty_record(project: Project, report: ParsedReport) -> RunRecord:
    run = Run(
        project=project,
        run_id=report.run_id,
        revision=report.revision,
        received_at=report.received_at,
        started_at=report.started_at,
        stated={},
    )
    return RunRecord(run)


def merge(record: RunRecord, sent: ParsedReport, *, rules: Sequence[Rule]) -> bool:
    """Take in what `sent` adds, and say whether that was anything. May raise `ReportRefused`."""
    run = record.run
    invocations.number_calls(record, sent)
    stated, is_current = _merged_run(run, sent)
    changed = stated != run.stated or sent.revision > run.revision
    run.stated, run.revision = stated, max(run.revision, sent.revision)
    changed |= _merge_attempts(record, sent, rules)
    if changed and is_current:
        run.last_contact_at, run.is_lost = sent.received_at, False
    return changed


def merge_heartbeat(run: Run, sent: ParsedReport) -> bool:
    """Take in a report without attempts, and return true, if only its revision is new."""
    if run.outcome != "running":
        return False
    stated, is_current = _merged_run(run, sent)
    is_newer = is_current and (stated != run.stated or sent.revision > run.revision)
    if not (is_newer and invocations.say_the_same(stated, run.stated)):
        return False
    run.stated, run.revision = stated, max(run.revision, sent.revision)
    run.last_contact_at = sent.received_at
    return True


def _merged_run(run: Run, sent: ParsedReport) -> tuple[Stated, bool]:
    """What the run states with this report, and whether the report is the latest word on it."""
    if sent.invocation or INVOCATIONS in run.stated:
        known = invocations.of(run)
        own = known.setdefault(sent.invocation, invocations.Invocation.first_seen_in(sent))
        is_current = sent.revision >= own.revision
        own.stated = _merged(own.stated, sent.stated, sent.revision - own.revision)
        own.note(sent)
        stated = invocations.combined(known)
        is_current &= [*stated[INVOCATIONS]][-1] == sent.invocation
    else:
        is_current = sent.revision >= run.revision
        stated = _merged(run.stated, sent.stated, sent.revision - run.revision)
    if run.stated and "imported" not in run.stated:
        # A run that was reported live stays live when its evidence is imported too.
        stated.pop("imported", None)
    elif run.stated.get("failures_only") and sent.attempts and "imported" not in sent.stated:
        # Its evidence came first.
        stated.pop("imported", None)
    return stated, is_current


def _merged(old: Stated, new: Stated, newer_by: int) -> Stated:
    """The fields of a run or an attempt. `newer_by` is the difference of their revisions."""
    weaker, stronger = (old, new) if newer_by >= 0 else (new, old)
    merged = weaker | stronger
    if UNKNOWN_FIELDS in old and UNKNOWN_FIELDS in new:
        merged[UNKNOWN_FIELDS] = weaker[UNKNOWN_FIELDS] | stronger[UNKNOWN_FIELDS]
    if "cost_usd" in stronger:
        # These describe a cost, and go with it.
        for name in {"cost_estimated", "cost_partial"} - stronger.keys():
            merged.pop(name, None)
    if "notices" in merged:
        merged["notices"] = invocations.notices_of([weaker, stronger])
    if "session_id" in merged and merged["status"] != "failed" and "error" not in stronger:
        # A session can go on after a failure.
        merged.pop("error", None)
    if old and newer_by == 0 and lower_case(new["status"]) == "running":
        merged["status"] = old["status"]
    return merged


def _merge_attempts(stored: RunRecord, sent: ParsedReport, rules: Sequence[Rule]) -> bool:
    changed = False
    first_free = max((a.attempt.position + 1 for a in stored.attempts.values()), default=0)
    for record in sent.attempts:
        record.attempt.position += first_free
        if known := stored.attempts.get(record.attempt.key):
            changed |= _merge_attempt(known, record, rules)
        else:
            stored.attempts[record.attempt.key] = record
            changed = True
    return changed


def _merge_attempt(stored: AttemptRecord, sent: AttemptRecord, rules: Sequence[Rule]) -> bool:
    before = dict(stored.stated)
    restore(stored.stated)
    logs_changed = _merge_logs(stored, sent)
    steps_changed = _merge_steps(stored.attempt, sent.attempt)
    newer_by = sent.attempt.revision - stored.attempt.revision
    stored.attempt.stated = _merged(stored.stated, sent.stated, newer_by)
    stored.attempt.revision = max(stored.attempt.revision, sent.attempt.revision)
    changed = stored.stated != before or newer_by > 0 or logs_changed or steps_changed
    if sent.attempt.first_revision < stored.attempt.first_revision:
        stored.attempt.first_revision = sent.attempt.first_revision
        stored.attempt.position = sent.attempt.position
        changed = True
    if logs_changed or stored.stated != before:
        reclassify(stored, rules)
    stored.unsaved |= changed
    return changed


def _merge_steps(stored: Attempt, sent: Attempt) -> bool:
    """A report holds all of an attempt's steps so far, or none."""
    lowest_revision = stored.revision + (LOGS_EXPIRED in stored.stated)
    if not sent.packed_steps or (stored.packed_steps and sent.revision < lowest_revision):
        return False
    is_new = bytes(stored.packed_steps or b"") != sent.packed_steps
    stored.packed_steps, stored.has_summaries = sent.packed_steps, sent.has_summaries
    return is_new


def _merge_logs(stored: AttemptRecord, sent: AttemptRecord) -> bool:
    if LOGS_EXPIRED in stored.stated and sent.attempt.revision <= stored.attempt.revision:
        return False
    changed = False
    may_replace = sent.attempt.revision >= stored.attempt.revision
    for stream, log in sent.logs.items():
        old = stored.logs.get(stream)
        if old is None or (may_replace and _content(old) != _content(log)):
            # The row stays, and with it the log's URL.
            log.pk = old.pk if old else None
            stored.logs[stream] = log
            changed = True
    return changed


def _content(log: LogArtifact) -> tuple[str, int, bool]:
    return log.text, log.original_bytes, log.truncated
