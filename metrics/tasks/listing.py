"""Every task of a selection, those in trouble first."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Literal

from django.db.models import OuterRef, Q, Subquery
from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from metrics.changes import Changes
from metrics.dashboards.figures import Figures, Share
from metrics.dashboards.wording import Name, Sentence
from metrics.models import Task
from metrics.rollups.query import daily_tallies
from metrics.rollups.tallies import COST, PRICED_OTHERS, PRICED_SUCCESSES, UNCOUNTED, UNPRICED
from metrics.statistics import Rate, change
from metrics.tasks.results import Judgement, Results, judge
from metrics.tasks.selectors import tasks_of
from runs.days import today
from runs.facts import UNSTATED, dimension_value
from runs.selectors.selection import RECENT_WINDOW, Selection
from runs.selectors.urls import page_url, runs_url
from runs.templatetags.formats import at_least, moment, number, percent

# A missed task is listed under a filter that it matched this long before its last run, or later.
_MATCHED_WITHIN = timedelta(days=90)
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
    name: str
    rate: Rate
    # Unless the task is missed or retired, these are read only for the rows that are shown.
    task: Task | None = None
    costs: Counter[str] | None = None
    changes: Changes | None = None

    @property
    def title(self) -> str:
        return self.name or UNSTATED

    @property
    def is_retired(self) -> bool:
        return bool(self.task and self.task.is_retired)

    @cached_property
    def selection(self) -> Selection:
        return self.listing.selection.narrowed({"task": self.title})

    @property
    def url(self) -> str:
        return page_url("project", self.selection)

    @property
    def success(self) -> Share:
        url = runs_url(self.selection)
        succeeded = f"{url}&outcome=succeeded{self.listing.whole.only_rated}"
        return Share(self.rate, succeeded, f"{url}&outcome=counted")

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
        if self.is_retired:
            return ""
        if self.task and self.task.is_missed:
            return "missed"
        if self.rate.value is not None and self.rate.value < listing.selection.project.target_rate:
            return "below_target"
        is_falling = listing.trends.has_fallen(self.name, comparisons=listing.comparisons)
        return "falling" if is_falling else ""

    @cached_property
    def trend(self) -> Judgement | None:
        return self.listing.trends.of(self.name, comparisons=self.listing.comparisons)

    @property
    def spent(self) -> int | None:
        """By runs of every outcome, in billionths of a dollar."""
        costs = self.costs or Counter()
        return costs[COST] if costs[PRICED_SUCCESSES] or costs[PRICED_OTHERS] else None

    @property
    def spent_per_success(self) -> float | None:
        known = self.costs[PRICED_SUCCESSES] if self.costs else 0
        each = (self.spent or 0) / known if known else None
        return at_least(each, self.costs and self.costs[UNPRICED])

    @cached_property
    def latest(self) -> list[str]:
        """The results of its last counted runs, oldest first, whatever the range."""
        runs = self.selection.between(None, None).runs().exclude(counted_at=None)
        runs = runs.filter(self.selection.in_rates())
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
    def whole(self) -> Figures:
        return Figures.of(self.selection)

    @cached_property
    def rows(self) -> list[TaskRow]:
        rates = self.results.by_task
        notable = Q(overdue_at__lte=timezone.now()) | Q(retired_at__isnull=False)
        tasks = {task.name: task for task in tasks_of(self.selection.project, notable)}
        rows = [
            TaskRow(self, name, rates.get(name, _NO_RUNS), tasks.get(name))
            for name in self._names(tasks)
        ]
        return sorted(rows, key=_rank)

    def matching(self, text: str) -> list[TaskRow]:
        return [row for row in self.rows if text.casefold() in row.title.casefold()]

    def in_full(self, rows: Sequence[TaskRow]) -> Sequence[TaskRow]:
        days = [counts for _, _, counts in daily_tallies(self.selection, "task_costs", None)]
        wanted = Q(name__in=[row.name for row in rows if not row.task])
        tasks = {task.name: task for task in tasks_of(self.selection.project, wanted)}
        for row in rows:
            row.task = row.task or tasks.get(row.name) or Task(name=row.name)
            kinds = (COST, PRICED_SUCCESSES, PRICED_OTHERS, UNPRICED)
            keys = {kind: kind + row.name for kind in kinds}
            row.costs = Counter({k: sum(d.get(key, 0) for d in days) for k, key in keys.items()})
        costs = {kind + row.name: n for row in rows for kind, n in (row.costs or {}).items()}
        changes = Changes.by_task(self.selection, costs, [row.name for row in rows])
        for row in rows:
            row.changes = changes[row.name]
        return rows

    def answer(self) -> Sentence:
        if not self.rows:
            return Sentence(_("No task has runs that match."))
        worst = self.rows[0]
        name = Name(worst.title)
        match worst.trouble:
            case "missed" if worst.task:
                return missed_words(worst.task)
            case "below_target" if not worst.name:
                words = _("Runs that state no task need attention: %(rate)s of them succeeded.")
                return Sentence(words, rate=worst.success.link)
            case "below_target":
                words = _("%(task)s needs attention: %(rate)s of its runs succeeded.")
                return Sentence(words, task=name, rate=worst.success.link)
            case "falling":
                return Sentence(_("%(task)s has been failing more often lately."), task=name)
        if not any(row.rate and not row.is_retired for row in self.rows):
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

    def _names(self, notable: Mapping[str, Task]) -> set[str]:
        """A task without runs in the range is listed too, unless a filter rules it out."""
        project, where = self.selection.project, self.selection.where
        uncounted = (key[2:] for key in self.results.total if key.startswith(UNCOUNTED))
        names = {
            *self.results.by_task,
            *(n for n in uncounted if self.results.total[UNCOUNTED + n]),
        }
        if where.keys() <= {"task"}:
            known = {
                *notable,
                *project.tasks.filter(changed_at=None).values_list("name", flat=True),
            }
            return names | (known & {dimension_value(where["task"])} if where else known)
        missed = [task for name, task in notable.items() if task.is_missed and name not in names]
        lasts = (task.last_run_at for task in missed if task.last_run_at)
        since = min(lasts, default=timezone.now()) - _MATCHED_WITHIN
        matches = self.selection.between(since, None).runs().values_list("task", flat=True)
        # For each task, its latest match is enough. A new one has no row yet, and few runs.
        stored = project.tasks.filter(pk__in=[task.pk for task in missed if task.pk])
        latest = stored.values_list(Subquery(matches.filter(task=OuterRef("name"))[:1]), flat=True)
        new = matches.filter(task__in=[task.name for task in missed if not task.pk])
        return names | {name for name in (*latest, *new.order_by().distinct()) if name is not None}


def missed_words(task: Task) -> Sentence:
    words = _("%(task)s missed its run of %(time)s.")
    return Sentence(words, task=Name(task.title), time=moment(task.expected_at))


def worst_first(rate: Rate) -> float:
    """The top of the interval, so that 0 of 6 comes before 0 of 1."""
    return rate.interval.high if rate.interval else 2


def _rank(row: TaskRow) -> tuple[bool, int, float, str]:
    order = ("missed", "below_target", "falling", "").index(row.trouble)
    if row.trouble:
        return False, order, worst_first(row.rate), row.name
    return (
        row.is_retired,
        order,
        2 if row.rate.value is None else row.rate.value,
        row.name,
    )
