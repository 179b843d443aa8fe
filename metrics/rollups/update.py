"""Apply pending run changes to the rollups."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from django.db import transaction
from django.utils import timezone

from metrics.models import Rollup, RollupState, Task
from metrics.rollups.dimensions import add_to, add_up, bounded
from metrics.rollups.tallies import PARTS
from runs.access.models import Project
from runs.facts import Change, decode_changes

_CHANGES_PER_TRANSACTION = 2000
_ROLLUPS_PER_QUERY = 500


@contextmanager
def rollups_locked(project: Project) -> Iterator[RollupState]:
    with transaction.atomic():
        yield RollupState.objects.select_for_update().get_or_create(
            project=project, defaults={"time_zone": timezone.get_default_timezone_name()}
        )[0]


def follows_another_zone(project: Project) -> bool:
    states = RollupState.objects.filter(project=project)
    return states.exclude(time_zone=timezone.get_default_timezone_name()).exists()


def fold(project: Project) -> None:
    """Fold what has been noted so far. Each change leaves as it is counted, in one transaction."""
    last = project.changes.order_by("-pk").values_list("pk", flat=True).first()
    while last and _fold_some(project, up_to=last):
        pass


def _fold_some(project: Project, *, up_to: int) -> bool:
    with rollups_locked(project):
        taken: list[int] = []
        changes: list[Change] = []
        pending = project.changes.filter(pk__lte=up_to).order_by("pk")[:_CHANGES_PER_TRANSACTION]
        for key, entries in pending.values_list("pk", "entries").iterator(chunk_size=20):
            taken.append(key)
            changes += decode_changes(entries)
            if len(changes) >= _CHANGES_PER_TRANSACTION:
                break
        _apply(project, changes)
        _mark_tasks(project, {run.task for _, run in changes})
        project.changes.filter(pk__in=taken).delete()
    return bool(taken) and taken[-1] < up_to


def _mark_tasks(project: Project, names: set[str]) -> None:
    now = timezone.now()
    Task.objects.bulk_create(
        (Task(project=project, name=name, changed_at=now) for name in sorted(names)),
        update_conflicts=True,
        unique_fields=["project", "name"],
        update_fields=["changed_at"],
    )


def _apply(project: Project, changes: Iterable[Change]) -> None:
    buckets = add_up(changes)
    existing = project.rollups.filter(sealed=False, day__in={bucket.day for bucket in buckets})
    differences = list(bounded(buckets, existing.values_list("day", "cut", "digest")).items())
    differences.sort(key=lambda item: item[0].day)
    for start in range(0, len(differences), _ROLLUPS_PER_QUERY):
        some = differences[start : start + _ROLLUPS_PER_QUERY]
        days, digests = zip(*(bucket.key for bucket, _ in some), strict=True)
        nearby = project.rollups.filter(sealed=False, day__in=set(days), digest__in=set(digests))
        stored = {(rollup.day, rollup.digest): rollup for rollup in nearby}
        rollups = [
            add_to(stored.get(bucket.key) or bucket.empty_rollup(project), tallies)
            for bucket, tallies in some
        ]
        Rollup.objects.filter(pk__in=[r.pk for r in rollups if r.pk and not r.figures]).delete()
        Rollup.objects.bulk_create(
            (rollup for rollup in rollups if rollup.figures),
            update_conflicts=True,
            unique_fields=["pk"],
            update_fields=list(PARTS),
        )
