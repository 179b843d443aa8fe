"""Are we getting more reliable?"""

from functools import cached_property
from typing import NamedTuple

from django.utils import timezone

from metrics.charts import Chart
from metrics.dashboards.breakdown import Breakdown
from metrics.dashboards.figures import Figures, Mean
from metrics.dashboards.headline import Headline
from metrics.dashboards.insights import Insight, insights
from metrics.dashboards.overview import last_seven_days
from metrics.dashboards.recent import Window, latest_window, rolling_chart
from metrics.dashboards.trends import Trends, retry_band_names, retry_bands
from metrics.dashboards.wording import Link
from metrics.models import Task
from metrics.periods import periods
from metrics.policy.selectors import Policies
from metrics.rollups.query import sum_tallies, tally_by_day
from metrics.summary import error_classes
from metrics.tasks.listing import TaskTrends
from metrics.tasks.results import Results
from metrics.tasks.selectors import missed_tasks
from runs.facts import dimension_value
from runs.selectors.selection import Selection
from runs.templatetags.formats import number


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
        self.results = Results.of(selection)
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
        return rolling_chart(self.selection, self.whole.tally["outcome=counted"])

    def insights(self) -> list[Insight]:
        return insights(self.whole, self.periods, self.results)

    @cached_property
    def headline(self) -> Headline:
        return Headline(self.whole, self.by_day, self.window, self.results)

    def missed(self) -> list[Task]:
        tasks, name = missed_tasks(self.selection.project), self.selection.where.get("task")
        return [task for task in tasks if name is None or task.name == dimension_value(name)]

    def policies(self) -> Policies:
        return Policies(self.selection.project, timezone.now())

    @cached_property
    def breakdown(self) -> Breakdown:
        """A trend sets the last quarter of the range against the time before it."""
        turn = self.periods[len(self.periods) * 3 // 4].first_day
        trends = TaskTrends(self.results.between(turn, None), self.results.between(None, turn))
        return Breakdown(self.whole, self.results, trends)

    def all_errors(self) -> list[CountBar]:
        counts = {name: each["errors"] for name, each in error_classes(self.whole.tally).items()}
        ranked = sorted(filter(counts.get, counts), key=lambda name: -counts[name])
        most = max(counts.values(), default=0)
        return [
            CountBar(name, self.whole.errors(name), _length(counts[name], most)) for name in ranked
        ]

    def retry_counts(self) -> list[CountBar]:
        names, bands = retry_band_names(), retry_bands(self.whole).items()
        return _bars([(names[b], runs, self.whole.url(f"retries={b}")) for b, runs in bands])

    def retried(self) -> Link:
        return self.whole.count("retries=1-")

    def retried_runs(self) -> int:
        return self.whole.tally["retries=1-"]

    def tokens(self) -> tuple[Mean, Mean]:
        return self.whole.mean("input_tokens"), self.whole.mean("output_tokens")


def _bars(counts: list[tuple[str, int, str]]) -> list[CountBar]:
    most = max((count for _name, count, _url in counts), default=0)
    return [
        CountBar(name, Link(number(count), url), _length(count, most))
        for name, count, url in counts
    ]


def _length(count: int, most: int) -> str:
    return f"{count / (most or 1):.1%}"
