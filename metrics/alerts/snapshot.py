"""A project's state at one moment, as alert rules see it. It makes no queries."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from typing import NamedTuple

from metrics.policy.selectors import Pause
from metrics.statistics import Rate
from metrics.triage.groups import GroupSummary

MOST_RUNS = 330
RECENT_FOR = timedelta(days=1)
LATEST_RUNS = 5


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


class Spending(NamedTuple):
    """In billionths of a dollar."""

    today: int = 0
    budget: int | None = None
    usual_day: float | None = None


@dataclass(frozen=True)
class ProjectSnapshot:
    now: datetime
    target: float
    since: datetime  # When alerts were set up.
    runs: Sequence[LiveRun]  # The latest to finish comes first.
    failures: Sequence[LiveRun]  # Likewise. On a busy project they reach further back.
    heard_at: datetime | None  # The last live report of any outcome.
    awake_since: datetime  # Before this the server was away, and could hear nothing.
    groups: Mapping[str, GroupSummary] = field(default_factory=dict)
    pauses: Sequence[Pause] = ()
    spending: Spending = field(default_factory=Spending)

    def is_recent(self, run: LiveRun) -> bool:
        return run.finished_at >= max(self.since, self.now - RECENT_FOR)

    def success_rate(self, window: int) -> Rate:
        runs = self.runs[:window]
        return Rate(sum(not run.failure_class for run in runs), len(runs))

    @cached_property
    def latest_succeeded(self) -> bool:
        """Whether the very latest runs all succeeded."""
        return self.success_rate(LATEST_RUNS).count == LATEST_RUNS
