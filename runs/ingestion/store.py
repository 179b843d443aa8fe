"""Writing runs, in a fixed number of queries however many there are."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, timedelta
from math import ceil
from typing import TypeVar

from django.db import connection, models, transaction

from runs.access.models import Project
from runs.facts import Change, RunFacts, digest, encode_changes
from runs.grouping import VERSION, Group
from runs.ingestion.sql import fetch, insert, insert_objects, upsert
from runs.models import (
    Attempt,
    ClassifiedError,
    FailureGroup,
    LogArtifact,
    Run,
    RunChange,
    RunTag,
)
from runs.records import RunRecord

Row = TypeVar("Row", bound=models.Model)


@contextmanager
def writing(project: Project) -> Iterator[None]:
    """A transaction that no other write to the project's runs overlaps.

    SQLite has one writer anyway. On PostgreSQL, one lock for each project rules out deadlocks
    between overlapping batches.
    """
    with transaction.atomic():
        lock = " FOR NO KEY UPDATE" if connection.vendor == "postgresql" else ""
        found = fetch(f"SELECT sealed_before FROM access_project WHERE id = %s{lock}", [project.pk])
        if not found:
            raise Project.DoesNotExist
        [[sealed_before]] = found
        # SQLite keeps times in UTC, without saying so.
        project.sealed_before = sealed_before and sealed_before.replace(tzinfo=UTC)
        yield


def save(project: Project, records: Sequence[RunRecord]) -> None:
    """Store derived records, and note what they change for the rollups. Call it in `writing`."""
    _save_rows(Run, [record.run for record in records])
    _note_longest(project, [record.run for record in records])
    _save_attempts(records)
    moved = [(r, facts) for r in records if (facts := RunFacts.of(r.run)) != r.counted_as]
    left = [r.counted_as.group_keys() - now.group_keys() for r, now in moved if r.counted_as]
    forget_last_attempts(project, set().union(*left))
    _save_groups(project, records)
    _save_tags(project, moved)
    note_changes(
        project,
        [(-1, record.counted_as) for record, _ in moved if record.counted_as]
        + [(+1, facts) for _, facts in moved],
    )


def note_changes(project: Project, changes: Iterable[Change]) -> None:
    if counted := [change for change in changes if not project.is_sealed(change[1].started_at)]:
        insert(RunChange, ["project_id", "entries"], [(project.pk, encode_changes(counted))])


def forget_last_attempts(project: Project, keys: set[str]) -> None:
    """These groups have lost a run, which may have been the one that made them regress."""
    if keys:
        project.groups.filter(key__in=keys).update(last_attempt_at=None)


def _save_groups(project: Project, records: Sequence[RunRecord]) -> None:
    seen = sorted((pair for r in records for pair in r.groups.values()), key=lambda pair: pair[1])
    fixed = (project.pk, FailureGroup.State.OPEN.value, VERSION, "", "", ())
    names = ("project_id", "state", "version", "original_class", "moved_to", "earlier_resolutions")
    upsert(
        FailureGroup,
        [*names, *Group._fields, "last_attempt_at"],
        {group.key: (*fixed, *group, at) for group, at in seen}.values(),
        "(project_id, key) DO UPDATE SET last_attempt_at = excluded.last_attempt_at, moved_to = '',"
        # An older group that no rule knew takes the class of its new errors.
        " error_class = CASE WHEN runs_failuregroup.error_class = 'unexpected'"
        " THEN excluded.error_class ELSE runs_failuregroup.error_class END"
        " WHERE runs_failuregroup.last_attempt_at IS NULL"
        " OR runs_failuregroup.last_attempt_at < excluded.last_attempt_at",
    )


def _note_longest(project: Project, runs: Iterable[Run]) -> None:
    spans = (run.counted_at - run.started_at for run in runs if run.counted_at)
    longest_s = ceil(max(spans, default=timedelta()).total_seconds())
    if longest_s > project.longest_run_s:
        shorter = Project.objects.filter(pk=project.pk, longest_run_s__lt=longest_s)
        shorter.update(longest_run_s=longest_s)


def _save_attempts(records: Sequence[RunRecord]) -> None:
    if dropped := [attempt.pk for record in records for attempt in record.dropped if attempt.pk]:
        Attempt.objects.filter(pk__in=dropped).delete()
    unsaved = []
    for record in records:
        for item in record.attempts.values():
            if item.unsaved:
                item.attempt.run_id = record.run.pk
                unsaved.append(item)
    if stored := [item.attempt.pk for item in unsaved if item.attempt.pk]:
        ClassifiedError.objects.filter(attempt__in=stored).delete()
    _save_rows(Attempt, [item.attempt for item in unsaved])
    for item in unsaved:
        for child in (item.error, *item.logs.values()):
            if child:
                child.attempt_id = item.attempt.pk
    insert_objects([item.error for item in unsaved if item.error])
    _save_rows(LogArtifact, [log for item in unsaved for log in item.logs.values()])


def _save_tags(project: Project, moved: Sequence[tuple[RunRecord, RunFacts]]) -> None:
    if stale := [record.run.pk for record, _ in moved if record.counted_as]:
        RunTag.objects.filter(run__in=stale).delete()
    rows = (
        (project.pk, record.run.pk, digest(*tag), facts.started_at)
        for record, facts in moved
        for tag in facts.tags()
    )
    insert(RunTag, ["project_id", "run_id", "digest", "started_at"], rows)


def _save_rows(model: type[Row], rows: Sequence[Row]) -> None:
    """Insert the new rows and overwrite the others."""
    new, stored = [row for row in rows if not row.pk], [row for row in rows if row.pk]
    insert_objects(new)
    if stored:
        columns = [field.name for field in model._meta.fields if not field.primary_key]
        model._default_manager.bulk_create(
            stored, update_conflicts=True, unique_fields=["pk"], update_fields=columns
        )
