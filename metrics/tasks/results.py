"""How each task went, and the one judgement of a difference between two sets of runs."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from itertools import accumulate
from statistics import median
from typing import Literal, NamedTuple
from urllib.parse import parse_qsl

from django.db.models import Count

from metrics.rollups.query import Cell, daily_tallies, is_rolled_up, tally, tally_by
from metrics.rollups.tallies import EXTERNAL, FAILED, SUCCEEDED, UNCOUNTED
from metrics.statistics import Difference, Rate, change, is_due_to_mix, pooled, within_tasks
from runs.selectors.selection import Selection
from runs.templatetags.formats import day_span

Verdict = Literal["better", "worse", "unclear", "outage", "different_tasks"]
# A day, +1 or -1, and entries of the rollups' `tasks` part.
_Addend = tuple[date, int, Mapping[str, int]]

_FEWEST_IN_AN_OUTAGE = 3
# With no other days to set them against, only this many can be told from a lasting fault.
_LONGEST_LONE_OUTAGE_DAYS = 3


class Outage(NamedTuple):
    """One spell of provider or account failures."""

    first: date
    last: date

    def __str__(self) -> str:
        return day_span(self.first, self.last)


class Results:
    """The successes and failures of some runs, by task and by day."""

    def __init__(self, cells: Iterable[_Addend] = (), *, total: Mapping[str, int] | None = None):
        self.cells, self._total = list(cells), total

    @classmethod
    def of(cls, selection: Selection) -> "Results":
        return cls.of_cells(daily_tallies(selection, "tasks", None))

    @classmethod
    def by(cls, selection: Selection, dimension: str) -> dict[str, "Results"]:
        return cls.by_value(daily_tallies(selection, "tasks", dimension))

    @classmethod
    def of_cells(cls, cells: Iterable[Cell]) -> "Results":
        return cls((day, 1, counts) for day, _, counts in cells)

    @classmethod
    def by_value(cls, cells: Iterable[Cell]) -> dict[str, "Results"]:
        parts: dict[str, list[Cell]] = defaultdict(list)
        for cell in cells:
            parts[cell[1]].append(cell)
        return {value: cls.of_cells(some) for value, some in parts.items()}

    @classmethod
    def together(cls, parts: Sequence["Results"]) -> "Results":
        cells = (cell for part in parts for cell in part.cells)
        return cls(cells, total=_sum((1, part.total) for part in parts))

    def __sub__(self, part: "Results") -> "Results":
        cells = [*self.cells, *((day, -sign, counts) for day, sign, counts in part.cells)]
        return Results(cells, total=_sum([(1, self.total), (-1, part.total)]))

    def between(self, first: date | None, end: date | None) -> "Results":
        """The days from `first` up to `end`, which is left out."""
        first, end = first or date.min, end or date.max
        return Results(cell for cell in self.cells if first <= cell[0] < end)

    def only(self, task: str) -> "Results":
        keys, cells = [kind + task for kind in (SUCCEEDED, FAILED, EXTERNAL)], []
        for day, sign, counts in self.cells:
            succeeded, failed, external = own = [counts.get(key, 0) for key in keys]
            totals = {"counted": succeeded + failed, "external": external}
            cells.append((day, sign, totals | dict(zip(keys, own, strict=True))))
        return Results(cells)

    @property
    def total(self) -> Mapping[str, int]:
        if self._total is None:
            self._total = _sum(cell[1:] for cell in self.cells)
        return self._total

    @cached_property
    def by_task(self) -> dict[str, Rate]:
        """The success rate of each task that has counted runs."""
        total, rates = self.total, {}
        for task in dict.fromkeys(key[2:] for key in total if key.startswith((SUCCEEDED, FAILED))):
            succeeded, failed = total.get(SUCCEEDED + task, 0), total.get(FAILED + task, 0)
            # Runs may come or go between two reads, so a subtraction can fall below zero.
            if rate := Rate(max(succeeded, 0), max(succeeded, 0) + max(failed, 0)):
                rates[task] = rate
        return rates

    @cached_property
    def rate(self) -> Rate:
        return pooled(self.by_task.values())

    @cached_property
    def external_by_day(self) -> dict[date, Rate]:
        """The share of each day's runs that a provider or an account ended, in order of day."""
        days: dict[date, list[int]] = defaultdict(lambda: [0, 0])
        for day, sign, counts in self.cells:
            days[day][0] += sign * counts.get("external", 0)
            days[day][1] += sign * counts.get("counted", 0)
        return {
            day: Rate(*days[day]) for day in sorted(days) if 0 <= days[day][0] <= days[day][1] > 0
        }

    def turning_day(self) -> date | None:
        """The day from which runs depart most from their own tasks' rates."""
        if len(self.by_task) < 2:
            return None
        surprise = {FAILED + task: -rate.count / rate.of for task, rate in self.by_task.items()}
        surprise |= {SUCCEEDED + task: 1 + surprise[FAILED + task] for task in self.by_task}
        by_day: dict[date, float] = defaultdict(float)
        for day, sign, counts in self.cells:
            by_day[day] += sign * sum(n * surprise.get(key, 0) for key, n in counts.items())
        days = sorted(by_day)
        so_far = dict(zip(days[1:], accumulate(map(by_day.__getitem__, days)), strict=False))
        return max(so_far, key=lambda day: abs(so_far[day]), default=None)

    def without(self, outage: Outage) -> "Results":
        """Less the runs that the outage ended. Other runs of those days still count."""
        during = (cell[1:] for cell in self.cells if outage.first <= cell[0] <= outage.last)
        ended = {FAILED + key[2:]: n for key, n in _sum(during).items() if key.startswith(EXTERNAL)}
        return Results(total=_sum([(1, self.total), (-1, ended)]))


