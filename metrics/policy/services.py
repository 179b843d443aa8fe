"""Changes to a policy. Each takes the project's write lock, and a person's is audited."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from django.utils import timezone

from metrics.policy.models import Policy
from metrics.policy.selectors import Pause, Policies
from nexuscore.core.retry.policy import ProjectPolicy
from runs.access.audit import audit
from runs.access.models import Project
from runs.days import day_of
from runs.ingestion.store import writing

SETTINGS = ("class_limits", "base_delay", "pause_after", "daily_budget_usd")
_PAUSE_NAMES = {
    "manual": "ended the pause by hand",
    "budget": "lifted the daily budget",
    "failures": "ended the pause after failures",
}


class SeveralPauses(Exception):
    """More than one pause is in force, and none was named."""


def flags_of(row: Policy | ProjectPolicy) -> str:
    """The settings as options of `nexusweb policy`, of which `nexus run` takes the first two."""
    limits = [f"--class-limit {name}={limit}" for name, limit in row.class_limits.items()]
    names = zip(SETTINGS[1:], ("base-delay", "pause-after", "daily-budget"), strict=True)
    amounts = [f"--{flag} {n:g}" for name, flag in names if (n := getattr(row, name, None))]
    return " ".join([*limits, *amounts])


def change(project: Project, task: str | None, settings: Mapping[str, Any], *, actor: str) -> None:
    with _editing(project, task, actor, "policy.changed") as row:
        for name, value in settings.items():
            if getattr(row, name) != value:
                setattr(row, name, value)
                if name in row.before_advice:
                    row.advised_at, row.before_advice = None, {}
                if name == "daily_budget_usd":
                    row.budget_lifted_on = None


def apply_advice(project: Project, task: str | None, advice: ProjectPolicy, *, actor: str) -> None:
    """Other limits stay: a class that is no longer retried gives no evidence either way."""
    with _editing(project, task, actor, "policy.advice_applied") as row:
        after = row.class_limits | dict(advice.class_limits), advice.base_delay or row.base_delay
        if after != (row.class_limits, row.base_delay):
            row.before_advice = {"class_limits": row.class_limits, "base_delay": row.base_delay}
            row.class_limits, row.base_delay = after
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
        yield row
        row.save()
        detail = f"{_scope(task)}: {flags_of(row) or 'no limits'}"
        audit(project, actor=actor, action=action, detail=detail)


def _scope(task: str | None) -> str:
    return "Every task" if task is None else f"Task {task}"
