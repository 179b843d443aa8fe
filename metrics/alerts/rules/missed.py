"""A task has not run when it was expected."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from django import forms
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, ngettext

from metrics.alerts.rules.rule import AlertRule, Finding
from metrics.alerts.snapshot import ProjectSnapshot
from metrics.models import Task
from runs.access.forms import KeepsOthersChanges
from runs.days import ONE_DAY, day_of, start_of
from runs.facts import digest
from runs.templatetags.formats import moment

# After the server was away, runners need a while to send what they kept.
_GRACE = timedelta(minutes=30)
# A task that stopped this long before anyone was listening is no news.
_HISTORY_AFTER = timedelta(days=7)
_SATURDAY = 5


class MissedForm(KeepsOthersChanges):
    hours = forms.IntegerField(
        label=gettext_lazy("Hours without a run"),
        required=False,
        min_value=1,
        max_value=24 * 45,
        help_text=gettext_lazy(
            "For a project without schedules: also fire when no task at all has run for this long."
        ),
    )
    skips_weekends = forms.BooleanField(
        label=gettext_lazy("Expect no runs on Saturdays and Sundays"), initial=False, required=False
    )


class Missed(AlertRule):
    """A finding's subject is a digest of its task, or blank for the project as a whole."""

    name = "missed"
    title = gettext_lazy("A task missed its run")
    recovery = gettext_lazy("Runs are coming again")
    Form = MissedForm
    is_urgent = True
    shares_alert = True
    page = "tasks"

    def find(self, snapshot: ProjectSnapshot) -> Iterator[Finding]:
        if snapshot.awake_since and snapshot.now < snapshot.awake_since + _GRACE:
            return
        earliest = snapshot.since - _HISTORY_AFTER
        for task in snapshot.tasks:
            if (
                task.expected_at
                and task.expected_at >= earliest
                and task.is_missed_at(snapshot.now)
            ):
                times = {"at": task.expected_at, "since": task.last_live_at or task.expected_at}
                yield Finding(rule=self.name, subject=_subject(task), cause=task.title, **times)
        since = max(snapshot.heard_at or snapshot.since, snapshot.since)
        if (hours := self.settings["hours"]) and snapshot.now >= self._deadline(since):
            yield Finding(rule=self.name, at=since, since=since, level=hours)

    def is_over(self, finding: Finding, snapshot: ProjectSnapshot) -> bool:
        if not finding.subject:
            return snapshot.heard_at is not None and snapshot.heard_at > finding.at
        task = _task(finding, snapshot)
        if not (task and task.last_live_at and task.last_live_at > finding.since):
            return False
        return not task.is_missed_at(snapshot.now)

    def is_withdrawn(self, finding: Finding, snapshot: ProjectSnapshot) -> bool:
        """The task was retired, or given another schedule."""
        if super().is_withdrawn(finding, snapshot):
            return True
        if not finding.subject:
            return not self.settings["hours"]
        task = _task(finding, snapshot)
        return not (task and task.is_missed_at(snapshot.now)) and not self.is_over(
            finding, snapshot
        )

    def reworded(self, finding: Finding, snapshot: ProjectSnapshot) -> Finding:
        task = _task(finding, snapshot)
        return finding.model_copy(update={"cause": task.title}) if task else finding

    def headline(self, finding: Finding) -> str:
        if finding.subject:
            return str(self.title)
        hours = int(finding.level)
        words = ngettext("No runs for %(count)d hour", "No runs for %(count)d hours", hours)
        return words % {"count": hours}

    def mention(self, finding: Finding) -> str:
        if not finding.cause:
            return self.headline(finding)
        words = _("%(task)s missed its run of %(time)s.")
        return words % {"task": finding.cause, "time": moment(finding.at)}

    def evidence(self, finding: Finding) -> str:
        words = _("Nothing has been reported since %(time)s. Check the schedule and the token.")
        advice = words % {"time": moment(finding.since)}
        return f"{self.mention(finding)} {advice}" if finding.subject else advice

    def recovery_evidence(self, finding: Finding) -> str:
        return _("%(task)s has run again.") % {"task": finding.cause} if finding.cause else ""

    def explanation(self, snapshot: ProjectSnapshot) -> str:
        words = _("Fires when a task is overdue by its schedule or its rhythm.")
        if not (hours := self.settings["hours"]):
            return words
        if self.settings["skips_weekends"]:
            more = ngettext(
                "Fires after %(count)d hour without a run, not counting weekends.",
                "Fires after %(count)d hours without a run, not counting weekends.",
                hours,
            )
        else:
            more = ngettext(
                "Fires after %(count)d hour without a run.",
                "Fires after %(count)d hours without a run.",
                hours,
            )
        return f"{words} {more % {'count': hours}}"

    def current_state(self, snapshot: ProjectSnapshot) -> str:
        missed = sum(task.is_missed_at(snapshot.now) for task in snapshot.tasks)
        return _("Missed tasks now: %(count)d.") % {"count": missed}

    def _deadline(self, at: datetime) -> datetime:
        left = timedelta(hours=self.settings["hours"])
        while True:
            midnight = start_of(day_of(at) + ONE_DAY)
            if not (self.settings["skips_weekends"] and day_of(at).weekday() >= _SATURDAY):
                if at + left <= midnight:
                    return at + left
                left -= midnight - at
            at = midnight


def _subject(task: Task) -> str:
    """It is stored, and so holds no reported text."""
    return str(digest(task.name))


def _task(finding: Finding, snapshot: ProjectSnapshot) -> Task | None:
    return snapshot.task_by_digest.get(int(finding.subject)) if finding.subject else None
