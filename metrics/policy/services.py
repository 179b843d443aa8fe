"""Changes to a policy. Each takes the project's write lock, and a person's is audited."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from django.utils import timezone

from metrics.policy.models import Policy
from metrics.policy.selectors import Pause, Policies
from metrics.tasks.selectors import tasks_of
from metrics.tasks.services import mark_changed
from nexuscore.core.retry.policy import ProjectPolicy
from runs.access.audit import audit
from runs.access.models import Project
from runs.days import day_of
from runs.ingestion.store import writing

FLAGS = {
    "class_limits": "--class-limit",
    "class_delays": "--class-delay",
    "base_delay": "--base-delay",
    "pause_after": "--pause-after",
    "daily_budget_usd": "--daily-budget",
}
"""The settings, with their options in `nexusweb policy`. `nexus run` takes the first three."""
_PAUSE_NAMES = {
    "manual": "ended the pause by hand",
    "budget": "lifted the daily budget",
    "failures": "ended the pause after failures",
}


class SeveralPauses(Exception):
    """More than one pause is in force, and none was named."""


class NoSuchTask(Exception):
    """Only a task whose name differs in letter case exists. The argument is that name."""


def flags_of(row: Policy | ProjectPolicy) -> str:
    words = []
    for name, flag in FLAGS.items():
        if isinstance(value := getattr(row, name, None), Mapping):
            words += [f"{flag} {key}={amount:g}" for key, amount in value.items()]
        elif value:
            words.append(f"{flag} {value:g}")
    return " ".join(words)


def change(project: Project, task: str | None, settings: Mapping[str, Any], *, actor: str) -> None:
    with _editing(project, task, actor, "policy.changed") as row:
        for name, value in settings.items():
            if getattr(row, name) != value:
                setattr(row, name, value)
                if name in row.before_advice:
                    row.advised_at, row.before_advice = None, {}
                if name == "daily_budget_usd":
                    row.budget_lifted_on = None
                if name == "pause_after":
                    mark_changed(project.tasks.all())


def apply_advice(project: Project, task: str | None, advice: ProjectPolicy, *, actor: str) -> None:
    """Other limits stay: a class that is no longer retried gives no evidence either way."""
    with _editing(project, task, actor, "policy.advice_applied") as row:
        before = {"class_limits": row.class_limits, "class_delays": row.class_delays}
        after = {name: held | dict(getattr(advice, name)) for name, held in before.items()}
        if after != before:
            row.class_limits, row.class_delays = after.values()
            row.before_advice = before
            row.advised_at = timezone.now()


def undo_advice(project: Project, task: str | None, *, actor: str) -> None:
    with _editing(project, task, actor, "policy.advice_undone") as row:
        for name, value in row.before_advice.items():
            setattr(row, name, value)
        row.advised_at, row.before_advice = None, {}


def pause(project: Project, task: str | None, *, actor: str) -> None:
    with _editing(project, task, actor, "policy.paused") as row:
        row.paused_at = row.paused_at or timezone.now()


def resume(project: Project, task: str | None, kind: str | None, *, actor: str) -> Pause | None:
    """End one pause, and return it. `kind` can be left out where the task has only one."""
    with writing(project):
        policies = Policies(project, timezone.now())
        found = [each for each in policies.pauses_of(task) if kind in (None, each.kind)]
        if len(found) > 1:
            raise SeveralPauses
        if not found:
            return None
        [ended], row = found, policies.row(task)
        match ended.kind:
            case "manual":
                row.paused_at = None
            case "budget":
                row.budget_lifted_on = day_of(policies.now)
            case "failures":
                row.resumed_at = policies.now
                mark_changed(project.tasks.filter(name=task))
        row.save()
        detail = f"{_scope(task)}: {_PAUSE_NAMES[ended.kind]}"
        audit(project, actor=actor, action="policy.resumed", detail=detail)
        return ended


def claim_trial(project: Project, task: str, run_id: str) -> bool:
    """Whether this run may start. Of several that ask at once, one may."""
    with writing(project):
        policies = Policies(project, timezone.now())
        if (paused := policies.pause(task)) and paused.trial_due:
            row = policies.row(task)
            row.trials = policies.trials(task, paused.since) + 1
            row.trial_at, row.trial_run_id = policies.now, run_id
            row.save()
        return not paused or paused.trial_due


def scrub_names(project: Project, clean: Callable[[str], str]) -> None:
    """A row whose task held a secret goes, since runners no longer send that name."""
    for row in project.policies.exclude(task=None):
        if clean(row.task or "") != row.task:
            row.delete()
        elif clean(row.trial_run_id) != row.trial_run_id:
            project.policies.filter(pk=row.pk).update(trial_run_id="")


@contextmanager
def _editing(project: Project, task: str | None, actor: str, action: str) -> Iterator[Policy]:
    with writing(project):
        row = Policies(project, timezone.now()).row(task)
        if task and not row.pk:
            _check_spelling(project, task)
        yield row
        row.save()
        limits = "" if action == "policy.paused" else f": {flags_of(row) or 'no limits'}"
        detail = _scope(task) + limits
        audit(project, actor=actor, action=action, detail=detail)


def _check_spelling(project: Project, name: str) -> None:
    """A task that has not run yet may be named, but not the near miss of one that has."""
    alike = [task.name for task in tasks_of(project) if task.name.casefold() == name.casefold()]
    if alike and name not in alike:
        raise NoSuchTask(alike[0])


def _scope(task: str | None) -> str:
    return "Every task" if task is None else f"Task {task}"
