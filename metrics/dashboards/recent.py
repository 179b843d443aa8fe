"""Windows of 30 counted runs: the latest one, and each one in turn."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from itertools import pairwise
from math import ceil
from operator import attrgetter
from typing import NamedTuple

from django.db.models import QuerySet
from django.utils import timezone
from django.utils.text import Truncator
from django.utils.translation import gettext as _

from metrics.charts import Chart, Point, Series
from metrics.dashboards.figures import Share, kinds_of_success
from metrics.dashboards.wording import Link
from metrics.statistics import Rate
from metrics.templatetags.figures import rate_words
from runs.days import ONE_DAY, day_of, start_of
from runs.models import Run
from runs.selectors.selection import RECENT_WINDOW, Selection
from runs.selectors.urls import runs_url
from runs.templatetags.formats import day, moment

# With more runs than this, the rolling chart takes its windows at even intervals of time.
MOST_ROLLING_RUNS = 1000
_SAMPLED_POINTS = 60
_LEAST_SILENCE = timedelta(days=7)
_MOST_POINTS = 125
_MOST_VERSIONS = 5
_VERSION_CHARS = 12
_SPAN_WITH_TIMES = timedelta(days=7)


class CountedRun(NamedTuple):
    pk: int
    run_id: str
    counted_at: datetime
    outcome: str
    first_try: bool
    agent_version: str
    activity: dict[str, int]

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
    def successes(self) -> list[tuple[str, Link]]:
        counts = Counter(key for run in self.runs for key in run.activity)
        return kinds_of_success(
            counts | Counter({"outcome=succeeded": self.success.rate.count}), self.url
        )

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
    return Window(_oldest_first(selection.recent()), runs_url(selection))


def is_silent(last_run_at: datetime, finished: Sequence[datetime]) -> bool:
    """No run for a week, and for twice the longest gap between the latest runs."""
    longest = max((abs(b - a) for a, b in pairwise(finished)), default=timedelta())
    return timezone.now() - last_run_at > max(_LEAST_SILENCE, 2 * longest)


def rolling_chart(selection: Selection, days: Collection[date] = ()) -> Chart:
    """The window that ends with each run that finished in the range, or with every few of them.

    `days` are those that have runs. Knowing them saves searching through the others.
    """
    ends = _oldest_first(_finished_in(selection)[:MOST_ROLLING_RUNS])
    # xgettext:no-python-format
    note = _("Each point is a run and the 29 before it. The band is its 95% interval.")
    if len(ends) < MOST_ROLLING_RUNS:
        windows = _windows(selection, ends) if ends else []
    else:
        windows = _sampled_windows(selection, ends[-1].counted_at, sorted(days))
        note = _(
            "Each point is the last 30 runs at that time. A short dip between two points shows "
            "only in the charts below."
        )
    times = [window.runs[-1].counted_at for window in windows]
    is_brief = bool(times) and times[-1] - times[0] < _SPAN_WITH_TIMES
    points = [_point(window, moment if is_brief else day) for window in windows]
    return Chart(
        "rolling",
        _("Rolling 30-run success rate"),
        [Series(_("Succeeded"), "accent", points)],
        kind="lines",
        unit="share",
        note=note,
        target=selection.project.target_rate,
        marks=_new_versions(windows),
    )


def _finished_in(selection: Selection) -> QuerySet[Run]:
    runs = selection.counted(selection.until and selection.until - timedelta.resolution)
    return runs.filter(counted_at__gte=selection.since) if selection.since else runs


def _windows(selection: Selection, ends: list[CountedRun]) -> list[Window]:
    first = Run(run_id=ends[0].run_id, counted_at=ends[0].counted_at)
    lead_in = _oldest_first(selection.recent(ending_with=first))[:-1]
    runs, url = lead_in + ends, runs_url(selection)
    stops = range(len(runs), len(lead_in), -ceil(len(ends) / _MOST_POINTS))
    windows = [Window(runs[max(0, stop - RECENT_WINDOW) : stop], url) for stop in reversed(stops)]
    # Where earlier runs have expired, a short window is not the one that stood at the time.
    shortest = RECENT_WINDOW if selection.project.sealed_before else 1
    return [window for window in windows if len(window.runs) >= shortest]


def _sampled_windows(selection: Selection, last: datetime, days: list[date]) -> list[Window]:
    def skipping_empty_days(at: datetime) -> datetime:
        earlier = days[: bisect_right(days, day_of(at))]
        return min(at, start_of(earlier[-1] + ONE_DAY)) if earlier else at

    first = _finished_in(selection).reverse().values_list("counted_at", flat=True)[0] or last
    evenly = (first + (last - first) * n / _SAMPLED_POINTS for n in range(1, _SAMPLED_POINTS))
    times = sorted({*map(skipping_empty_days, evenly), last})
    # Joined by OR, these would make PostgreSQL read every run.
    part, *others = (
        Run.objects.filter(pk__in=by.values("pk")[:RECENT_WINDOW]).values_list("pk")
        for by in selection.counted_by_each(times)
    )
    keys = {key for [key] in part.union(*others, all=True)}
    rows = Run.objects.filter(pk__in=keys).values_list(*CountedRun._fields)
    runs = sorted(map(CountedRun._make, rows), key=attrgetter("counted_at", "run_id"))
    stops = (bisect_right(runs, at, key=attrgetter("counted_at")) for at in times)
    url = runs_url(selection)
    return [
        Window(runs[n - RECENT_WINDOW : n], url) for n in dict.fromkeys(stops) if n >= RECENT_WINDOW
    ]


def _point(window: Window, tick: Callable[[datetime], str]) -> Point:
    rate, at = window.success.rate, window.runs[-1].counted_at
    return Point(moment(at), rate.value, rate_words(rate), window.url, tick(at), rate.interval)


def _new_versions(windows: list[Window]) -> list[tuple[int, str]]:
    """Where each version first appears, unless they come too thick to read."""
    firsts: dict[str, int] = {}
    for position, window in enumerate(windows):
        for run in window.runs:
            firsts.setdefault(run.agent_version, position)
    # A version met while the first window was still filling may have been there all along.
    marks = [
        (position, Truncator(version).chars(_VERSION_CHARS))
        for version, position in firsts.items()
        if version and position and len(windows[position - 1].runs) == RECENT_WINDOW
    ]
    return marks if len(marks) <= _MOST_VERSIONS else []


def _oldest_first(latest_first: QuerySet[Run]) -> list[CountedRun]:
    return [CountedRun._make(row) for row in latest_first.values_list(*CountedRun._fields)][::-1]
