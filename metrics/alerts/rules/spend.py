"""The day has cost most of its budget, or far more than a day usually does."""

from collections.abc import Iterator

from django import forms
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from metrics.alerts.rules.rule import AlertRule, Finding
from metrics.alerts.snapshot import ProjectSnapshot
from runs.access.forms import KeepsOthersChanges
from runs.days import day_of, start_of
from runs.templatetags.formats import at_least, cost

# Three times a few cents is no news.
_LEAST_UNUSUAL_NANO_USD = 5 * 10**9


class SpendForm(KeepsOthersChanges):
    budget_percent = forms.IntegerField(
        label=gettext_lazy("Share of the daily budget, in percent"),
        initial=80,
        min_value=1,
        max_value=100,
    )
    times_usual = forms.IntegerField(
        label=gettext_lazy("Times the cost of a usual day"), initial=3, min_value=2, max_value=100
    )


class HighSpend(AlertRule):
    name = "spend"
    title = gettext_lazy("Spending is high")
    recovery = gettext_lazy("Spending is no longer high")
    Form = SpendForm
    is_urgent = True

    def find(self, snapshot: ProjectSnapshot) -> Iterator[Finding]:
        spent, budget, usual, is_partial = snapshot.spending
        day = start_of(day_of(snapshot.now))
        found = Finding(rule=self.name, at=day, since=day, of=spent, is_partial=is_partial)
        if budget and spent * 100 >= budget * self.settings["budget_percent"]:
            yield found.model_copy(update={"subject": "budget", "level": budget})
        elif usual and spent >= max(usual * self.settings["times_usual"], _LEAST_UNUSUAL_NANO_USD):
            yield found.model_copy(update={"subject": "usual", "level": usual})

    def is_over(self, finding: Finding, snapshot: ProjectSnapshot) -> bool:
        return not any(self.find(snapshot))

    def headline(self, finding: Finding) -> str:
        return str(self.title)

    def evidence(self, finding: Finding) -> str:
        if finding.subject == "budget":
            words = _("Today’s runs have cost %(spent)s, and the daily budget is %(budget)s.")
        else:
            words = _("Today’s runs have cost %(spent)s. A usual day costs %(usual)s.")
        spent, level = cost(at_least(finding.of, finding.is_partial)), cost(finding.level)
        return words % {"spent": spent, "budget": level, "usual": level}

    def explanation(self, snapshot: ProjectSnapshot) -> str:
        return (
            _(
                "Fires at %(budget_percent)d%% of the daily budget, or from $5 at %(times_usual)d "
                "times the median day of the last two weeks. Recovers the next day."
            )
            % self.settings
        )

    def current_state(self, snapshot: ProjectSnapshot) -> str:
        spent = at_least(snapshot.spending.today, snapshot.spending.is_partial)
        return _("Spent today: %(spent)s.") % {"spent": cost(spent)}
