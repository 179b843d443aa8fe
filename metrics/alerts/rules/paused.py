"""The policy keeps runs from starting."""

from collections.abc import Iterator

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from metrics.alerts.rules.rule import AlertRule, Finding
from metrics.alerts.snapshot import ProjectSnapshot
from metrics.policy.selectors import Pause
from runs.facts import digest


class Paused(AlertRule):
    name = "paused"
    title = gettext_lazy("Runs are paused")
    recovery = gettext_lazy("Runs are no longer paused")
    is_urgent = True

    def find(self, snapshot: ProjectSnapshot) -> Iterator[Finding]:
        for pause in snapshot.pauses:
            cause = pause.reason if pause.task is None else f"{pause.task}: {pause.reason}"
            times = {"at": pause.since, "since": pause.since}
            yield Finding(rule=self.name, subject=_subject(pause), cause=cause, **times)

    def is_over(self, finding: Finding, snapshot: ProjectSnapshot) -> bool:
        return finding.subject not in map(_subject, snapshot.pauses)

    def reworded(self, finding: Finding, snapshot: ProjectSnapshot) -> Finding:
        return next((each for each in self.find(snapshot) if each.key == finding.key), finding)

    def headline(self, finding: Finding) -> str:
        return str(self.title)

    def evidence(self, finding: Finding) -> str:
        return finding.cause

    def explanation(self, snapshot: ProjectSnapshot) -> str:
        return _("Fires when a task is paused, for any reason. Recovers when the pause ends.")

    def current_state(self, snapshot: ProjectSnapshot) -> str:
        return _("Pauses now: %(count)d.") % {"count": len(snapshot.pauses)}


def _subject(pause: Pause) -> str:
    """It is stored, and so holds no reported text."""
    return str(digest(pause.kind, repr(pause.task)))
