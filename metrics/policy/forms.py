from collections.abc import Callable, Mapping
from typing import TypeVar

from django import forms
from django.utils.translation import gettext_lazy as _

from nexuscore.core.retry.policy import RetryPolicy, parse_class_delays, parse_class_limits
from runs.access.forms import KeepsOthersChanges

Parsed = TypeVar("Parsed")


class LimitsForm(forms.Form):
    class_limits = forms.CharField(
        label=_("Most retries by class"),
        required=False,
        help_text=_("Such as “invalid_output=0, timeout=1”. It only ever lowers a runner’s limit."),
    )
    class_delays = forms.CharField(
        label=_("First wait by class, in seconds"),
        required=False,
        help_text=_("Such as “rate_limit=16”. It only ever lengthens a wait."),
    )

    def clean_class_limits(self) -> dict[str, int]:
        return self._by_class("class_limits", parse_class_limits)

    def clean_class_delays(self) -> dict[str, float]:
        return self._by_class("class_delays", parse_class_delays)

    def _by_class(self, name: str, parse: Callable[[list[str]], Parsed]) -> Parsed:
        text = "=".join(part.strip() for part in self.cleaned_data[name].split("="))
        try:
            return parse(text.replace(",", " ").split())
        except ValueError as error:
            raise forms.ValidationError(str(error)) from None


class PolicyForm(KeepsOthersChanges, LimitsForm):
    base_delay = forms.FloatField(
        label=_("First wait, in seconds"),
        required=False,
        min_value=0,
        max_value=RetryPolicy.max_delay,
        help_text=_("For runners that set none. It only ever lengthens a wait."),
    )
    pause_after = forms.IntegerField(
        label=_("Pause a task after this many runs fail in the same way"),
        required=False,
        min_value=0,
        max_value=1000,
        help_text=_(
            "One trial run is let through after a wait that grows. A success ends the pause."
        ),
    )
    daily_budget_usd = forms.FloatField(
        label=_("Daily budget, in dollars"),
        required=False,
        min_value=0,
        max_value=10**6,
        help_text=_(
            "Once it is spent, new runs are paused until midnight. Runs under way go on, and can "
            "overshoot it. A run with no known cost adds nothing."
        ),
    )

    def clean_base_delay(self) -> float | None:
        return self.cleaned_data["base_delay"] or None

    def clean_pause_after(self) -> int | None:
        return self.cleaned_data["pause_after"] or None

    def clean_daily_budget_usd(self) -> float | None:
        return self.cleaned_data["daily_budget_usd"] or None


def limits_text(limits: Mapping[str, float]) -> str:
    return ", ".join(f"{name}={limit:g}" for name, limit in limits.items())
