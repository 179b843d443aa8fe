"""Are we getting more reliable?"""

from datetime import date
from functools import cached_property
from typing import NamedTuple

from django.utils.translation import gettext as _

from metrics.charts import Chart
from metrics.dashboards.figures import Figures, Mean, change
from metrics.dashboards.insights import Insight, insights
from metrics.dashboards.overview import last_seven_days
from metrics.dashboards.recent import Window, latest_window, rolling_chart
from metrics.dashboards.trends import Trends, retry_band_names, retry_bands
from metrics.dashboards.wording import Link, Sentence
from metrics.periods import periods
from metrics.rollups.query import sum_tallies, tally_by_day
from metrics.summary import error_classes
from runs.days import start_of
from runs.selectors.selection import Selection
from runs.templatetags.formats import day, number, percent


class CountBar(NamedTuple):
    name: str
    link: Link
    length: str  # Against the longest bar, as CSS.


class Reliability:
    """All that the project page shows. Each part is worked out when it is first asked for."""

    def __init__(self, selection: Selection) -> None:
        self.selection = selection
        self.by_day = tally_by_day(selection)
        self.whole = Figures(selection, sum_tallies(self.by_day.values()))
        self.periods = periods(selection, self.by_day)
        self.trends = Trends(self.whole, self.periods)

    @cached_property
    def window(self) -> Window:
        return latest_window(self.selection)

    @property
    def misses_target(self) -> bool:
        return self.window.success.misses(self.selection.project.target_rate)

    def week(self) -> Figures:
        return Figures.of(last_seven_days(self.selection))

    def rolling(self) -> Chart:
        return rolling_chart(self.selection)

    def insights(self) -> list[Insight]:
        return insights(self.whole, self.periods)

    def answer(self) -> Sentence:
        """The later half of the days that have runs, against the earlier half."""
        days = [day for day, tally in self.by_day.items() if tally["outcome=counted"]]
        if not days:
            return Sentence(_("No run in this range has succeeded or failed."))
        if len(days) == 1:
            words = _("%(rate)s of runs succeeded, all on one day, so there is no trend yet.")
            return Sentence(words, rate=self.whole.success.link)
        middle = days[len(days) // 2]
        before, after = self._either_side_of(middle)
        found = change(after.success.rate, before.success.rate)
        words = {
            "good": _(
                "Getting more reliable: "
                "%(after)s of runs succeeded since %(day)s, up from %(before)s."
            ),
            "bad": _(
                "Getting less reliable: "
                "%(after)s of runs succeeded since %(day)s, down from %(before)s."
            ),
            "": _(
                "No clear change: %(after)s of runs succeeded since %(day)s, and %(before)s before."
            ),
        }[found.tone if found else ""]
        return Sentence(
            words, after=after.success.link, before=before.success.link, day=day(middle)
        )

    def detail(self) -> Sentence | None:
        success, target = self.window.success, self.selection.project.target_rate
        if not success.rate.interval:
            return None
        if not self.misses_target:
            words = _("The latest runs meet the target of %(target)s.")
        elif success.rate.interval.high < target:
            words = _("The latest runs are clearly below the target of %(target)s.")
        else:
            words = _(
                "The latest runs are below the target of %(target)s, though that may be chance."
            )
        return Sentence(words, target=percent(target))

    def all_errors(self) -> list[CountBar]:
        counts = {name: each["errors"] for name, each in error_classes(self.whole.tally).items()}
        ranked = sorted(filter(counts.get, counts), key=lambda name: -counts[name])
        most = max(counts.values(), default=0)
        return [
            CountBar(name, self.whole.errors(name), _length(counts[name], most)) for name in ranked
        ]

    def endings(self) -> list[CountBar]:
        endings = [(name, share.rate.count, share.count_url) for name, share in self.whole.endings]
        return _bars(endings)

    def retry_counts(self) -> list[CountBar]:
        names, bands = retry_band_names(), retry_bands(self.whole).items()
        return _bars([(names[b], runs, self.whole.url(f"retries={b}")) for b, runs in bands])

    def retried(self) -> Link:
        return self.whole.count("retries=1-")

    def retried_runs(self) -> int:
        return self.whole.tally["retries=1-"]

    def tokens(self) -> tuple[Mean, Mean]:
        return self.whole.mean("input_tokens"), self.whole.mean("output_tokens")

    def _either_side_of(self, middle: date) -> tuple[Figures, Figures]:
        selection, days = self.selection, self.by_day.items()
        before = selection.between(selection.since, start_of(middle))
        after = selection.between(start_of(middle), selection.until)
        return (
            Figures(before, sum_tallies(tally for day, tally in days if day < middle)),
            Figures(after, sum_tallies(tally for day, tally in days if day >= middle)),
        )


def _bars(counts: list[tuple[str, int, str]]) -> list[CountBar]:
    most = max((count for _name, count, _url in counts), default=0)
    return [
        CountBar(name, Link(number(count), url), _length(count, most))
        for name, count, url in counts
    ]


def _length(count: int, most: int) -> str:
    return f"{count / (most or 1):.1%}"
