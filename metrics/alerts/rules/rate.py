"""The success rate is below the project's target, by more than chance explains."""

from collections.abc import Iterator
from math import comb

from django import forms
from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from metrics.alerts.rules.rule import AlertRule, Finding
from metrics.alerts.snapshot import ProjectSnapshot
from metrics.statistics import Rate
from metrics.templatetags.figures import rate_words
from runs.access.forms import KeepsOthersChanges
from runs.selectors.selection import RECENT_WINDOW
from runs.templatetags.formats import percent

_TIPPING_RUNS = 3
# The rule is asked after every run, so a busier project needs stronger evidence. At 100 runs a day,
# chance must explain the failures less than once in 4,000 times.
_CHANCE_A_DAY = 0.025
_LEAST_CHANCE = 1.5e-5


class RateForm(KeepsOthersChanges):
    window = forms.IntegerField(
        label=gettext_lazy("Runs to look at"),
        initial=RECENT_WINDOW,
        min_value=5,
        max_value=300,
        help_text=gettext_lazy("More runs give fewer false alarms, and notice an outage later."),
    )
    min_runs = forms.IntegerField(
        label=gettext_lazy("Minimum sample"),
        initial=10,
        min_value=1,
        help_text=gettext_lazy("With fewer runs than this, the rule says nothing."),
    )
    recovery_percent = forms.FloatField(
        label=gettext_lazy("Recovery level (%)"),
        required=False,
        min_value=1,
        max_value=100,
        help_text=gettext_lazy("Leave it empty to recover at the project's target."),
    )

    def clean_min_runs(self) -> int:
        min_runs: int = self.cleaned_data["min_runs"]
        if min_runs > self.cleaned_data.get("window", min_runs):
            raise ValidationError(_("This cannot be more than the runs to look at."))
        return min_runs


class LowRate(AlertRule):
    name = "rate"
    title = gettext_lazy("The success rate is below target")
    recovery = gettext_lazy("The success rate has recovered")
    Form = RateForm
    means_outage = True

    def find(self, snapshot: ProjectSnapshot) -> Iterator[Finding]:
        if snapshot.latest_succeeded or not self._is_low(rate := self._rate(snapshot), snapshot):
            return
        if snapshot.mix_explains(rate.of, lambda run: bool(run.failure_class)):
            return
        failed = [run for run in snapshot.runs[: rate.of] if run.failure_class]
        if snapshot.is_recent(failed[0]):
            tipping = [run.failure_class for run in failed[:_TIPPING_RUNS]]
            filters = {"outcome": "failed"}
            yield self.finding(
                failed, of=rate.of, level=snapshot.target, suspects=tipping, filters=filters
            )

    def is_over(self, finding: Finding, snapshot: ProjectSnapshot) -> bool:
        rate = self._rate(snapshot)
        enough = rate.of >= self.settings["min_runs"]
        return enough and rate.count / rate.of >= self._recovery_level(snapshot)

    def headline(self, finding: Finding) -> str:
        rate = percent(1 - finding.count / finding.of)
        return _("The success rate is down to %(rate)s") % {"rate": rate}

    def evidence(self, finding: Finding) -> str:
        words = _("%(count)d of the last %(of)d runs failed. The target is %(target)s.")
        return words % {"count": finding.count, "of": finding.of, "target": percent(finding.level)}

    def explanation(self, snapshot: ProjectSnapshot) -> str:
        return _(
            "Fires when the last %(window)d runs are below the target of %(target)s even at the "
            "top of their 95%% interval, and bad luck would bring such failures less than once a "
            "month. Recovers at %(recovery)s."
        ) % {
            "window": self.settings["window"],
            "target": percent(snapshot.target),
            "recovery": percent(self._recovery_level(snapshot)),
        }

    def current_state(self, snapshot: ProjectSnapshot) -> str:
        rate = self._rate(snapshot)
        if rate.of < self.settings["min_runs"]:
            words = _("Waiting for live runs: %(count)d of %(needed)d so far.")
            return words % {"count": rate.of, "needed": self.settings["min_runs"]}
        return _("Now %(rate)s.") % {"rate": rate_words(rate)}

    def _rate(self, snapshot: ProjectSnapshot) -> Rate:
        return snapshot.success_rate(self.settings["window"])

    def _is_low(self, rate: Rate, snapshot: ProjectSnapshot) -> bool:
        if rate.of < self.settings["min_runs"] or not rate.interval:
            return False
        # At the recovery level it must not fire, or it would fire and recover in turns.
        is_below = rate.count / rate.of < self._recovery_level(snapshot)
        if not (is_below and rate.interval.high < snapshot.target):
            return False
        allowed = max(_CHANCE_A_DAY / snapshot.runs_a_day, _LEAST_CHANCE)
        return any(chance < allowed for chance in _chances(snapshot))

    def _recovery_level(self, snapshot: ProjectSnapshot) -> float:
        level: float | None = self.settings["recovery_percent"]
        return level / 100 if level else snapshot.target


def _chances(snapshot: ProjectSnapshot) -> Iterator[float]:
    """How likely a project at its target is to fail as often, since each of its last failures."""
    places = (place for place, run in enumerate(snapshot.runs, 1) if run.failure_class)
    fails = 1 - snapshot.target
    for failed, runs in enumerate(places, 1):
        yield sum(
            comb(runs, n) * fails**n * snapshot.target ** (runs - n)
            for n in range(failed, runs + 1)
        )
