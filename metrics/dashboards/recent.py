"""Windows of 30 counted runs: the latest one, and each one in turn."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from math import ceil
from typing import NamedTuple

from django.db.models import QuerySet
from django.utils.translation import gettext as _

from metrics.charts import Chart, Point, Series
from metrics.dashboards.figures import Share
from metrics.statistics import Rate
from metrics.templatetags.figures import rate_words
from runs.browsing import runs_url
from runs.models import Run
from runs.selection import RECENT_WINDOW, Selection
from runs.templatetags.formats import day, moment, number

# However busy the project, the rolling chart reads no more runs than this.
MOST_ROLLING_RUNS = 1000
_MOST_POINTS = 125
_SPAN_WITH_TIMES = timedelta(days=7)


class CountedRun(NamedTuple):
    pk: int
    counted_at: datetime
    outcome: str
    first_try: bool

    @property
    def result(self) -> str:
        return "recovered" if self.outcome == "succeeded" and not self.first_try else self.outcome


@dataclass(frozen=True)
class Window:
    runs: list[CountedRun]  # Oldest first.
    all_runs_url: str

    @property
    def url(self) -> str:
        # Naming its last run keeps the list the same while new runs arrive.
        return f"{self.all_runs_url}&recent={self.runs[-1].pk if self.runs else 'latest'}"

    @property
    def success(self) -> Share:
        rate = Rate(sum(run.outcome == "succeeded" for run in self.runs), len(self.runs))
        return Share(rate, f"{self.url}&outcome=succeeded", self.url)

    @property
    def failures(self) -> Share:
        rate = Rate(sum(run.outcome == "failed" for run in self.runs), len(self.runs))
        return Share(rate, f"{self.url}&outcome=failed", self.url)

    @property
    def span(self) -> str:
        first, last = moment(self.runs[0].counted_at), moment(self.runs[-1].counted_at)
        return (
            first if first == last else _("%(first)s – %(last)s") % {"first": first, "last": last}
        )


def latest_window(selection: Selection) -> Window:
    return Window(_oldest_first(selection.recent()), runs_url(selection.between(None, None)))


def rolling_chart(selection: Selection) -> Chart:
    """The window that ends with each run that finished in the range, or with every few of them."""
    ends = _oldest_first(_finished_in(selection)[:MOST_ROLLING_RUNS])
    note = _("Each point is a run and the 29 before it. The band is its 95% interval.")
    if len(ends) == MOST_ROLLING_RUNS:
        note = _(
            "Each point is a run and the 29 before it, over the range’s last %(count)s runs. "
            "The daily charts cover the whole range."
        ) % {"count": number(len(ends))}
    return Chart(
        "rolling",
        _("Rolling 30-run success rate"),
        [Series(_("Succeeded"), "accent", _rolling_points(selection, ends) if ends else [])],
        kind="lines",
        unit="share",
        note=note,
        target=selection.project.target_rate,
    )


def _finished_in(selection: Selection) -> QuerySet[Run]:
    bounds = {"counted_at__gte": selection.since, "counted_at__lt": selection.until}
    runs = selection.between(None, None).runs().filter(counted_at__isnull=False)
    runs = runs.filter(**{lookup: bound for lookup, bound in bounds.items() if bound})
    return runs.order_by("-counted_at", "-run_id")


def _rolling_points(selection: Selection, ends: list[CountedRun]) -> list[Point]:
    first = Run.objects.filter(pk=ends[0].pk).first()
    lead_in = _oldest_first(selection.recent(ending_with=first))[:-1] if first else []
    runs, url = lead_in + ends, runs_url(selection.between(None, None))
    tick = moment if ends[-1].counted_at - ends[0].counted_at < _SPAN_WITH_TIMES else day
    points = []
    for end in reversed(range(len(runs), len(lead_in), -ceil(len(ends) / _MOST_POINTS))):
        window = Window(runs[max(0, end - RECENT_WINDOW) : end], url)
        rate, at = window.success.rate, window.runs[-1].counted_at
        points.append(
            Point(moment(at), rate.value, rate_words(rate), window.url, tick(at), rate.interval)
        )
    return points


def _oldest_first(latest_first: QuerySet[Run]) -> list[CountedRun]:
    return [CountedRun._make(row) for row in latest_first.values_list(*CountedRun._fields)][::-1]
