"""Runs end in a way that was never seen before, or that someone had marked as resolved."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from django import forms
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, ngettext

from metrics.alerts.rules.rule import Finding, Rule
from metrics.alerts.snapshot import LiveRun, Look
from metrics.triage.groups import GroupSummary
from runs.selectors.selection import RECENT_WINDOW

NEW_FOR = timedelta(days=7)
_LONGEST_WAIT = timedelta(hours=3)
_REGRESSED = "regressed"


class NewFailureForm(forms.Form):
    min_runs = forms.IntegerField(
        label=gettext_lazy("Runs that a new failure must end"),
        initial=2,
        min_value=1,
        max_value=100,
        help_text=gettext_lazy("With 1, you hear of every failure that happens only once, too."),
    )


class NewFailure(Rule):
    name = "new_failure"
    title = gettext_lazy("A failure is new or regressed")
    Form = NewFailureForm
    is_lasting = False

    def find(self, look: Look) -> Iterator[Finding]:
        for group in look.groups.values():
            if group.is_regressed and group.state_changed_at:
                yield from self._if_repeated(group, look, since=group.state_changed_at, needed=1)
            elif group.is_open and group.first_seen and _is_new(group.first_seen, look):
                needed = self.settings["min_runs"]
                yield from self._if_repeated(group, look, since=group.first_seen, needed=needed)

    def headline(self, finding: Finding) -> str:
        if finding.subject.startswith(_REGRESSED):
            return _("A resolved %(class)s failure is back") % {"class": finding.error_class}
        return _("A new %(class)s failure") % {"class": finding.error_class}

    def evidence(self, finding: Finding) -> str:
        return ngettext(
            "It has ended %(count)d run.", "It has ended %(count)d runs.", finding.count
        ) % {"count": finding.count}

    def explanation(self, look: Look) -> str:
        count = self.settings["min_runs"]
        return ngettext(
            "Tells you once when a failure never seen before has ended %(count)d run, or a "
            "resolved one is back. In case an outage is beginning, it first waits for %(window)d "
            "more runs or three hours.",
            "Tells you once when a failure never seen before has ended %(count)d runs, or a "
            "resolved one is back. In case an outage is beginning, it first waits for %(window)d "
            "more runs or three hours.",
            count,
        ) % {"count": count, "window": RECENT_WINDOW}

    def standing(self, look: Look) -> str:
        if not (count := len(list(self.find(look)))):
            return _("None in the last day.")
        return ngettext(
            "%(count)d such failure in the last day.",
            "%(count)d such failures in the last day.",
            count,
        ) % {"count": count}

    def _if_repeated(
        self, group: GroupSummary, look: Look, *, since: datetime, needed: int
    ) -> Iterator[Finding]:
        runs = [r for r in look.failures if r.failure_group == group.key and r.started_at >= since]
        if len(runs) >= needed and look.is_news(runs[0]):
            yield self.finding(
                runs,
                subject=f"{group.standing}:{group.key}",
                at=since,
                is_ripe=_has_waited(runs[-needed], look),
                filters={"failure_group": group.key},
            )


def _is_new(first_seen: datetime, look: Look) -> bool:
    return first_seen >= max(look.since, look.now - NEW_FOR)


def _has_waited(run: LiveRun, look: Look) -> bool:
    """An outage begins as a new failure too, so the other rules get time to recognise one."""
    later = sum(each.finished_at > run.finished_at for each in look.runs[:RECENT_WINDOW])
    return later == RECENT_WINDOW or look.now - run.arrived_at >= _LONGEST_WAIT
