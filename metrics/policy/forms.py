from collections.abc import Mapping

from django import forms
from django.utils.translation import gettext_lazy as _

from nexuscore.core.retry.policy import RetryPolicy, parse_class_limits


class LimitsForm(forms.Form):
    class_limits = forms.CharField(
        label=_("Most retries by class"),
        required=False,
        help_text=_("Such as “invalid_output=0, timeout=1”. It only ever lowers a runner’s limit."),
    )
    base_delay = forms.FloatField(
        label=_("First wait, in seconds"),
        required=False,
        min_value=0,
        max_value=RetryPolicy.max_delay,
        help_text=_("For runners that set none. It only ever lengthens a wait."),
    )

    def clean_class_limits(self) -> dict[str, int]:
        text = "=".join(part.strip() for part in self.cleaned_data["class_limits"].split("="))
        try:
            return parse_class_limits(text.replace(",", " ").split())
        except ValueError as error:
            raise forms.ValidationError(str(error)) from None

    def clean_base_delay(self) -> float | None:
        return self.cleaned_data["base_delay"] or None


class PolicyForm(LimitsForm):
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

    def clean_pause_after(self) -> int | None:
        return self.cleaned_data["pause_after"] or None

    def clean_daily_budget_usd(self) -> float | None:
        return self.cleaned_data["daily_budget_usd"] or None


def limits_text(limits: Mapping[str, int]) -> str:
    return ", ".join(f"{name}={limit}" for name, limit in limits.items())
