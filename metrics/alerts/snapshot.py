"""A project's state at one moment, as alert rules see it. It makes no queries."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from typing import NamedTuple

from metrics.models import Task
from metrics.policy.selectors import Pause, pause_key
from metrics.statistics import Rate, is_due_to_mix, within_tasks
from metrics.triage.groups import GroupSummary
from runs.facts import digest

MOST_RUNS = 330
RECENT_FOR = timedelta(days=1)
LATEST_RUNS = 5
_FEWEST_TO_KNOW_A_TASK = 3


class LiveRun(NamedTuple):
    """A counted run that was not imported."""

    pk: int
    started_at: datetime
    finished_at: datetime
    arrived_at: datetime
    failure_class: str  # Empty for a success.
    failure_group: str
    cause: str
    classes: frozenset[str]  # Of all its errors, also those that it got past.
    internal_classes: frozenset[str] = frozenset()  # Of the errors that its agent retried.
    is_doubtful: bool = False
    task: str = ""


class Spending(NamedTuple):
    """In billionths of a dollar."""

    today: int = 0
    budget: int | None = None
    usual_day: float | None = None
    is_partial: bool = False  # Some of today's calls have no known cost.


@dataclass(frozen=True)
class ProjectSnapshot:
    now: datetime
    target: float
    since: datetime  # When alerts were set up.
    runs: Sequence[LiveRun]  # The latest to finish comes first.
    failures: Sequence[LiveRun]  # Likewise. On a busy project they reach further back.
    heard_at: datetime | None  # The last live report of any outcome.
    awake_since: datetime | None  # Before this the server was away, and could hear nothing.
    groups: Mapping[str, GroupSummary] = field(default_factory=dict)
    pauses: Sequence[Pause] = ()
    spending: Spending = field(default_factory=Spending)
    tasks: Sequence[Task] = ()  # Those that are overdue, and those that an open alert may name.
    task_names: Sequence[str] = ()  # All of them, while an alert about a pause is open.

    @cached_property
    def pause_by_key(self) -> Mapping[str, Pause]:
        return {pause_key(pause.kind, pause.task): pause for pause in self.pauses}

    @cached_property
    def task_by_digest(self) -> Mapping[int, Task]:
        return {digest(task.name): task for task in self.tasks}

    def mix_explains(self, window: int, is_hit: Callable[[LiveRun], bool]) -> bool:
        """Whether the last runs are hit more often only because they are of harder tasks.

        A task with no history is held against all earlier runs, so it can still raise an alert.
        """
        recent, earlier = self.runs[:window], self.runs[window:]
        if not earlier:
            return False

        def rate(runs: Sequence[LiveRun]) -> Rate:
            return Rate(sum(map(is_hit, runs)), len(runs))

        history: dict[str, list[LiveRun]] = defaultdict(list)
        for run in earlier:
            history[run.task].append(run)
        by_task: dict[str | None, list[LiveRun]] = defaultdict(list)
        for run in recent:
            is_known = len(history[run.task]) >= _FEWEST_TO_KNOW_A_TASK
            by_task[run.task if is_known else None].append(run)
        found = within_tasks(
            [
                (rate(runs), rate(earlier if task is None else history[task]))
                for task, runs in by_task.items()
            ]
        )
        if not found or (found.value > 0 and found.is_clear()):
            return False
        return is_due_to_mix(found, rate(recent), rate(earlier))

    @property
    def runs_a_day(self) -> float:
        span = self.runs[0].finished_at - self.runs[-1].finished_at if self.runs else timedelta()
        return len(self.runs) / (max(span, timedelta(minutes=1)) / timedelta(days=1))

    def is_recent(self, run: LiveRun) -> bool:
        return run.finished_at >= max(self.since, self.now - RECENT_FOR)

    def success_rate(self, window: int) -> Rate:
        runs = self.runs[:window]
        return Rate(sum(not run.failure_class for run in runs), len(runs))

    @cached_property
    def latest_succeeded(self) -> bool:
        """Whether the very latest runs all succeeded."""
        return self.success_rate(LATEST_RUNS).count == LATEST_RUNS
