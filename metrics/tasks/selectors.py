"""A project's tasks, each with its last run and its next."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime, timedelta

from django.db.models import Q
from django.utils import timezone

from metrics.models import Task
from metrics.policy.streaks import derive_pause
from metrics.tasks.expectation import Expectation, by_rhythm, by_schedule
from nexuscore.reporting.schedule import Schedule
from runs.access.models import Project
from runs.facts import decode_changes, is_interactive
from runs.models import RunChange

_RUNS_FOR_RHYTHM = 600
_RUNS_FOR_SCHEDULE = 20
_LONGEST_ALLOWANCE = timedelta(hours=12)


def tasks_of(project: Project, only: Q | None = None) -> list[Task]:
    """Those that the worker has yet to update are worked out here, and pass any condition."""
    pending = _pending(project)
    wanted = only | Q(changed_at__isnull=False) | Q(name__in=pending) if only else Q()
    return _up_to_date(project, wanted, pending)


def task_named(project: Project, name: str) -> Task | None:
    return next(iter(_up_to_date(project, Q(name=name), _pending(project) & {name})), None)


def _pending(project: Project) -> set[str]:
    """Read before the tasks, so that a change that is being folded is met in one place or both."""
    entries = project.changes.values_list("entries", flat=True)
    return {run.task for each in entries for _, run in decode_changes(each)}


def _up_to_date(project: Project, wanted: Q, pending: set[str]) -> list[Task]:
    tasks = {task.name: task for task in project.tasks.filter(wanted)}
    for name in pending | {name for name, task in tasks.items() if task.changed_at}:
        derive(tasks.setdefault(name, Task(project=project, name=name)))
    return [task for task in tasks.values() if not task.is_empty]


def missed_tasks(project: Project) -> list[Task]:
    """The longest overdue first."""
    tasks = tasks_of(project, Q(overdue_at__lte=timezone.now()))
    return sorted((task for task in tasks if task.is_missed), key=lambda t: (t.overdue_at, t.name))


def missed_by_project(projects: Sequence[Project]) -> dict[int, list[Task]]:
    """Two queries, and more only for the projects that may have a missed task."""
    doubtful = Q(overdue_at__lte=timezone.now()) | Q(changed_at__isnull=False)
    keys = {
        *RunChange.objects.values_list("project", flat=True).distinct(),
        *Task.objects.filter(doubtful).values_list("project", flat=True).distinct(),
    }
    return {project.pk: missed_tasks(project) for project in projects if project.pk in keys}


def derive(task: Task) -> None:
    """Set the fields that follow from the task's latest runs. Imported runs set no rhythm."""
    runs = task.project.runs.filter(task=task.name).order_by("-started_at", "-pk")
    latest = list(runs.values_list("started_at", "imported", "labels")[:_RUNS_FOR_RHYTHM])
    task.last_run_at = latest[0][0] if latest else None
    # Nor do a person's own sessions, however regular.
    starts = [at for at, imported, labels in latest if not imported and not is_interactive(labels)]
    task.last_live_at = starts[0] if starts else None
    live = runs.filter(imported=False, started_at__gte=starts[-1]) if starts else runs.none()
    details = list(live.values_list("stated", "duration_ms")[:_RUNS_FOR_SCHEDULE])
    task.stated_schedule = next(filter(None, (each.get("schedule") for each, _ in details)), "")
    expected = None if task.is_retired else _expectation(task, starts)
    task.expected_at = expected.at if expected else None
    task.overdue_at = expected.overdue_at + _longest(ms for _, ms in details) if expected else None
    derive_pause(task)


def _expectation(task: Task, starts: Sequence[datetime]) -> Expectation | None:
    # A stored schedule may name a zone that this machine lacks, or a run a year near 9999.
    with suppress(ValueError, OverflowError):
        if task.schedule:
            return by_schedule(Schedule.parse(task.schedule), starts, since=task.scheduled_at)
        if task.stated_schedule:
            return by_schedule(Schedule.parse(task.stated_schedule), starts)
        return by_rhythm(starts)
    return None


def _longest(durations_ms: Iterable[int | None]) -> timedelta:
    """Some runs are reported only when they end."""
    longest_ms = max(filter(None, durations_ms), default=0)
    return timedelta(milliseconds=min(longest_ms, _LONGEST_ALLOWANCE / timedelta(milliseconds=1)))
