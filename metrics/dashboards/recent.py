"""Windows of 30 counted runs: the latest one, and each one in turn."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import accumulate, pairwise
from math import ceil
from operator import attrgetter
from typing import NamedTuple

from django.db.models import Q, QuerySet
from django.utils import timezone
from django.utils.text import Truncator
from django.utils.translation import gettext as _

from metrics.charts import Chart, Point, Series
from metrics.dashboards.figures import Share, kinds_of_success
from metrics.dashboards.wording import Link
from metrics.rollups.tallies import task_entries
from metrics.statistics import Rate
from metrics.tasks.results import Results
from metrics.templatetags.figures import rate_words
from runs.days import day_of
from runs.models import Run
from runs.selectors.selection import RECENT_WINDOW, Selection
from runs.selectors.urls import runs_url
from runs.templatetags.formats import day, moment

# With more runs than this, the rolling chart looks for dips only where failures are densest.
MOST_ROLLING_RUNS = 30_000
_DENSE_FAILURES = (10, RECENT_WINDOW)
_SAMPLED_POINTS = 40
_LEAST_SILENCE = timedelta(days=7)
_MOST_POINTS = 100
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
    started_at: datetime
    task: str
    failure_class: str

    @property
    def result(self) -> str:
        return "recovered" if self.outcome == "succeeded" and not self.first_try else self.outcome


@dataclass(frozen=True)
class Window:
    runs: list[CountedRun]  # Oldest first.
    all_runs_url: str
    is_part: bool = False

    @property
    def url(self) -> str:
        # Naming its last run keeps the list the same while new runs arrive.
        url = f"{self.all_runs_url}&recent={self.runs[-1].pk if self.runs else 'latest'}"
        return f"{url}&last={len(self.runs)}" if self.is_part else url

    def last(self, count: int) -> "Window":
        return Window(self.runs[-count:], self.all_runs_url, is_part=True)

    def results(self, since: datetime | None = None) -> Results:
        runs = (run for run in self.runs if run.started_at >= (since or run.started_at))
        return Results(
            (
                day_of(run.started_at),
                1,
                dict(task_entries(run.task, run.outcome, run.failure_class)),
            )
            for run in runs
        )

    @property
    def endings(self) -> list[tuple[str, Share]]:
        """The classes that ended runs, the commonest first, and of equals the latest."""
        counts = Counter(
            run.failure_class for run in reversed(self.runs) if run.outcome == "failed"
        )
        return [
            (name, Share(Rate(runs, len(self.runs)), f"{self.url}&failure_class={name}", self.url))
            for name, runs in counts.most_common()
        ]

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
    # SQLite gives times without their zone, which is UTC.
    return timezone.now() - last_run_at.replace(tzinfo=last_run_at.tzinfo or UTC) > max(
        _LEAST_SILENCE, 2 * longest
    )


def rolling_chart(selection: Selection, runs: int = 0) -> Chart:
    """The window that ends with each run of the range, or the lowest of each interval.

    `runs` is about how many the range has. Knowing that there are too many saves reading them.
    """
    if runs >= MOST_ROLLING_RUNS:
        windows = _sampled_windows(selection)
    else:
        ends = list(_finished_in(selection).values_list("pk", "outcome"))[::-1]
        windows, runs = _windows(selection, ends) if ends else [], len(ends)
    # xgettext:no-python-format
    note = _("Each point is a run and the 29 before it. The band is its 95% interval.")
    if runs > _MOST_POINTS:
        note = _(
            "Each point shows the worst 30 runs in a row at that time. "
            "The last shows the latest 30."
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


def _windows(selection: Selection, ends: list[tuple[int, str]]) -> list[Window]:
    first = Run.objects.only("run_id", "counted_at").filter(pk=ends[0][0]).first()
    lead_in = list(selection.recent(ending_with=first).values_list("pk", "outcome"))[:0:-1]
    keys, outcomes = zip(*lead_in, *ends, strict=True)
    successes: list[int] = [0, *accumulate(outcome == "succeeded" for outcome in outcomes)]

    def rate(stop: int) -> float:
        size = min(stop, RECENT_WINDOW)
        return (successes[stop] - successes[stop - size]) / size

    # Where earlier runs have expired, a short window is not the one that stood at the time.
    shortest = RECENT_WINDOW if selection.project.sealed_before else 1
    stops, step = (
        range(max(len(lead_in) + 1, shortest), len(keys) + 1),
        ceil(len(ends) / _MOST_POINTS),
    )
    lowest = [min(reversed(stops[n : n + step]), key=rate) for n in range(0, len(stops), step)]
    chosen = [keys[max(0, n - RECENT_WINDOW) : n] for n in dict.fromkeys([*lowest, *stops[-1:]])]
    runs, url = {run.pk: run for run in _read(set().union(*chosen))}, runs_url(selection)
    found = ([runs[key] for key in some if key in runs] for some in chosen)
    return [Window(some, url) for some in found if some]


def _sampled_windows(selection: Selection) -> list[Window]:
    """Too many runs to read: of each interval, try its end and its densest failures."""
    finished = _finished_in(selection).values_list("counted_at", flat=True)
    first, last = finished.last(), finished.first()
    if not (first and last):
        return []
    # The index of outcomes holds their starts. Only the few that are chosen need their ends.
    failed = selection.narrowed({"outcome": "failed"}).runs()
    starts = list(failed.reverse().values_list("started_at", flat=True))
    edges = [first + (last - first) * n / _SAMPLED_POINTS for n in range(_SAMPLED_POINTS + 1)]
    lows = {until: list(_likely_lows(starts, since, until)) for since, until in pairwise(edges)}
    chosen = failed.filter(Q(at__in=set().union(*lows.values())), counted_at__lte=last)
    end_of = dict(chosen.values_list("started_at", "counted_at"))
    intervals = [[end_of.get(at) or until for at in lows[until]] or [until] for until in lows]
    intervals.append([last])
    # Joined by OR, these would make PostgreSQL read every run.
    part, *others = (
        Run.objects.filter(pk__in=by.values("pk")[:RECENT_WINDOW]).values_list("pk")
        for by in selection.counted_by_each(sorted(set().union(*intervals)))
    )
    runs = _read({key for [key] in part.union(*others, all=True)})
    runs.sort(key=attrgetter("counted_at", "run_id"))
    url, windows = runs_url(selection), {}
    for times in intervals:
        stops = (bisect_right(runs, at, key=attrgetter("counted_at")) for at in times)
        if some := [Window(runs[n - RECENT_WINDOW : n], url) for n in stops if n >= RECENT_WINDOW]:
            lowest = min(some, key=lambda window: window.success.rate.count)
            windows[lowest.runs[-1].pk] = lowest
    return list(windows.values())


def _likely_lows(failures: list[datetime], since: datetime, until: datetime) -> Iterator[datetime]:
    """The last of the failures that came closest together."""
    start, stop = bisect_right(failures, since), bisect_right(failures, until)
    for size in _DENSE_FAILURES if start < stop else ():
        spans = (
            (failures[n] - failures[n - size + 1], n) for n in range(max(start, size - 1), stop)
        )
        yield failures[min(spans, default=(None, stop - 1))[1]]


def _read(keys: set[int]) -> list[CountedRun]:
    rows = Run.objects.filter(pk__in=keys, counted_at__isnull=False)
    return [CountedRun._make(row) for row in rows.values_list(*CountedRun._fields)]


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
