"""A project's policy as it stands. It reads the runs themselves, so no report is missed."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import Literal, NamedTuple

from django.db.models import Count, Q, QuerySet, Sum
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from metrics.policy.models import Policy
from nexuscore.core.retry.policy import ProjectPolicy
from runs.access.models import Project
from runs.days import ONE_DAY, day_of, start_of
from runs.facts import COUNTED, digest
from runs.models import FailureGroup, Run, RunTag
from runs.selectors.selection import Selection
from runs.templatetags.formats import class_name, cost, number

FIRST_WAIT = timedelta(minutes=5)
_LONGEST_WAIT = timedelta(days=1)
_MOST_DOUBLINGS = 10
_MOST_FAILURES = 2000
# Runs are indexed by their start, and one that started earlier can finish later.
_OVERLAPPING_RUNS = 50

PauseKind = Literal["manual", "budget", "failures"]


@dataclass(frozen=True)
class Pause:
    kind: PauseKind
    task: str | None  # None stands for every task.
    reason: str
    since: datetime
    until: datetime | None = None
    group: str = ""
    trial_due: bool = False


class Spend(NamedTuple):
    """What today's live runs have cost, and how many of them finished without a known cost."""

    nano_usd: int
    unknown_runs: int


class _Failure(NamedTuple):
    at: datetime
    group: str
    error_class: str


class Policies:
    """One query, unless the project has a budget or pauses after failures."""

    def __init__(
        self, project: Project, now: datetime, rows: Iterable[Policy] | None = None
    ) -> None:
        self.project, self.now = project, now
        self.rows = {row.task: row for row in (project.policies.all() if rows is None else rows)}
        self.shared = self.row(None)

    def row(self, task: str | None) -> Policy:
        return self.rows.get(task) or Policy(project=self.project, task=task)

    def limits(self, task: str | None) -> ProjectPolicy:
        own, shared = self.row(task), self.shared
        limits = shared.class_limits | own.class_limits
        return ProjectPolicy(limits, own.base_delay or shared.base_delay)

    def pause(self, task: str) -> Pause | None:
        return self._by_hand(None) or self._by_hand(task) or self.over_budget or self._failing(task)

    def pauses(self) -> list[Pause]:
        found = [self.over_budget, *map(self._by_hand, self.rows)]
        if self.shared.pause_after:
            failed = self._live().filter(outcome="failed").values_list("task", flat=True)
            tasks = Counter(failed[:_MOST_FAILURES])
            suspects = (task for task, runs in tasks.items() if runs >= self.shared.pause_after)
            found += map(self._failing, suspects)
        return [pause for pause in found if pause]

    def pauses_of(self, task: str | None) -> list[Pause]:
        """Those of this task itself or, without one, of the project itself."""
        automatic = self.over_budget if task is None else self._failing(task)
        return [pause for pause in (self._by_hand(task), automatic) if pause]

    @property
    def is_budget_lifted(self) -> bool:
        return self.shared.budget_lifted_on == day_of(self.now)

    @cached_property
    def spend(self) -> Spend:
        midnight = start_of(day_of(self.now))
        today = self._live().filter(started_at__gte=midnight, started_at__lt=self._next_midnight)
        unknown = Count("pk", filter=Q(cost_nano_usd=None, outcome__in=COUNTED))
        found = today.aggregate(known=Sum("cost_nano_usd"), unknown=unknown)
        # A run that began on an earlier day notes what it has spent on each later one.
        day = str(day_of(self.now))
        tags = RunTag.objects.filter(project=self.project, digest=digest("spent_on", day))
        earlier = tags.filter(started_at__lt=midnight, run__imported=False)
        activities = earlier.values_list("run__activity", flat=True)
        carried_on = sum(activity.get(f"spent_on={day}", 0) for activity in activities)
        return Spend(int(found["known"] or 0) + carried_on, found["unknown"])

    @cached_property
    def over_budget(self) -> Pause | None:
        budget, today = self.shared.daily_budget_usd, day_of(self.now)
        if not budget or self.is_budget_lifted:
            return None
        if self.spend.nano_usd < (limit := round(budget * 1e9)):
            return None
        reason = _("Today’s runs have cost %(spent)s, and the daily budget is %(budget)s.")
        reason %= {"spent": cost(self.spend.nano_usd), "budget": cost(limit)}
        if unknown := self.spend.unknown_runs:
            more = ngettext(
                "%(count)s run had no known cost.", "%(count)s runs had no known cost.", unknown
            )
            reason += " " + more % {"count": number(unknown)}
        return Pause("budget", None, reason, start_of(today), self._next_midnight)

    def trials(self, task: str, since: datetime) -> int:
        """How many trial runs the pause that began at `since` has had."""
        row = self.row(task)
        return row.trials if row.trial_at and row.trial_at >= since else 0

    @property
    def _next_midnight(self) -> datetime:
        return start_of(day_of(self.now) + ONE_DAY)

    def _by_hand(self, task: str | None) -> Pause | None:
        since = self.row(task).paused_at
        return Pause("manual", task, _("An admin paused it."), since) if since else None

    def _failing(self, task: str) -> Pause | None:
        if not (limit := self.shared.pause_after):
            return None
        failures, seen = self._failures_since_success(task), Counter[str]()
        for failure in failures:
            seen[failure.group] += 1
            if seen[failure.group] == limit:
                break
        else:
            return None
        count = sum(each.group == failure.group for each in failures)
        reason = ngettext(
            "%(count)s run has failed (%(class)s), with no success since.",
            "%(count)s runs have failed in the same way (%(class)s), with no success since.",
            count,
        ) % {"count": number(count), "class": class_name(failure.error_class)}
        until = self._next_trial(task, failure.at, failures[-1].at)
        return Pause("failures", task, reason, failure.at, until, failure.group, until <= self.now)

    def _next_trial(self, task: str, since: datetime, last_failure: datetime) -> datetime:
        """A claim holds while its run is running. If that never reports, it lapses."""
        row, trials = self.row(task), self.trials(task, since)
        wait: timedelta = min(FIRST_WAIT * 2 ** min(trials, _MOST_DOUBLINGS), _LONGEST_WAIT)
        if trials and self.project.runs.filter(run_id=row.trial_run_id, outcome="running").exists():
            return self.now + wait
        return max(last_failure, row.trial_at or since) + wait

    def _failures_since_success(self, task: str) -> list[_Failure]:
        runs = self._live().filter(Selection(self.project).in_rates(), task=task)
        times = ("counted_at", "last_contact_at")
        successes = runs.filter(outcome="succeeded").values_list(*times)[:_OVERLAPPING_RUNS]
        # A sender's clock can be ahead, so nothing counts as later than its arrival.
        resets = [*map(min, successes), self.shared.resumed_at, self.row(task).resumed_at]
        since = max(filter(None, resets), default=None)
        ignored = self.project.groups.filter(state=FailureGroup.State.IGNORED).values("key")
        failed = runs.filter(outcome="failed").exclude(failure_group__in=ignored)
        if since:
            failed = failed.filter(started_at__gte=since - timedelta(0, self.project.longest_run_s))
        rows = failed.values_list(*times, "failure_group", "failure_class")[:_MOST_FAILURES]
        found = sorted(_Failure(min(ended, arrived), *cause) for ended, arrived, *cause in rows)
        return [failure for failure in found if not since or failure.at > since]

    def _live(self) -> QuerySet[Run]:
        return self.project.runs.filter(imported=False).order_by("-started_at", "-id")
