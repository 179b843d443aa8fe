"""The chart of the success rate in each window of 30 counted runs."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import accumulate, pairwise
from math import ceil
from operator import sub
from typing import Any, NamedTuple

from django.db.models import BigIntegerField, Func, Max, Q, QuerySet, Subquery, TextField, Value
from django.db.models.functions import Concat
from django.utils.text import Truncator
from django.utils.translation import gettext as _
from pydantic_core import from_json

from metrics.charts import Chart, Point, Series
from metrics.statistics import Rate
from metrics.templatetags.figures import rate_words
from runs.access.models import Project
from runs.models import Run
from runs.selectors.selection import RECENT_WINDOW, Selection
from runs.selectors.urls import runs_url
from runs.templatetags.formats import day, moment

# With more runs than this, the chart looks for dips only where failures are densest.
MOST_ROLLING_RUNS = 30_000
_DENSE_FAILURES = (10, RECENT_WINDOW)
_SAMPLED_POINTS = 40
_MOST_POINTS = 100
_MOST_VERSIONS = 5
_VERSION_CHARS = 12
_SPAN_WITH_TIMES = timedelta(days=7)
_EPOCH, _MICROSECOND = datetime.fromtimestamp(0, UTC), timedelta.resolution
_COLUMNS = ("pk", "outcome", "agent_version")


class _Window(NamedTuple):
    ended_at: datetime
    last_run: int
    rate: Rate
    versions: Sequence[str]  # Of each run, oldest first.


class _JsonArray(Subquery):
    """The `item` of each of a subquery's rows, as JSON text."""

    template = "(SELECT json_group_array(item) FROM (%(subquery)s) AS items)"
    output_field = TextField()

    def as_postgresql(self, compiler: Any, database: Any) -> Any:
        template = "array_to_json(ARRAY(%(subquery)s))::text"
        return self.as_sql(compiler, database, template=template)  # type: ignore[call-arg]


class _EpochMicroseconds(Func):
    # SQLite has "2026-01-12 09:00:00.250000", without the fraction if that is zero.
    template = (
        "(strftime('%%%%s', substr(%(expressions)s, 1, 19)) * 1000000"
        " + substr(%(expressions)s, 21))"
    )
    output_field = BigIntegerField()

    def as_postgresql(self, compiler: Any, database: Any) -> Any:
        template = "(date_part('epoch', %(expressions)s) * 1e6)::bigint"
        return self.as_sql(compiler, database, template=template)


def rolling_chart(selection: Selection, runs: int = 0) -> Chart:
    """The window that ends with each run of the range, or the lowest of each interval.

    `runs` is about how many the range has. Knowing that there are too many saves reading them.
    """
    if runs >= MOST_ROLLING_RUNS:
        windows = _sampled_windows(selection)
    else:
        ends = list(_finished_in(selection).values_list(*_COLUMNS))[::-1]
        windows, runs = _windows(selection, ends) if ends else [], len(ends)
    # xgettext:no-python-format
    note = _("Each point is a run and the 29 before it. The band is its 95% interval.")
    if runs > _MOST_POINTS:
        note = _(
            "Each point shows the worst 30 runs in a row at that time. "
            "The last shows the latest 30."
        )
    times = [window.ended_at for window in windows]
    is_brief = bool(times) and times[-1] - times[0] < _SPAN_WITH_TIMES
    url = runs_url(selection)
    points = [_point(window, url, moment if is_brief else day) for window in windows]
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


def _windows(selection: Selection, ends: list[tuple[int, str, str]]) -> list[_Window]:
    first = Run.objects.only("run_id", "counted_at").filter(pk=ends[0][0]).first()
    lead_in = list(selection.recent(ending_with=first).values_list(*_COLUMNS))[:0:-1]
    keys, outcomes, versions = zip(*lead_in, *ends, strict=True)
    successes: list[int] = [0, *accumulate(outcome == "succeeded" for outcome in outcomes)]

    def start(stop: int) -> int:
        return max(0, stop - RECENT_WINDOW)

    def share(stop: int) -> float:
        return (successes[stop] - successes[start(stop)]) / (stop - start(stop))

    # Where earlier runs have expired, a short window is not the one that stood at the time.
    shortest = RECENT_WINDOW if selection.project.sealed_before else 1
    stops = range(max(len(lead_in) + 1, shortest), len(keys) + 1)
    step = ceil(len(ends) / _MOST_POINTS)
    lowest = [min(reversed(stops[n : n + step]), key=share) for n in range(0, len(stops), step)]
    chosen = {keys[stop - 1]: stop for stop in (*lowest, *stops[-1:])}
    ended_at = dict(Run.objects.filter(pk__in=chosen).values_list("pk", "counted_at"))
    return [
        _Window(at, key, Rate(successes[n] - successes[start(n)], len(some)), some)
        for key, n in chosen.items()
        if (at := ended_at.get(key)) and (some := versions[start(n) : n])
    ]


