"""The policy keeps runs from starting."""

from collections.abc import Iterator
from itertools import islice
from typing import get_args

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from metrics.alerts.rules.rule import AlertRule, Finding
from metrics.alerts.snapshot import ProjectSnapshot
from metrics.policy.selectors import Pause, PauseKind, pause_key
from runs.facts import UNSTATED

_MOST_NAMED = 5


class Paused(AlertRule):
    name = "paused"
    title = gettext_lazy("Runs are paused")
    recovery = gettext_lazy("A pause has ended")
    is_urgent = True

    def find(self, snapshot: ProjectSnapshot) -> Iterator[Finding]:
        # A pause is news whenever no open alert has it, even if it dates from an earlier one.
        for key, pause in snapshot.pause_by_key.items():
            times = {"at": snapshot.now, "since": pause.since}
            yield Finding(rule=self.name, subject=key, cause=_cause(pause), **times)

    def is_over(self, finding: Finding, snapshot: ProjectSnapshot) -> bool:
        return finding.subject not in snapshot.pause_by_key

    def reworded(self, finding: Finding, snapshot: ProjectSnapshot) -> Finding:
        pause = snapshot.pause_by_key.get(finding.subject)
        cause = _cause(pause) if pause else _ending(finding.subject, snapshot)
        return finding.model_copy(update={"cause": cause})

    def recovery_evidence(self, finding: Finding) -> str:
        return finding.cause

    def headline(self, finding: Finding) -> str:
        return str(self.title)

    def evidence(self, finding: Finding) -> str:
        return finding.cause

    def explanation(self, snapshot: ProjectSnapshot) -> str:
        return _("Fires when a task is paused, for any reason. Recovers when the pause ends.")

    def current_state(self, snapshot: ProjectSnapshot) -> str:
        return _("Pauses now: %(count)d.") % {"count": len(snapshot.pauses)}


def _cause(pause: Pause) -> str:
    return pause.reason if pause.task is None else f"{pause.task}: {pause.reason}"


def _ending(key: str, snapshot: ProjectSnapshot) -> str:
    """Whose pause it was, and which are still in force."""
    kinds, tasks = get_args(PauseKind), (None, *snapshot.task_names)
    ended = (task for task in tasks for kind in kinds if pause_key(kind, task) == key)
    said = [_("Ended for: %(task)s.") % {"task": _name(task)} for task in islice(ended, 1)]
    if not (left := list(dict.fromkeys(_name(pause.task) for pause in snapshot.pauses))):
        return " ".join([*said, _("Nothing is paused now.")])
    said.append(_("Still paused: %(tasks)s.") % {"tasks": _(", ").join(left[:_MOST_NAMED])})
    if more := len(left[_MOST_NAMED:]):
        said.append(_("Further paused tasks: %(count)d.") % {"count": more})
    return " ".join(said)


def _name(task: str | None) -> str:
    return _("every task") if task is None else _("“%(name)s”") % {"name": task or UNSTATED}
