"""Are we getting more reliable?"""

from functools import cached_property
from typing import NamedTuple

from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from metrics.charts import Chart, class_colour
from metrics.dashboards.breakdown import FamilyRow, families_of
from metrics.dashboards.figures import Figures
from metrics.dashboards.funnel import Funnel
from metrics.dashboards.headline import Headline
from metrics.dashboards.insights import Insight, insights
from metrics.dashboards.recent import Window, latest_window
from metrics.dashboards.rolling import rolling_chart
from metrics.dashboards.trends import Trends, retry_band_names, retry_bands
from metrics.dashboards.wording import Link
from metrics.models import Task
from metrics.periods import periods
from metrics.policy.selectors import Policies
from metrics.rollups.query import daily_parts, sum_by_day, sum_tallies
from metrics.summary import error_classes
from metrics.tasks.results import Results
from metrics.tasks.selectors import missed_tasks
from runs.facts import dimension_value
from runs.selectors.selection import Selection
from runs.templatetags.formats import class_name, number


class CountBar(NamedTuple):
    name: str
    colour: str
    link: Link
    share: float  # Of the longest bar.


class Reliability:
    """All that the project page shows. Each part is worked out when it is first asked for."""

    def __init__(self, selection: Selection) -> None:
        self.selection = selection
        figures, tasks = daily_parts(selection, ["figures", "tasks"])
        self.by_day = sum_by_day(figures)
        self.whole = Figures(selection, sum_tallies(self.by_day.values()))
        self.results = Results.of_cells(tasks)
        self.periods = periods(selection, self.by_day)
        self.trends = Trends(self.whole, self.periods)

    @cached_property
    def window(self) -> Window:
        return latest_window(self.selection)

    @property
    def misses_target(self) -> bool:
        return self.window.success.misses(self.selection.project.target_rate)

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

    def families(self) -> list[FamilyRow]:
        return families_of(self.whole)

    def funnel(self) -> Funnel:
        return Funnel(self.whole)

    def all_errors(self) -> list[CountBar]:
        counts = {name: each["errors"] for name, each in error_classes(self.whole.tally).items()}
        ranked = sorted(filter(counts.get, counts), key=lambda name: -counts[name])
        most = max(counts.values(), default=0)
        return [
            CountBar(
                class_name(name), class_colour(name), self.whole.errors(name), counts[name] / most
            )
            for name in ranked
        ]

    def retries(self) -> Link | None:
        if not (count := self.whole.tally["retry_count"]):
            return None
        retries = ngettext("%(count)s retry", "%(count)s retries", count) % {"count": number(count)}
        words = _("%(retries)s in %(runs)s") % {
            "retries": retries,
            "runs": _runs(self.whole.tally["retries=1-"]),
        }
        return Link(words, self.whole.url("retries=1-"))

    def retry_counts(self) -> list[CountBar]:
        names, bands = retry_band_names(), retry_bands(self.whole)
        return [
            CountBar(
                names[band],
                "uncounted" if band == "0" else f"retries-{band[0]}",
                Link(_runs(runs), self.whole.url(f"retries={band}")),
                runs / (max(bands.values()) or 1),
            )
            for band, runs in bands.items()
        ]


def _runs(count: int) -> str:
    return ngettext("%(count)s run", "%(count)s runs", count) % {"count": number(count)}
