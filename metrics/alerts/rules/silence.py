"""No run has come for longer than the project expects."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from django import forms
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, ngettext

from metrics.alerts.rules.rule import AlertRule, Finding
from metrics.alerts.snapshot import ProjectSnapshot
from runs.days import ONE_DAY, day_of, start_of
from runs.templatetags.formats import moment

# After the server was away, runners need a while to send what they kept.
_GRACE = timedelta(minutes=30)
_SATURDAY = 5


class SilenceForm(forms.Form):
    hours = forms.IntegerField(
        label=gettext_lazy("Hours without a run"),
        initial=26,
        min_value=1,
        max_value=24 * 45,
        help_text=gettext_lazy("Allow for a late start: 26 suits a nightly job."),
    )
    skips_weekends = forms.BooleanField(
        label=gettext_lazy("Expect no runs on Saturdays and Sundays"), initial=False, required=False
    )


class Silence(AlertRule):
    name = "silence"
    title = gettext_lazy("No runs have come")
    recovery = gettext_lazy("Runs are coming again")
    Form = SilenceForm
    # Only a person knows whether runs should come.
    is_on_by_default = False
    is_urgent = True

    def find(self, snapshot: ProjectSnapshot) -> Iterator[Finding]:
        since = max(snapshot.heard_at or snapshot.since, snapshot.since)
        if snapshot.now >= max(self._deadline(since), snapshot.awake_since + _GRACE):
            yield Finding(rule=self.name, at=since, since=since, level=self.settings["hours"])

    def is_over(self, finding: Finding, snapshot: ProjectSnapshot) -> bool:
        return snapshot.heard_at is not None and snapshot.heard_at > finding.at

    def headline(self, finding: Finding) -> str:
        hours = int(finding.level)
        words = ngettext("No runs for %(count)d hour", "No runs for %(count)d hours", hours)
        return words % {"count": hours}

    def evidence(self, finding: Finding) -> str:
        words = _("Nothing has been reported since %(time)s. Check the schedule and the token.")
        return words % {"time": moment(finding.since)}

    def explanation(self, snapshot: ProjectSnapshot) -> str:
        hours = self.settings["hours"]
        if self.settings["skips_weekends"]:
            return ngettext(
                "Fires after %(count)d hour without a run, not counting weekends.",
                "Fires after %(count)d hours without a run, not counting weekends.",
                hours,
            ) % {"count": hours}
        return ngettext(
            "Fires after %(count)d hour without a run.",
            "Fires after %(count)d hours without a run.",
            hours,
        ) % {"count": hours}

    def current_state(self, snapshot: ProjectSnapshot) -> str:
        if snapshot.heard_at is None:
            return _("No live run has come yet.")
        return _("The last report came on %(time)s.") % {"time": moment(snapshot.heard_at)}

    def _deadline(self, at: datetime) -> datetime:
        left = timedelta(hours=self.settings["hours"])
        while True:
            midnight = start_of(day_of(at) + ONE_DAY)
            if not (self.settings["skips_weekends"] and day_of(at).weekday() >= _SATURDAY):
                if at + left <= midnight:
                    return at + left
                left -= midnight - at
            at = midnight
