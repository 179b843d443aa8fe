"""Delete expired logs and runs, and deleted projects, in batches so small that no report waits."""

from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import BigIntegerField, F, Min, OuterRef, Q, QuerySet, Subquery
from django.utils import timezone

from metrics.rollups.rebuild import seal
from nexusweb.disk import reclaim_space
from runs.access.audit import audit
from runs.access.models import Project
from runs.changes.services import forget_details, keep_without_runs
from runs.days import day_of, start_of, today
from runs.ingestion.store import writing
from runs.models import Attempt, LogArtifact, Run, SessionStep
from runs.records import LOGS_EXPIRED
from runs.selectors.batches import BATCH_RUNS, key_batches
from runs.steps import epoch_ms, without_summaries

_HAS_LOGS = Q(logs__isnull=False) | Q(has_summaries=True)

# The settings and the hour for which this process last went through each project.
_last_pass: dict[int, object] = {}


class Expired(NamedTuple):
    runs: int
    logs: int


def apply_retention() -> None:
    """The worker's job. It looks at a project once an hour, and when its settings change."""
    limited = Q(log_retention_days__isnull=False) | Q(run_retention_days__isnull=False)
    for project in Project.objects.filter(limited | Q(sealed_before__isnull=False)):
        due = project.log_retention_days, project.run_retention_days, today(), timezone.now().hour
        if _last_pass.get(project.pk) != due:
            expire(project)
            _last_pass[project.pk] = due


def expire(project: Project) -> Expired:
    expired = Expired(runs=_expire_runs(project), logs=_expire_logs(project))
    if any(expired):
        detail = f"Runs: {expired.runs}. Logs of other runs: {expired.logs}."
        audit(project, actor="retention", action="retention.applied", detail=detail)
        reclaim_space()
    return expired


def _kept_since(days: int) -> datetime:
    """Today is not one of the days, so whatever goes is at least that old."""
    return start_of(today() - timedelta(days=days))


def older_runs(project: Project, days: int) -> QuerySet[Run]:
    return project.runs.filter(started_at__lt=_kept_since(days))


def older_runs_with_logs(project: Project, days: int) -> QuerySet[Run]:
    attempts = Attempt.objects.filter(_HAS_LOGS, run=OuterRef("pk"))
    first = _first_run_with_logs()
    runs = older_runs(project, days).filter(pk__gte=first) if first else project.runs.none()
    # A subquery with a limit is asked run by run. EXISTS may become a join of the whole tables.
    return runs.alias(has_logs=Subquery(attempts.values("pk")[:1])).filter(has_logs__isnull=False)


def _first_run_with_logs() -> int | None:
    """The lowest key of any, which spares a search the years whose logs have gone."""
    keys = [Attempt.objects.filter(has_summaries=True).aggregate(key=Min("run"))["key"]]
    if attempt := LogArtifact.objects.aggregate(key=Min("attempt"))["key"]:
        # Adding 0 keeps the database from walking the index of runs from its start.
        later = Attempt.objects.filter(pk__gte=attempt)
        keys.append(later.aggregate(key=Min(F("run") + 0, output_field=BigIntegerField()))["key"])
    return min(filter(None, keys), default=None)


def _expire_runs(project: Project) -> int:
    if days := project.run_retention_days:
        # A sealed day takes no reports, and a run that is still going has its result to send.
        running = older_runs(project, days).filter(outcome="running")
        earliest = running.aggregate(at=Min("started_at"))["at"]
        until = start_of(day_of(earliest)) if earliest else _kept_since(days)
        if project.runs.filter(started_at__lt=until).exists():
            seal(project, until)
    if not project.sealed_before:
        return 0
    count = purge(project.runs.filter(started_at__lt=project.sealed_before), keeps_changes=True)
    forget_details(project)
    return count


def _expire_logs(project: Project) -> int:
    if not project.log_retention_days:
        return 0
    count = 0
    days = project.log_retention_days
    for keys in key_batches(older_runs_with_logs(project, days)):
        with writing(project):
            # A report may have moved a run's start meanwhile.
            runs = Run.objects.filter(pk__in=keys).values_list("pk", "started_at")
            count += _remove_logs([key for key, at in runs if at < _kept_since(days)])
    _remove_commands(project, _kept_since(days))
    return count


def _remove_logs(run_keys: list[int]) -> int:
    logs = LogArtifact.objects.filter(attempt__run__in=run_keys)
    attempts = list(Attempt.objects.filter(_HAS_LOGS, run__in=run_keys).distinct())
    for attempt in attempts:
        attempt.stated[LOGS_EXPIRED] = True
        attempt.steps = without_summaries(attempt.steps)
    columns = ["stated", "packed_steps", "has_summaries"]
    Attempt.objects.bulk_create(
        attempts, update_conflicts=True, unique_fields=["pk"], update_fields=columns
    )
    return logs.delete()[0]


def _remove_commands(project: Project, before: datetime) -> None:
    """A session's stored steps can hold commands that none of its runs shows."""
    old = SessionStep.objects.filter(at_ms__lt=epoch_ms(before)).exclude(summary="")
    keys = old.filter(session__project=project).values_list("session__pk", flat=True)
    for key in list(keys.distinct()):
        with writing(project):
            old.filter(session=key).update(summary="")


def purge_deleted_projects() -> None:
    for project in Project.objects.filter(is_deleted=True):
        purge(project.runs.all())
        project.delete()
        reclaim_space()


def purge(runs: QuerySet[Run], *, keeps_changes: bool = False) -> int:
    """Remove runs that nothing can reach any more, and leave the figures as they are."""
    count = 0
    while keys := list(runs.order_by("started_at").values_list("pk", flat=True)[:BATCH_RUNS]):
        if keeps_changes:
            keep_without_runs(keys)
        Run.objects.filter(pk__in=keys).only("pk").delete()
        count += len(keys)
    return count
