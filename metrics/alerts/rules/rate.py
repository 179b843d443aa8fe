"""The success rate is below the project's target, by more than chance explains."""

from collections.abc import Iterator

from django import forms
from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from metrics.alerts.rules.rule import Finding, Rule
from metrics.alerts.snapshot import Look
from metrics.statistics import Rate
from metrics.templatetags.figures import rate_words
from runs.selectors.selection import RECENT_WINDOW
from runs.templatetags.formats import percent

_TIPPING_RUNS = 3


class RateForm(forms.Form):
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


class LowRate(Rule):
    name = "rate"
    title = gettext_lazy("The success rate is below target")
    Form = RateForm
    means_outage = True

    def find(self, look: Look) -> Iterator[Finding]:
        if look.is_calm or not self._is_low(rate := self._rate(look), look):
            return
        failed = [run for run in look.runs[: rate.of] if run.failure_class]
        if look.is_news(failed[0]):
            tipping = [run.failure_class for run in failed[:_TIPPING_RUNS]]
            filters = {"outcome": "failed"}
            yield self.finding(
                failed, of=rate.of, level=look.target, suspects=tipping, filters=filters
            )

    def is_over(self, finding: Finding, look: Look) -> bool:
        rate = self._rate(look)
        if rate.of < self.settings["min_runs"] or self._is_low(rate, look):
            return False
        return rate.count / rate.of >= self._recovery_level(look)

    def headline(self, finding: Finding) -> str:
        rate = percent(1 - finding.count / finding.of)
        return _("The success rate is down to %(rate)s") % {"rate": rate}

    def evidence(self, finding: Finding) -> str:
        words = _("%(count)d of the last %(of)d runs failed. The target is %(target)s.")
        return words % {"count": finding.count, "of": finding.of, "target": percent(finding.level)}

    def explanation(self, look: Look) -> str:
        return _(
            "Fires when the last %(window)d runs are below the target of %(target)s even at the "
            "top of their 95%% interval. Recovers at %(recovery)s."
        ) % {
            "window": self.settings["window"],
            "target": percent(look.target),
            "recovery": percent(self._recovery_level(look)),
        }

    def standing(self, look: Look) -> str:
        rate = self._rate(look)
        if rate.of < self.settings["min_runs"]:
            words = _("Waiting for live runs: %(count)d of %(needed)d so far.")
            return words % {"count": rate.of, "needed": self.settings["min_runs"]}
        return _("Now %(rate)s.") % {"rate": rate_words(rate)}

    def _rate(self, look: Look) -> Rate:
        return look.success_rate(self.settings["window"])

    def _is_low(self, rate: Rate, look: Look) -> bool:
        enough = rate.of >= self.settings["min_runs"]
        return enough and rate.interval is not None and rate.interval.high < look.target

    def _recovery_level(self, look: Look) -> float:
        level: float | None = self.settings["recovery_percent"]
        return level / 100 if level else look.target
