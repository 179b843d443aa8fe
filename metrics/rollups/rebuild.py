"""Checking rollups against the runs, and rebuilding them, while writes go on."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import date, datetime
from itertools import chain

from django.db.models import Exists, Min, OuterRef
from django.utils import timezone

from metrics.models import Rollup
from metrics.rollups.dimensions import Bucket, Tallies, add_to, add_up, bounded, facts_of
from metrics.rollups.tallies import PARTS
from metrics.rollups.update import fold, follows_another_zone, rollups_locked
from runs.access.models import Project
from runs.days import ONE_DAY, day_of, start_of
from runs.facts import Change, decode_changes
from runs.ingestion.store import writing
from runs.models import RunChange
from runs.selectors.batches import read_snapshot
from runs.selectors.selection import Selection


def update_rollups() -> None:
    """The worker's job: fold new changes, and follow a change of the site's time zone."""
    for project in Project.objects.filter(Exists(RunChange.objects.filter(project=OuterRef("pk")))):
        fold(project)
    in_step = Project.objects.filter(rollupstate__time_zone=timezone.get_default_timezone_name())
    for project in Project.objects.filter(rollupstate__isnull=False).exclude(pk__in=in_step):
        rebuild(project)


def wrong_days(project: Project) -> list[date]:
    """Each day is read from one snapshot, so that no writer waits for the check."""
    wrong = []
    fold(project)
    for day in _days(project):
        with read_snapshot():
            stored = list(project.rollups.filter(day=day, sealed=False))
            entries = project.changes.values_list("entries", flat=True)
            pending = (change for each in entries for change in decode_changes(each))
            undone = [(-sign, run) for sign, run in pending if day_of(run.started_at) == day]
            buckets = add_up(chain(_runs_on(project, day), undone))
        places = [(day, rollup.cut, rollup.digest) for rollup in stored]
        if _contents(stored) != _contents(_rollups(project, bounded(buckets, places, grow=False))):
            wrong.append(day)
    return wrong


def rebuild(project: Project) -> None:
    """Recount every day that is not sealed. Meanwhile, figures are counted from the runs."""
    _note_time_zone(project, "")
    for day in _days(project, exclusive_lock):
        recount(project, day)
    _note_time_zone(project, timezone.get_default_timezone_name())


def recount(project: Project, day: date) -> None:
    with exclusive_lock(project):
        project.rollups.filter(day=day, sealed=False).delete()
        buckets = bounded(add_up(_runs_on(project, day)), ())
        Rollup.objects.bulk_create(_rollups(project, buckets))


def seal(project: Project, until: datetime) -> None:
    """Keep the figures of the days before `until` as they stand, so that their runs can go."""
    if follows_another_zone(project):
        rebuild(project)
    with exclusive_lock(project):
        # A rebuild may have begun meanwhile, and half-recounted days must not be kept.
        if not follows_another_zone(project) and not project.is_sealed(until):
            project.rollups.filter(day__lt=day_of(until), sealed=False).update(sealed=True)
            project.sealed_before = until
            project.save(update_fields=["sealed_before"])


@contextmanager
def exclusive_lock(project: Project) -> Iterator[None]:
    """A transaction that blocks other writes, and starts with the rollups up to date."""
    with writing(project), rollups_locked(project):
        fold(project)
        yield


def _note_time_zone(project: Project, name: str) -> None:
    with rollups_locked(project) as state:
        state.time_zone = name
        state.save()


def _days(
    project: Project, lock: Callable[[Project], AbstractContextManager[object]] = nullcontext
) -> Iterator[date]:
    """Each day that has runs or rollups, looked up one at a time since both can change."""
    day = date(1969, 1, 1)
    while True:
        with lock(project):
            run = Selection(project, start_of(day)).runs().aggregate(at=Min("started_at"))["at"]
            rollups = project.rollups.filter(sealed=False, day__gte=day).order_by("day")
            days = [*rollups.values_list("day", flat=True)[:1], *([day_of(run)] if run else [])]
        if not days:
            return
        yield min(days)
        day = min(days) + ONE_DAY


def _runs_on(project: Project, day: date) -> Iterator[Change]:
    return facts_of(Selection(project, start_of(day), start_of(day + ONE_DAY)))


def _rollups(project: Project, buckets: Mapping[Bucket, Tallies]) -> list[Rollup]:
    rollups = (add_to(bucket.empty_rollup(project), buckets[bucket]) for bucket in buckets)
    return [rollup for rollup in rollups if rollup.figures]


def _contents(rollups: Iterable[Rollup]) -> list[tuple[object, ...]]:
    ordered = sorted(rollups, key=lambda rollup: rollup.digest)
    return [(r.cut, r.values, *(dict(getattr(r, part)) for part in PARTS)) for r in ordered]
