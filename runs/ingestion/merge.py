"""Merging a report into a stored run, by revision."""

from collections.abc import Sequence

from nexuscore.diagnosis import Rule
from nexuscore.reporting.values import lower_case
from runs.ingestion.classify import reclassify
from runs.models import Attempt, LogArtifact, Run
from runs.records import LOGS_EXPIRED, UNKNOWN_FIELDS, AttemptRecord, RunRecord


def merge(stored: RunRecord, sent: RunRecord, *, rules: Sequence[Rule], complete: bool) -> bool:
    """Take in what `sent` adds, and say whether that was anything."""
    is_current = sent.run.revision >= stored.run.revision
    changed = _merge_stated(stored.run, sent.run)
    changed |= _merge_attempts(stored, sent, rules)
    if complete and is_current:
        changed |= _drop_unnamed_attempts(stored, sent)
    if changed and is_current:
        stored.run.last_contact_at = sent.run.last_contact_at
        stored.run.is_lost = False
    return changed


def _merge_stated(stored: Run | Attempt, sent: Run | Attempt) -> bool:
    old, new = stored.stated, sent.stated
    weaker, stronger = (old, new) if sent.revision >= stored.revision else (new, old)
    merged = weaker | stronger
    if "imported" not in old:
        # A run that was reported live stays live when its evidence is imported too.
        merged.pop("imported", None)
    if UNKNOWN_FIELDS in old and UNKNOWN_FIELDS in new:
        merged[UNKNOWN_FIELDS] = weaker[UNKNOWN_FIELDS] | stronger[UNKNOWN_FIELDS]
    if "session_id" in merged and merged["status"] != "failed" and "error" not in stronger:
        # A session can go on after a failure.
        merged.pop("error", None)
    if sent.revision == stored.revision and lower_case(new["status"]) == "running":
        merged["status"] = old["status"]
    changed = merged != old or sent.revision > stored.revision
    stored.stated, stored.revision = merged, max(stored.revision, sent.revision)
    return changed


def _merge_attempts(stored: RunRecord, sent: RunRecord, rules: Sequence[Rule]) -> bool:
    changed = False
    first_free = max((a.attempt.position + 1 for a in stored.attempts.values()), default=0)
    for key, record in sent.attempts.items():
        record.attempt.position += first_free
        if key in stored.attempts:
            changed |= _merge_attempt(stored.attempts[key], record, rules)
        else:
            stored.attempts[key] = record
            changed = True
    return changed


def _merge_attempt(stored: AttemptRecord, sent: AttemptRecord, rules: Sequence[Rule]) -> bool:
    before = stored.stated
    logs_changed = _merge_logs(stored, sent)
    steps_changed = _merge_steps(stored.attempt, sent.attempt)
    changed = _merge_stated(stored.attempt, sent.attempt) or logs_changed or steps_changed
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


def _drop_unnamed_attempts(stored: RunRecord, sent: RunRecord) -> bool:
    unnamed = stored.attempts.keys() - sent.attempts.keys()
    stored.dropped += [stored.attempts.pop(key).attempt for key in unnamed]
    return bool(unnamed)
