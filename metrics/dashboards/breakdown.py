"""A manager's questions: whose problem, which tasks, at what cost, and how slowly."""

from collections import Counter
from functools import cached_property
from typing import NamedTuple

from metrics.dashboards.facets import limited_range, split
from metrics.dashboards.figures import Figures, Share
from metrics.rollups.query import tally
from metrics.rollups.tallies import under
from metrics.statistics import Change, Rate, change, percentile
from metrics.summary import by_family
from nexuscore.taxonomy import classes_in
from runs.selectors.selection import Selection
from runs.selectors.urls import page_url

_MOST_TASKS = 8
_SLOW_TAIL = 0.95


class FamilyRow(NamedTuple):
    name: str
    share: Share  # Of the failed runs.
    classes: list[tuple[str, Share]]


class TaskRow(NamedTuple):
    name: str
    figures: Figures
    trend: Change | None

    @property
    def url(self) -> str:
        return page_url("project", self.figures.selection)


class Tasks(NamedTuple):
    selection: Selection  # What was asked for, or its latest part if there are very many tasks.
    rows: list[TaskRow]
    left_out: int


class Durations(NamedTuple):
    """Of successful runs, to within 5%."""

    median_ms: int | None
    slow_ms: int | None


class Breakdown:
    """A task's trend sets its runs in `late` against those in `early`."""

    def __init__(self, whole: Figures, *, late: Selection, early: Selection) -> None:
        self.whole, self._late, self._early = whole, late, early

    @cached_property
    def families(self) -> list[FamilyRow]:
        whole, failed = self.whole, self.whole.tally["outcome=failed"]
        return [
            FamilyRow(
                name,
                Share(Rate(runs, failed), whole.url(f"family={name}"), whole.url("outcome=failed")),
                [ending for ending in whole.endings if ending[0] in classes_in(name)],
            )
            for name, runs in Counter(by_family(whole.tally)).most_common()
        ]

    @cached_property
    def tasks(self) -> Tasks | None:
        """Those with the most failed runs. None unless there are several."""
        selection = limited_range(self.whole.selection, "task")
        tallies = {n: t for n, t in split(selection, "task").items() if t["outcome=counted"]}
        if len(tallies) < 2:
            return None
        names = sorted(tallies, key=lambda n: (-tallies[n]["outcome=failed"], -tallies[n]["runs"]))
        trends = self._trends(names[:_MOST_TASKS]) if selection == self.whole.selection else {}
        rows = [
            TaskRow(
                name, Figures(selection.narrowed({"task": name}), tallies[name]), trends.get(name)
            )
            for name in names[:_MOST_TASKS]
        ]
        return Tasks(selection, rows, len(names) - len(rows))

    @cached_property
    def durations(self) -> Durations:
        bands = under(tally(self.whole.selection, part="activity"), "took:succeeded")
        counts = {int(ms): runs for ms, runs in bands.items()}
        return Durations(percentile(counts, 0.5), percentile(counts, _SLOW_TAIL))

    def _trends(self, names: list[str]) -> dict[str, Change | None]:
        if limited_range(self._early, "task") != self._early:
            return {}
        sides = [split(side, "task") for side in (self._late, self._early)]

        def rates(name: str) -> list[Rate]:
            return [Figures(self._late, side.get(name, Counter())).success.rate for side in sides]

        return {name: change(*rates(name), comparisons=len(names)) for name in names}
