"""What became of a selection's changes, and what a merged one cost."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, get_args

from django.db.models import Count, Q

from metrics.rollups.dimensions import dimensions_covering
from metrics.rollups.query import tally
from metrics.rollups.tallies import COST, PRICED_OTHERS, PRICED_SUCCESSES, UNPRICED
from metrics.statistics import Rate
from nexuscore.reporting.wire import ChangeState
from runs.access.models import Project
from runs.changes.selectors import changes_in
from runs.days import ONE_DAY, day_of, start_of
from runs.facts import UNSTATED
from runs.selectors.batches import chunked
from runs.selectors.filters import change_states, makes_changes
from runs.selectors.selection import Selection
from runs.selectors.urls import runs_url
from runs.templatetags.formats import at_least

_STATES = get_args(ChangeState)
# Runs that share a pull request make one change. Counting `group` needs only the index.
_COUNTS = {"changes": Count("group", distinct=True), "runs": Count("group")}
_COUNTS_BY_STATE = {
    f"{state}_{name}": Count("group", distinct=name == "changes", filter=Q(state=state))
    for state in _STATES
    for name in _COUNTS
}


@dataclass(frozen=True)
class Changes:
    selection: Selection
    by_state: Counter[str]
    runs_by_state: Counter[str]
    spent: int | None  # By all runs of the tasks that make changes, in billionths of a dollar.
    is_cost_partial: bool

    @classmethod
    def of(cls, selection: Selection) -> "Changes":
        changes = changes_in(_as_tallied(selection))
        # Grouping would sort every row by its state.
        found = changes.aggregate(**_COUNTS_BY_STATE)
        rows = [
            (s, found[f"{s}_changes"], found[f"{s}_runs"]) for s in _STATES if found[f"{s}_runs"]
        ]
        if not rows:
            return cls._make(selection, [], {}, [])
        costs = tally(selection, part="task_costs")
        tasks = _changing_tasks(selection.project, {key[2:] for key in costs})
        return cls._make(selection, rows, costs, tasks)

    @classmethod
    def of_each(cls, selections: Sequence[Selection]) -> list["Changes"]:
        """The selections are of one project. If it has no changes, one query is enough."""
        has_any = bool(selections) and selections[0].project.git_changes.exists()
        return [cls.of(each) if has_any else cls._make(each, [], {}, []) for each in selections]

    @classmethod
    def by_task(
        cls, selection: Selection, costs: Mapping[str, int], tasks: Collection[str]
    ) -> dict[str, "Changes"]:
        """`costs` are these tasks' entries in the selection's tally of `task_costs`."""
        changes = changes_in(_as_tallied(selection)).filter(task__in=tasks)
        rows = list(changes.values_list("task", "state").annotate(**_COUNTS))
        return {
            task: cls._make(
                selection.narrowed({"task": task or UNSTATED}),
                [row[1:] for row in rows if row[0] == task],
                costs,
                [task],
            )
            for task in tasks
        }

    @classmethod
    def _make(
        cls,
        selection: Selection,
        rows: Collection[tuple[str, int, int]],
        costs: Mapping[str, int],
        tasks: Collection[str],
    ) -> "Changes":
        def total(kind: str) -> int:
            return sum(costs.get(kind + task, 0) for task in tasks)

        return cls(
            selection,
            Counter({state: changes for state, changes, _runs in rows}),
            Counter({state: runs for state, _changes, runs in rows}),
            total(COST) if total(PRICED_SUCCESSES) or total(PRICED_OTHERS) else None,
            bool(total(UNPRICED)),
        )

    def __bool__(self) -> bool:
        return bool(self.by_state)

    def count(self, value: str) -> int:
        """The changes that a value of the `change` filter finds."""
        return sum(self.by_state[state] for state in change_states(value))

    def runs(self, value: str) -> int:
        return sum(self.runs_by_state[state] for state in change_states(value))

    def url(self, value: str) -> str:
        return runs_url(self.selection, change=value)

    @property
    def merge_rate(self) -> Rate:
        return Rate(self.count("merged"), self.count("decided"))

    @property
    def merged(self) -> tuple[Rate, str, str]:
        """The merge rate, and the lists of the runs behind its two counts."""
        return self.merge_rate, self.url("merged"), self.url("decided")

    @property
    def cost_per_merged(self) -> float | None:
        if self.spent is None or not self.count("merged"):
            return None
        return at_least(self.spent / self.count("merged"), self.is_cost_partial)

    @property
    def open_url(self) -> str:
        return self.url("open")

    @property
    def cost_url(self) -> str:
        return runs_url(self.selection, task_makes_changes="true")

    def as_json(self) -> dict[str, Any]:
        each = self.cost_per_merged
        return {
            **{state: self.by_state[state] for state in _STATES},
            "merge_rate": self.merge_rate.value,
            "cost_per_merged_usd": None if each is None else each / 1e9,
        }


def _changing_tasks(project: Project, names: set[str]) -> set[str]:
    """Those of these tasks that have ever made a change."""
    known: dict[str, bool] = {}
    for some in chunked(names):
        tasks = project.tasks.filter(name__in=some)
        known.update(tasks.values_list("name", makes_changes(project, "name")))
    changing = {name for name in known if known[name]}
    # A task has no row before its first run is rolled up, and may have none after its last expires.
    for some in chunked(names - known.keys()):
        changing.update(
            project.git_changes.filter(task__in=some).values_list("task", flat=True).distinct()
        )
    return changing


def _as_tallied(selection: Selection) -> Selection:
    """Less the expired runs whose cost no rollup can give, so that both cover the same runs."""
    since, until, sealed = selection.since, selection.until, selection.project.sealed_before
    if sealed is None:
        return selection
    if dimensions_covering(selection.where.keys()) is None:
        return selection.between(max(since or sealed, sealed), until)
    if since and since < sealed:
        since = start_of(day_of(since - timedelta.resolution) + ONE_DAY)
    if until and until < sealed:
        until = start_of(day_of(until))
    return selection.between(since, until)
