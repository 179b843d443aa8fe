"""The retries that agents make by themselves, and what resuming and further rounds achieve."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from metrics.charts import Chart, class_colour
from metrics.dashboards.figures import Figures, Share
from metrics.dashboards.trends import Trends
from metrics.periods import periods
from metrics.rollups.query import Cell, sum_by_day, sum_tallies
from metrics.rollups.tallies import under
from metrics.statistics import Rate
from runs.selectors.urls import runs_url
from runs.templatetags.formats import class_name, duration, number


class RetryRow(NamedTuple):
    name: str
    url: str
    retries: int
    recovered: Share
    wait_ms: int | None
    failing: Rate | None  # Of a model's calls.


class AgentRetries:
    def __init__(self, figures: Figures, activity: Iterable[Cell]) -> None:
        self.figures, self.selection = figures, figures.selection
        self.total = figures.tally["internal_retries"]
        self._by_day = sum_by_day(activity)
        self._counts = sum_tallies(self._by_day.values())

    def answer(self) -> str:
        runs = self.figures.tally["internal_retry=any"]
        retries = ngettext("%(count)s retry", "%(count)s retries", self.total)
        words = ngettext(
            "Agents made %(retries)s of their own, in %(count)s run.",
            "Agents made %(retries)s of their own, in %(count)s runs.",
            runs,
        )
        return words % {"retries": retries % {"count": number(self.total)}, "count": number(runs)}

    @property
    def note(self) -> str:
        """What the tables below leave out, or how long the waits were."""
        if unlisted := self.total - sum(row.retries for row in self.by_class):
            words = _("%(count)s of them came without steps, and are not in the tables.")
            return words % {"count": number(max(unlisted, 0))}
        if wait_ms := sum(row.wait_ms or 0 for row in self.by_class):
            return _("They waited %(time)s, where they said how long.") % {
                "time": duration(wait_ms)
            }
        return ""

    @cached_property
    def by_class(self) -> list[RetryRow]:
        return list(self._rows("internal", "internal_retry"))

    def by_model(self) -> list[RetryRow]:
        return list(self._rows("model", "retried_model"))

    def chart(self) -> Chart:
        whole = Figures(self.selection, self._counts)
        trends = Trends(whole, periods(self.selection, self._by_day))
        series = [
            trends.runs(class_name(row.name), class_colour(row.name), f"internal_retry={row.name}")
            for row in self.by_class
        ]
        note = _("A rise here can show trouble at the provider while runs still pass.")
        return Chart("internal", _("Runs in which the agent retried"), series, note=note)

    def resumed_and_restarted(self, all_retries: Rate) -> tuple[Share, Share] | None:
        succeeded = self._counts["resumed:succeeded"]
        if not (resumed := Rate(succeeded, succeeded + self._counts["resumed:failed"])):
            return None
        rest = Rate(max(all_retries.count - succeeded, 0), max(all_retries.of - resumed.of, 0))
        restarted_url = runs_url(self.selection, retries="1-", resumed="false")
        resumed_url = runs_url(self.selection, resumed="true")
        return Share(resumed, "", resumed_url), Share(rest, "", restarted_url)

    def rounds(self) -> list[tuple[str, Share]]:
        passed = under(self._counts, "rounds_passed")
        return [
            (n, Share(Rate(passed[n], made), "", runs_url(self.selection, check_round=n)))
            for n, made in sorted(under(self._counts, "rounds").items())
        ]

    def _rows(self, kind: str, filter_name: str) -> Iterator[RetryRow]:
        counts = under(self._counts, kind)
        for name, retries in under(counts, "retries").most_common():
            url = runs_url(self.selection.narrowed({filter_name: name}))
            recovered = Share(Rate(counts[f"recovered:{name}"], retries), "", url)
            wait_ms = counts[f"ms:{name}"] if counts[f"timed:{name}"] else None
            failing = Rate(counts[f"failed:{name}"], counts[f"calls:{name}"])
            yield RetryRow(name, url, retries, recovered, wait_ms, failing or None)
