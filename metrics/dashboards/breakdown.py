"""A manager's questions: whose problem, which tasks, at what cost, and how slowly."""

from collections import Counter
from typing import NamedTuple

from metrics.dashboards.facets import limited_range
from metrics.dashboards.figures import Figures, Share
from metrics.rollups.dimensions import dimensions_covering
from metrics.rollups.query import tally
from metrics.rollups.tallies import under
from metrics.statistics import Rate, percentile
from metrics.summary import by_family
from metrics.tasks.listing import TaskTrends, worst_first
from metrics.tasks.results import Judgement, Results
from nexuscore.taxonomy import classes_in
from runs.facts import UNSTATED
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
    trend: Judgement | None

    @property
    def url(self) -> str:
        return page_url("project", self.figures.selection)


class Tasks(NamedTuple):
    selection: Selection  # What was asked for, or its latest part if no rollup holds its filters.
    rows: list[TaskRow]
    left_out: int


class Durations(NamedTuple):
    """Of successful runs, to within 5%."""

    median_ms: int | None
    slow_ms: int | None


def families_of(whole: Figures) -> list[FamilyRow]:
    failed = whole.tally["outcome=failed"]
    return [
        FamilyRow(
            name,
            Share(Rate(runs, failed), whole.url(f"family={name}"), whole.url("outcome=failed")),
            [ending for ending in whole.endings if ending[0] in classes_in(name)],
        )
        for name, runs in Counter(by_family(whole.tally)).most_common()
    ]


def worst_tasks(selection: Selection, results: Results, trends: TaskTrends) -> Tasks | None:
    """None unless there are several."""
    rates, target = results.by_task, selection.project.target_rate
    if len(rates) < 2:
        return None

    def rank(name: str) -> tuple[bool, float, str]:
        share = rates[name].count / rates[name].of
        return share >= target, worst_first(rates[name]) if share < target else share, name

    names = sorted(rates, key=rank)[:_MOST_TASKS]
    if dimensions_covering({*selection.where, "task"}) is None:
        selection = limited_range(selection, "task")
    rows = [
        TaskRow(
            name or UNSTATED,
            Figures.of(selection.narrowed({"task": name or UNSTATED})),
            trends.of(name, comparisons=len(rates)),
        )
        for name in names
    ]
    return Tasks(selection, rows, len(rates) - len(rows))


def durations_of(selection: Selection) -> Durations:
    bands = under(tally(selection, part="activity"), "took:succeeded")
    counts = {int(ms): runs for ms, runs in bands.items()}
    return Durations(percentile(counts, 0.5), percentile(counts, _SLOW_TAIL))
