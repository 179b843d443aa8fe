"""Every task of a selection, those in trouble first."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from django.db.models import Q
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from metrics.dashboards.figures import Share
from metrics.dashboards.wording import Name, Sentence
from metrics.models import Task
from metrics.rollups.query import daily_tallies
from metrics.rollups.tallies import COST, PRICED_OTHERS, PRICED_SUCCESSES, UNCOUNTED
from metrics.statistics import Rate, change
from metrics.tasks.results import Judgement, Results, judge
from metrics.tasks.selectors import tasks_of
from runs.days import today
from runs.facts import dimension_value
from runs.selectors.selection import RECENT_WINDOW, Selection
from runs.selectors.urls import page_url, runs_url
from runs.templatetags.formats import moment, number, percent

_NO_RUNS = Rate(0, 0)
_FEWEST_FAILURES_FOR_A_FALL = 3


class TaskTrends:
    """Each task's runs in `late`, set against its runs in `early`."""

    def __init__(self, late: Results, early: Results) -> None:
        self.late, self.early = late, early

    def of(self, task: str, *, comparisons: int) -> Judgement | None:
        return judge(self.late.only(task), self.early.only(task), comparisons=comparisons)

    def has_fallen(self, task: str, *, comparisons: int) -> bool:
        late, early = (side.by_task.get(task, _NO_RUNS) for side in (self.late, self.early))
        if late.of - late.count < _FEWEST_FAILURES_FOR_A_FALL or not (late.interval and early):
            return False
        # Far quicker than the test, which few tasks then need.
        if late.interval.high >= early.count / early.of:
            return False
        found = change(late, early, comparisons=comparisons)
        return bool(found and found.tone == "bad")


@dataclass
class TaskRow:
    listing: "TaskList"
    task: Task
    rate: Rate
    costs: Counter[str] | None = None  # Read only for the rows that are shown.

    @cached_property
    def selection(self) -> Selection:
        return self.listing.selection.narrowed({"task": self.task.title})

    @property
    def url(self) -> str:
        return page_url("project", self.selection)

    @property
    def success(self) -> Share:
        url = runs_url(self.selection)
        return Share(self.rate, f"{url}&outcome=succeeded", f"{url}&outcome=counted")

    @property
    def works(self) -> Literal["always", "sometimes", "never", ""]:
        if not self.rate:
            return ""
        if self.rate.count == self.rate.of:
            return "always"
        return "sometimes" if self.rate.count else "never"

    @cached_property
    def trouble(self) -> Literal["missed", "below_target", "falling", ""]:
        listing = self.listing
        if self.task.is_retired:
            return ""
        if self.task.is_missed:
            return "missed"
        if self.rate.value is not None and self.rate.value < listing.selection.project.target_rate:
            return "below_target"
        is_falling = listing.trends.has_fallen(self.task.name, comparisons=listing.comparisons)
        return "falling" if is_falling else ""

    @cached_property
    def trend(self) -> Judgement | None:
        return self.listing.trends.of(self.task.name, comparisons=self.listing.comparisons)

    @property
    def spent(self) -> int | None:
        """By runs of every outcome, in billionths of a dollar."""
        costs = self.costs or Counter()
        return costs[COST] if costs[PRICED_SUCCESSES] or costs[PRICED_OTHERS] else None

    @property
    def spent_per_success(self) -> float | None:
        known = self.costs[PRICED_SUCCESSES] if self.costs else 0
        return (self.spent or 0) / known if known else None

    @cached_property
    def latest(self) -> list[str]:
        """The results of its last counted runs, oldest first, whatever the range."""
        runs = self.selection.between(None, None).runs().exclude(counted_at=None)
        rows = list(runs.values_list("outcome", "first_try")[:RECENT_WINDOW])
        return [
            "recovered" if outcome == "succeeded" and not first_try else outcome
            for outcome, first_try in reversed(rows)
        ]

    @property
    def latest_failures(self) -> int:
        return self.latest.count("failed")

    @property
    def latest_url(self) -> str:
        return runs_url(self.selection, recent="latest")


