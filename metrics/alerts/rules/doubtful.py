"""Runs keep reporting success, and there is reason to doubt each of them."""

from collections.abc import Iterator
from itertools import takewhile

from django import forms
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from metrics.alerts.rules.rule import AlertRule, Finding
from metrics.alerts.snapshot import LiveRun, ProjectSnapshot
from runs.access.forms import KeepsOthersChanges


class DoubtfulForm(KeepsOthersChanges):
    min_runs = forms.IntegerField(
        label=gettext_lazy("Doubtful successes in a row"), initial=5, min_value=2, max_value=100
    )


class Doubtful(AlertRule):
    name = "doubtful"
    title = gettext_lazy("Successes are doubtful")
    recovery = gettext_lazy("Successes are no longer doubtful")
    Form = DoubtfulForm

    def find(self, snapshot: ProjectSnapshot) -> Iterator[Finding]:
        runs = _streak(snapshot)
        if len(runs) >= self.settings["min_runs"] and snapshot.is_recent(runs[0]):
            yield self.finding(runs, filters={"doubtful": "true"}, suspects=[], cause="")

    def is_over(self, finding: Finding, snapshot: ProjectSnapshot) -> bool:
        return not _streak(snapshot)

    def headline(self, finding: Finding) -> str:
        return _("Runs report success, but the work may not be done")

    def evidence(self, finding: Finding) -> str:
        words = _(
            "The last %(count)d successes had denied tools, an empty answer or unfinished work."
        )
        return words % {"count": finding.count}

    def explanation(self, snapshot: ProjectSnapshot) -> str:
        return _(
            "Fires after %(count)d doubtful successes in a row. Recovers at the next success that "
            "is not doubtful."
        ) % {"count": self.settings["min_runs"]}

    def current_state(self, snapshot: ProjectSnapshot) -> str:
        return _("In a row now: %(count)d.") % {"count": len(_streak(snapshot))}


def _streak(snapshot: ProjectSnapshot) -> list[LiveRun]:
    successes = (run for run in snapshot.runs if not run.failure_class)
    return list(takewhile(lambda run: run.is_doubtful, successes))
