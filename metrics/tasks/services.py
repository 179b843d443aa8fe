"""Keep tasks in step with their runs, and change what an admin sets for them."""

from collections.abc import Callable, Mapping

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from metrics.models import Task
from metrics.tasks.selectors import derive
from runs.access.audit import audit
from runs.access.models import Project
from runs.facts import UNSTATED, facet
from runs.selectors.batches import in_batches

_DERIVED = (
    *("last_run_at", "last_live_at", "stated_schedule", "expected_at", "overdue_at"),
    *("paused_at", "pause_group", "pause_class", "pause_failures", "last_failure_at"),
)
_SETTINGS = ("schedule", "scheduled_at", "retired_at")


def update_tasks() -> None:
    """The worker's job."""
    _update(Task.objects.filter(changed_at__isnull=False, project__is_deleted=False))


def mark_changed(tasks: QuerySet[Task]) -> None:
    """Something other than their runs has changed what follows from those."""
    tasks.update(changed_at=timezone.now())


def set_schedule(project: Project, name: str, schedule: str, *, actor: str) -> None:
    """A blank one leaves it to the task's runs again."""
    settings = {"schedule": schedule, "scheduled_at": timezone.now(), "retired_at": None}
    detail = f"{name or UNSTATED}: {schedule or '–'}"
    _change(project, name, settings, actor=actor, action="task.scheduled", detail=detail)


def set_retired(project: Project, name: str, *, is_retired: bool, actor: str) -> None:
    settings = {"retired_at": timezone.now() if is_retired else None}
    action = "task.retired" if is_retired else "task.restored"
    _change(project, name, settings, actor=actor, action=action, detail=name or UNSTATED)


def scrub_tasks(project: Project, erase: Callable[[str], str]) -> None:
    """Move a task's settings to the name that its runs have been given."""
    for task in list(project.tasks.all()):
        if (name := facet(erase(task.name))) != task.name:
            with transaction.atomic():
                settings = {key: value for key in _SETTINGS if (value := getattr(task, key))}
                _save(project, name, settings)
                task.delete()


@transaction.atomic
def _change(project: Project, name: str, settings: Mapping[str, object], **entry: str) -> None:
    _save(project, name, settings)
    audit(project, **entry)


def _save(project: Project, name: str, settings: Mapping[str, object]) -> None:
    project.tasks.update_or_create(name=name, defaults=dict(settings, changed_at=timezone.now()))


def _update(tasks: QuerySet[Task]) -> None:
    for batch in in_batches(tasks.select_related("project"), 100):
        for task in batch:
            derive(task)
        with transaction.atomic():
            for task in batch:
                # If it has changed again meanwhile, it is left for the next round.
                as_read = Task.objects.filter(pk=task.pk, changed_at=task.changed_at)
                if task.is_empty:
                    as_read.delete()
                else:
                    as_read.update(changed_at=None, **{key: getattr(task, key) for key in _DERIVED})
