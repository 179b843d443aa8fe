"""What do the runs cost, and how long do they take?"""

from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from metrics.dashboards.breakdown import Durations, durations_of
from metrics.dashboards.figures import Figures, Mean
from metrics.dashboards.trends import Trends
from metrics.dashboards.wording import Link, Sentence
from metrics.periods import periods
from metrics.rollups.query import sum_tallies, tally_by_day
from runs.selectors.selection import Selection
from runs.templatetags.formats import cost, number


class Costs:
    def __init__(self, selection: Selection) -> None:
        by_day = tally_by_day(selection)
        self.whole = Figures(selection, sum_tallies(by_day.values()))
        self.trends = Trends(self.whole, periods(selection, by_day))

    def answer(self) -> Sentence:
        whole = self.whole
        if not whole.tally:
            return Sentence(_("There are no runs in this range."))
        if whole.spent is None:
            return Sentence(_("No run states its cost."))
        spent = Link(cost(whole.spent), whole.runs_url)
        return Sentence(_("Runs cost %(cost)s in all."), cost=spent)

    def detail(self) -> list[Sentence]:
        return cost_caveats(self.whole) if self.whole.spent is not None else []

    def durations(self) -> Durations:
        return durations_of(self.whole.selection)

    def tokens(self) -> tuple[Mean, Mean]:
        return self.whole.mean("input_tokens"), self.whole.mean("output_tokens")


def cost_caveats(whole: Figures) -> list[Sentence]:
    caveats = []
    if unknown := whole.tally["runs"] - whole.priced_runs:
        words = ngettext(
            "The cost of %(count)s run is unknown, and left out.",
            "The cost of %(count)s runs is unknown, and left out.",
            unknown,
        )
        caveats.append(Sentence(words, count=number(unknown)))
    if whole.tally["cost_estimated"]:
        caveats.append(Sentence(_("Some costs are estimated from tokens.")))
    return caveats
