"""Writing runs, in a fixed number of queries however many there are."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from math import ceil
from typing import TypeVar

from django.db import models, transaction

from nexuscore.diagnosis.grouping import VERSION
from nexuscore.taxonomy import UNEXPECTED
from runs.access.models import Project
from runs.changes.services import save_changes
from runs.facts import Change, RunFacts, digest, encode_changes
from runs.ingestion.classify import Links
from runs.ingestion.derive import derive
from runs.models import (
    Attempt,
    ClassifiedError,
    FailureGroup,
    LogArtifact,
    Run,
    RunChange,
    RunTag,
)
from runs.prices.estimates import prices_of
from runs.records import RunRecord

Row = TypeVar("Row", bound=models.Model)

# Built once, as each step of a query costs the ORM more than the database.
_LOCKED_SEALS = Project.objects.select_for_update(no_key=True).values_list(
    "sealed_before", flat=True
)
_GROUPS = FailureGroup.objects.values_list(
    "key", "error_class", "pattern", "last_attempt_at", named=True
)


@contextmanager
def writing(project: Project) -> Iterator[None]:
    """A transaction that no other write to the project's runs overlaps, except a heartbeat.

    SQLite has one writer anyway. On PostgreSQL, one lock for each project rules out deadlocks
    between overlapping batches.
    """
    with transaction.atomic():
        project.sealed_before = _LOCKED_SEALS.get(pk=project.pk)
        yield


def locked(runs: models.QuerySet[Run]) -> models.QuerySet[Run]:
    """Read runs this way to change them, or a heartbeat could come between and be overwritten."""
    return runs.select_for_update(no_key=True, of=("self",))


def derive_and_save(project: Project, records: Sequence[RunRecord]) -> None:
    # Under the lock, or a run could slip past a change of price.
    prices, links = prices_of(project), Links(project)
    errors = (item.error for r in records for item in r.attempts.values() if item.unsaved)
    links.read({error.group_key for error in errors if error})
    for record in records:
        derive(record, prices, links)
    save(project, records)


def save(project: Project, records: Sequence[RunRecord]) -> None:
    """Store derived records, and note what they change for the rollups. Call it in `writing`."""
    save_rows(Run, [record.run for record in records])
    _note_longest(project, [record.run for record in records])
    _save_attempts(records)
    save_changes(project, (record.run for record in records))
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
        RunChange.objects.create(project_id=project.pk, entries=encode_changes(counted))


def forget_last_attempts(project: Project, keys: set[str]) -> None:
    """These groups have lost a run, which may have been the one that made them regress."""
    if keys:
        project.groups.filter(key__in=keys).update(last_attempt_at=None)


def _save_groups(project: Project, records: Sequence[RunRecord]) -> None:
    seen = sorted((pair for r in records for pair in r.groups.values()), key=lambda pair: pair[1])
    if not (latest := {group.key: (group, at) for group, at in seen}):
        return
    stored = {old.key: old for old in _GROUPS.filter(project_id=project.pk, key__in=list(latest))}
    rows = []
    for key, (group, at) in latest.items():
        old = stored.get(key)
        if old and old.last_attempt_at and old.last_attempt_at >= at:
            continue
        if old and group.pattern and not old.pattern:
            # It was erased with the group's last run.
            project.groups.filter(key=key).update(pattern=group.pattern)
        if old and old.error_class == UNEXPECTED != group.error_class:
            # An older group that no rule knew takes the class of its new errors.
            unknown = project.groups.filter(key=key, error_class=UNEXPECTED)
            unknown.update(error_class=group.error_class)
        fields = group._asdict() | {"version": VERSION, "last_attempt_at": at}
        rows.append(FailureGroup(project_id=project.pk, **fields))
    FailureGroup.objects.bulk_create(
        rows,
        update_conflicts=True,
        unique_fields=["project", "key"],
        update_fields=["last_attempt_at", "moved_to"],
    )


def _note_longest(project: Project, runs: Iterable[Run]) -> None:
    spans = (run.counted_at - run.started_at for run in runs if run.counted_at)
    longest_s = ceil(max(spans, default=timedelta()).total_seconds())
    if longest_s > project.longest_run_s:
        shorter = Project.objects.filter(pk=project.pk, longest_run_s__lt=longest_s)
        shorter.update(longest_run_s=longest_s)


def _save_attempts(records: Sequence[RunRecord]) -> None:
    unsaved = []
    for record in records:
        for item in record.attempts.values():
            if item.unsaved:
                item.attempt.run_id = record.run.pk
                unsaved.append(item)
    if stored := [item.attempt.pk for item in unsaved if item.attempt.pk]:
        ClassifiedError.objects.filter(pk__in=stored).delete()
    save_rows(Attempt, [item.attempt for item in unsaved])
    for item in unsaved:
        for child in (item.error, *item.logs.values()):
            if child:
                child.attempt_id = item.attempt.pk
    ClassifiedError.objects.bulk_create(item.error for item in unsaved if item.error)
    save_rows(LogArtifact, [log for item in unsaved for log in item.logs.values()])


def _save_tags(project: Project, moved: Sequence[tuple[RunRecord, RunFacts]]) -> None:
    retagged = [(record, now) for record, now in moved if not _has_same_tags(record, now)]
    if stale := [record.run.pk for record, _ in retagged if record.counted_as]:
        RunTag.objects.filter(run__in=stale).delete()
    RunTag.objects.bulk_create(
        RunTag(
            project_id=project.pk,
            run_id=record.run.pk,
            digest=digest(*tag),
            started_at=facts.started_at,
        )
        for record, facts in retagged
        for tag in facts.tags()
    )


def _has_same_tags(record: RunRecord, now: RunFacts) -> bool:
    was = record.counted_as
    return was is not None and (was.started_at, was.tags()) == (now.started_at, now.tags())


def save_rows(model: type[Row], rows: Sequence[Row]) -> None:
    """Insert the new rows and overwrite the others."""
    new, stored = [row for row in rows if not row.pk], [row for row in rows if row.pk]
    model._default_manager.bulk_create(new)
    if stored:
        columns = [field.name for field in model._meta.fields if not field.primary_key]
        model._default_manager.bulk_create(
            stored, update_conflicts=True, unique_fields=["pk"], update_fields=columns
        )
