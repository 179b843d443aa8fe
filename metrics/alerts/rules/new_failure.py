"""Runs end in a way that was never seen before, or that someone had marked as resolved."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from operator import attrgetter

from django import forms
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, ngettext

from metrics.alerts.rules.rule import AlertRule, Finding
from metrics.alerts.snapshot import LiveRun, ProjectSnapshot
from metrics.triage.groups import GroupSummary
from runs.access.forms import KeepsOthersChanges
from runs.selectors.selection import RECENT_WINDOW
from runs.templatetags.formats import class_name

NEW_FOR = timedelta(days=7)
_LONGEST_WAIT = timedelta(hours=3)
_REGRESSED = "regressed"


class NewFailureForm(KeepsOthersChanges):
    min_runs = forms.IntegerField(
        label=gettext_lazy("Runs that a new failure must end"),
        initial=2,
        min_value=1,
        max_value=100,
        help_text=gettext_lazy("With 1, you hear of every failure that happens only once, too."),
    )


class NewFailure(AlertRule):
    name = "new_failure"
    title = gettext_lazy("A failure is new or regressed")
    Form = NewFailureForm
    is_stateful = False

    def find(self, snapshot: ProjectSnapshot) -> Iterator[Finding]:
        for group in snapshot.groups.values():
            if group.is_regressed and group.state_changed_at:
                yield from self._if_repeated(
                    group, snapshot, since=group.state_changed_at, needed=1
                )
            elif group.is_open and group.first_seen and _is_new(group.first_seen, snapshot):
                needed = self.settings["min_runs"]
                yield from self._if_repeated(group, snapshot, since=group.first_seen, needed=needed)

    def headline(self, finding: Finding) -> str:
        name = {"class": class_name(finding.error_class)}
        if finding.subject.startswith(_REGRESSED):
            return _("A resolved failure is back: %(class)s") % name
        return _("A new failure: %(class)s") % name

    def evidence(self, finding: Finding) -> str:
        return ngettext(
            "It has ended %(count)d run.", "It has ended %(count)d runs.", finding.count
        ) % {"count": finding.count}

    def explanation(self, snapshot: ProjectSnapshot) -> str:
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

    def current_state(self, snapshot: ProjectSnapshot) -> str:
        if not (count := len(list(self.find(snapshot)))):
            return _("None in the last day.")
        return ngettext(
            "%(count)d such failure in the last day.",
            "%(count)d such failures in the last day.",
            count,
        ) % {"count": count}

    def _if_repeated(
        self, group: GroupSummary, snapshot: ProjectSnapshot, *, since: datetime, needed: int
    ) -> Iterator[Finding]:
        # Under a reused id, a run can have started long before its latest attempt.
        moment = attrgetter("finished_at" if group.is_regressed else "started_at")
        runs = [r for r in snapshot.failures if r.failure_group == group.key and moment(r) >= since]
        if len(runs) >= needed and snapshot.is_recent(runs[0]):
            yield self.finding(
                runs,
                subject=f"{group.shown_state}:{group.key}",
                at=since,
                is_ready=_has_waited(runs[-needed], snapshot),
                filters={"failure_group": group.key},
            )


def _is_new(first_seen: datetime, snapshot: ProjectSnapshot) -> bool:
    return first_seen >= max(snapshot.since, snapshot.now - NEW_FOR)


def _has_waited(run: LiveRun, snapshot: ProjectSnapshot) -> bool:
    """An outage begins as a new failure too, so the other rules get time to recognise one."""
    later = sum(each.finished_at > run.finished_at for each in snapshot.runs[:RECENT_WINDOW])
    return later == RECENT_WINDOW or snapshot.now - run.arrived_at >= _LONGEST_WAIT
