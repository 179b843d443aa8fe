"""End and close traces that have stopped receiving spans."""

from collections.abc import Callable
from datetime import datetime, timedelta

from django.db.models import QuerySet
from django.utils import timezone

from runs.access.models import Project
from runs.ingestion.store import writing
from runs.traces.models import StoredSpan, Trace
from runs.traces.service import TRACES_PER_TRANSACTION, load, rebuild

PATIENCE = timedelta(hours=1)
SPANS_KEPT_FOR = timedelta(days=7)


def expire_traces(*, now: datetime | None = None) -> None:
    now = now or timezone.now()
    _in_batches(_silent(Trace.State.WAITING, now - PATIENCE), _give_up)
    _in_batches(_silent(Trace.State.ENDED, now - SPANS_KEPT_FOR), _close)
    # Spans hold stack traces, which must not outlast the logs that were made from them.
    hasty = Project.objects.filter(log_retention_days__range=(1, SPANS_KEPT_FOR.days - 1))
    for project in hasty:
        since = now - timedelta(days=project.log_retention_days or 0)
        _in_batches(_silent(Trace.State.ENDED, since).filter(project=project), _close)


def _silent(state: Trace.State, since: datetime) -> QuerySet[Trace]:
    return Trace.objects.filter(state=state, last_span_at__lte=since)


def _in_batches(due: QuerySet[Trace], act: Callable[[Project, QuerySet[Trace]], None]) -> None:
    """Each batch is chosen under the lock, so a trace that has just had a span is spared."""
    for project in Project.objects.filter(pk__in=due.values("project"), is_deleted=False):
        keys = due.filter(project=project).values_list("pk", flat=True)
        while keys.exists():
            with writing(project):
                act(project, Trace.objects.filter(pk__in=list(keys[:TRACES_PER_TRANSACTION])))


def _give_up(project: Project, traces: QuerySet[Trace]) -> None:
    traces.filter(run=None).delete()
    rebuild(project, load(traces), gave_up=True)
    traces.update(state=Trace.State.ENDED)


def _close(project: Project, traces: QuerySet[Trace]) -> None:
    StoredSpan.objects.filter(trace__in=traces).delete()
    traces.update(state=Trace.State.CLOSED)