def _sampled_windows(selection: Selection) -> list[_Window]:
    """Too many runs to read: of each interval, try its densest failures, or else its end."""
    finished = _finished_in(selection).values_list("counted_at", flat=True)
    first, last = finished.last(), finished.first()
    if not (first and last):
        return []
    failed = selection.narrowed({"outcome": "failed"}).runs()
    if not selection.rates_all:
        failed = failed.filter(is_unrated=False)
    # Their starts show where they are dense. Only the few that are chosen need their ends.
    starts = _starts_us(selection.project, failed)
    edges = [first + (last - first) * n / _SAMPLED_POINTS for n in range(_SAMPLED_POINTS + 1)]
    lows = {until: list(_likely_lows(starts, since, until)) for since, until in pairwise(edges)}
    chosen = failed.filter(Q(at__in=set().union(*lows.values())), counted_at__lte=last)
    end_of = dict(chosen.order_by().values_list("started_at").annotate(Max("counted_at")))
    intervals = [[end_of.get(at) or until for at in lows[until]] or [until] for until in lows]
    intervals.append([last])

    found = _windows_by(selection, set().union(*intervals), known={last, *end_of.values()})
    windows = {}
    for times in intervals:
        places = (bisect_right(found, at, key=lambda window: window.ended_at) for at in times)
        some = [found[n - 1] for n in places if n and found[n - 1].rate.of == RECENT_WINDOW]
        if lowest := min(some, key=lambda window: window.rate.count, default=None):
            windows[lowest.last_run] = lowest
    return list(windows.values())


def _starts_us(project: Project, runs: QuerySet[Run]) -> list[int]:
    """In order. One array of numbers is many times quicker to read than a row for each time."""
    array = _JsonArray(runs.order_by().values(item=_EpochMicroseconds("started_at")))
    found = Project.objects.filter(pk=project.pk).values_list(array, flat=True)
    return sorted(from_json(found.first() or "[]"))


def _windows_by(selection: Selection, times: set[datetime], known: set[Any]) -> list[_Window]:
    """The window that stood at each time, oldest first. `known` are times when a run ended."""
    counted = selection.counted_by_outer_row()
    ends = times & known
    if unknown := times - known:
        # Joined by OR, these would make PostgreSQL read every run.
        part, *others = (
            Run.objects.filter(pk__in=by.values("pk")[:1]).values_list("counted_at", flat=True)
            for by in selection.counted_by_each(sorted(unknown))
        )
        ends.update(filter(None, part.union(*others, all=True)))
    # Several runs can end at one time, and any one of them will do to ask for its window.
    each = selection.project.runs.filter(counted_at__in=ends).values("counted_at")
    item = Concat(
        "pk", Value(" "), "outcome", Value(" "), "agent_version", output_field=TextField()
    )
    runs = _JsonArray(counted.values(item=item)[:RECENT_WINDOW])
    # Given a subquery, PostgreSQL would expect thousands in a large table, and compile the query.
    anchors = Run.objects.filter(
        pk__in=list(each.annotate(one=Max("pk")).values_list("one", flat=True))
    )
    windows = []
    for ended_at, items in anchors.values_list("counted_at", runs).order_by("counted_at"):
        if rows := [item.split(" ", 2) for item in reversed(from_json(items))]:
            keys, outcomes, versions = zip(*rows, strict=True)
            rate = Rate(outcomes.count("succeeded"), len(rows))
            windows.append(_Window(ended_at, int(keys[-1]), rate, versions))
    return windows


def _likely_lows(failures: list[int], since: datetime, until: datetime) -> Iterator[datetime]:
    """The last of the failures that came closest together."""
    start, stop = (bisect_right(failures, (at - _EPOCH) // _MICROSECOND) for at in (since, until))
    for size in _DENSE_FAILURES if start < stop else ():
        first = max(start, size - 1)
        spans = list(map(sub, failures[first:stop], failures[first - size + 1 : stop]))
        densest = first + spans.index(min(spans)) if spans else stop - 1
        yield _EPOCH + _MICROSECOND * failures[densest]


def _point(window: _Window, all_runs_url: str, tick: Callable[[datetime], str]) -> Point:
    rate, at, url = window.rate, window.ended_at, f"{all_runs_url}&recent={window.last_run}"
    return Point(moment(at), rate.value, rate_words(rate), url, tick(at), rate.interval)


def _new_versions(windows: list[_Window]) -> list[tuple[int, str]]:
    """Where each version first appears, unless they come too thick to read."""
    firsts: dict[str, int] = {}
    for position, window in enumerate(windows):
        for version in dict.fromkeys(window.versions):
            firsts.setdefault(version, position)
    # A version met while the first window was still filling may have been there all along.
    marks = [
        (position, Truncator(version).chars(_VERSION_CHARS))
        for version, position in firsts.items()
        if version and position and windows[position - 1].rate.of == RECENT_WINDOW
    ]
    return marks if len(marks) <= _MOST_VERSIONS else []