class RunsByTask:
    """A selection's runs by task, to split by whether they had a failure."""

    def __init__(self, selection: Selection) -> None:
        self._groups = None
        if is_rolled_up(selection, "task"):
            self._groups = tally_by(selection, "task", part="groups")
        else:
            selection = unexpired(selection)
        self.selection, self._runs = selection, Counter[str]()
        for name, runs in tally(selection, part="tasks").items():
            if name.startswith((SUCCEEDED, FAILED, UNCOUNTED)):
                self._runs[name[2:]] += runs

    def lacking(self, key: str) -> Results:
        """Results in which a run succeeds unless a key of the groups' tally counts it."""
        if self._groups is None:
            # The search starts from the first filter, and a failure is rarer than a label.
            failure = dict(parse_qsl(key))
            where = {**failure, **self.selection.where, **failure}
            runs = replace(self.selection, where=where).runs().order_by()
            having = dict(runs.values_list("task").annotate(Count("pk")))
        else:
            having = {task: counts[key] for task, counts in self._groups.items()}
        total = {SUCCEEDED + task: n - having.get(task, 0) for task, n in self._runs.items()}
        return Results(total=total | {FAILED + task: n for task, n in having.items()})


def unexpired(selection: Selection) -> Selection:
    if sealed := selection.project.sealed_before:
        return selection.between(max(selection.since or sealed, sealed), selection.until)
    return selection


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    difference: Difference | None  # Within the shared tasks, if there are any.
    shared_tasks: int
    is_due_to_mix: bool  # The overall rates tell another story, since the mix of tasks differs.
    outage: Outage | None = None

    @property
    def is_clear(self) -> bool:
        return bool(self.tone)

    @property
    def tone(self) -> str:
        return {"better": "good", "worse": "bad"}.get(self.verdict, "")


def judge(results: Results, baseline: Results, *, comparisons: int = 1) -> Judgement | None:
    """Whether `results` are better than `baseline` at the same tasks. None if either is empty."""
    if not (results.rate and baseline.rate):
        return None
    pairs = _shared(results, baseline)
    if not (found := within_tasks(pairs)):
        return Judgement("different_tasks", None, 0, is_due_to_mix=True)
    is_mix = is_due_to_mix(found, results.rate, baseline.rate)
    if not found.is_clear(comparisons=comparisons):
        return Judgement("unclear", found, len(pairs), is_mix)
    if outage := _outage(*((baseline, results) if found.value > 0 else (results, baseline))):
        rest = within_tasks(_shared(results.without(outage), baseline.without(outage)))
        if not (rest and rest.is_clear(comparisons=comparisons) and rest.value * found.value > 0):
            return Judgement("outage", found, len(pairs), is_mix, outage)
    return Judgement("better" if found.value > 0 else "worse", found, len(pairs), is_mix)


def _shared(results: Results, baseline: Results) -> list[tuple[Rate, Rate]]:
    theirs = baseline.by_task
    return [(rate, theirs[task]) for task, rate in results.by_task.items() if task in theirs]


def _outage(worse: Results, better: Results) -> Outage | None:
    """The worse side's worst day and the bad days next to it, if they stand out from the rest."""
    days, rates = list(worse.external_by_day), list(worse.external_by_day.values())
    if not days:
        return None
    shares = [rate.count / rate.of for rate in rates]
    usual = median([*shares, *(rate.count / rate.of for rate in better.external_by_day.values())])
    first = last = max(range(len(days)), key=lambda n: rates[n].count - usual * rates[n].of)
    bad = max(shares[first] / 10, min(3 * usual, shares[first] / 2))
    while first > 0 and shares[first - 1] > bad:
        first -= 1
    while last + 1 < len(days) and shares[last + 1] > bad:
        last += 1
    during, otherwise = pooled(rates[first : last + 1]), pooled(rates[:first] + rates[last + 1 :])
    if during.count < _FEWEST_IN_AN_OUTAGE:
        return None
    is_brief = (days[last] - days[first]).days < _LONGEST_LONE_OUTAGE_DAYS
    burst = change(during, otherwise, comparisons=len(days))
    stands_out = bool(burst and burst.is_clear and burst.difference.value > 0)
    is_outage = stands_out or (is_brief and otherwise.count * 4 <= during.count)
    return Outage(days[first], days[last]) if is_outage else None


def _sum(addends: Iterable[tuple[int, Mapping[str, int]]]) -> dict[str, int]:
    total: dict[str, int] = defaultdict(int)
    for sign, counts in addends:
        for key, amount in counts.items():
            total[key] += sign * amount
    return dict(total)
