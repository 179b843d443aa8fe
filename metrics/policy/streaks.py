"""Find the run of like failures that pauses a task."""

from collections import Counter
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import Q

from metrics.models import Task
from runs.models import FailureGroup
from runs.selectors.selection import Selection

_MOST_FAILURES = 2000
# How many of a task's latest counted runs are looked through, unrated and imported ones included.
_REACH = 5000
# Runs are indexed by their start, and one that started earlier can finish later.
_OVERLAPPING_RUNS = 50


class _Failure(NamedTuple):
    at: datetime
    group: str
    error_class: str


def derive_pause(task: Task) -> None:
    """Set the task's fields that say whether its failures have paused it."""
    task.paused_at = None
    rows = {row.task: row for row in task.project.policies.filter(Q(task=None) | Q(task=task.name))}
    if not (limit := None in rows and rows[None].pause_after):
        return
    failures = _failures_since_success(task, [row.resumed_at for row in rows.values()])
    seen = Counter[str]()
    for failure in failures:
        seen[failure.group] += 1
        if seen[failure.group] == limit:
            task.paused_at, task.pause_group, task.pause_class = failure
            task.pause_failures = sum(each.group == failure.group for each in failures)
            task.last_failure_at = failures[-1].at
            return


def _failures_since_success(task: Task, resumed_at: list[datetime | None]) -> list[_Failure]:
    project, times = task.project, ("counted_at", "last_contact_at")
    runs = project.runs.filter(task=task.name).order_by("-started_at", "-id")
    starts = runs.filter(counted_at__isnull=False).values_list("started_at", flat=True)
    if floor := starts[_REACH:].first():
        runs = runs.filter(started_at__gte=floor)
    runs = runs.filter(Selection(project).in_rates(), imported=False)
    successes = runs.filter(outcome="succeeded").values_list(*times)[:_OVERLAPPING_RUNS]
    # A sender's clock can be ahead, so nothing counts as later than its arrival.
    since = max(filter(None, [*map(min, successes), *resumed_at]), default=None)
    ignored = project.groups.filter(state=FailureGroup.State.IGNORED).values("key")
    failed = runs.filter(outcome="failed").exclude(failure_group__in=ignored)
    if since:
        failed = failed.filter(started_at__gte=since - timedelta(0, project.longest_run_s))
    rows = failed.values_list(*times, "failure_group", "failure_class")[:_MOST_FAILURES]
    found = sorted(_Failure(min(ended, arrived), *cause) for ended, arrived, *cause in rows)
    return [failure for failure in found if not since or failure.at > since]