class TaskList:
    def __init__(self, selection: Selection) -> None:
        self.selection = selection
        results = Results.of(selection)
        days = [day for day, _sign, _counts in results.cells] or [today()]
        turn = max(days) - (max(days) - min(days)) // 4
        self.trends = TaskTrends(results.between(turn, None), results.between(None, turn))
        self.results = Results.together([self.trends.late, self.trends.early])
        self.comparisons = max(1, len(self.results.by_task))

    @cached_property
    def rows(self) -> list[TaskRow]:
        rates = self.results.by_task
        rows = [TaskRow(self, task, rates.get(task.name, _NO_RUNS)) for task in self._tasks()]
        return sorted(rows, key=_rank)

    def matching(self, text: str) -> list[TaskRow]:
        return [row for row in self.rows if text.casefold() in row.task.title.casefold()]

    def with_costs(self, rows: Sequence[TaskRow]) -> Sequence[TaskRow]:
        days = [counts for _, _, counts in daily_tallies(self.selection, "task_costs", None)]
        for row in rows:
            keys = {kind: kind + row.task.name for kind in (COST, PRICED_SUCCESSES, PRICED_OTHERS)}
            row.costs = Counter({k: sum(d.get(key, 0) for d in days) for k, key in keys.items()})
        return rows

    def answer(self) -> Sentence:
        if not self.rows:
            return Sentence(_("No task has runs that match."))
        worst = self.rows[0]
        name = Name(worst.task.title)
        match worst.trouble:
            case "missed":
                return missed_words(worst.task)
            case "below_target":
                words = _("%(task)s needs attention: %(rate)s of its runs succeeded.")
                return Sentence(words, task=name, rate=worst.success.link)
            case "falling":
                return Sentence(_("%(task)s has been failing more often lately."), task=name)
        if not any(row.rate and not row.task.is_retired for row in self.rows):
            return Sentence(_("No run in this range has succeeded or failed."))
        words = _("Every task with runs in this range meets the target of %(target)s.")
        return Sentence(words, target=percent(self.selection.project.target_rate))

    def detail(self) -> Sentence | None:
        if not (others := sum(bool(row.trouble) for row in self.rows[1:])):
            return None
        words = ngettext(
            "%(count)s other task needs attention too.",
            "%(count)s other tasks need attention too.",
            others,
        )
        return Sentence(words, count=number(others))

    def _tasks(self) -> list[Task]:
        """A task without runs in the range is listed too, unless a filter rules it out."""
        project, where = self.selection.project, self.selection.where
        only = Q(name=dimension_value(where["task"])) if "task" in where else None
        known = {task.name: task for task in tasks_of(project, only)}
        uncounted = (key[2:] for key, n in self.results.total.items() if n and key[:2] == UNCOUNTED)
        names = {*self.results.by_task, *uncounted}
        if where.keys() <= {"task"}:
            names |= known.keys() & {dimension_value(where["task"])} if where else known.keys()
        elif missed := [name for name, task in known.items() if task.is_missed]:
            ever = self.selection.between(None, None).runs().filter(task__in=missed)
            names |= set(ever.order_by().values_list("task", flat=True).distinct())
        return [known.get(name) or Task(project=project, name=name) for name in names]


def missed_words(task: Task) -> Sentence:
    words = _("%(task)s missed its run of %(time)s.")
    return Sentence(words, task=Name(task.title), time=moment(task.expected_at))


def worst_first(rate: Rate) -> float:
    """The top of the interval, so that 0 of 6 comes before 0 of 1."""
    return rate.interval.high if rate.interval else 2


def _rank(row: TaskRow) -> tuple[bool, int, float, str]:
    order = ("missed", "below_target", "falling", "").index(row.trouble)
    if row.trouble:
        return False, order, worst_first(row.rate), row.task.name
    return (
        row.task.is_retired,
        order,
        2 if row.rate.value is None else row.rate.value,
        row.task.name,
    )
