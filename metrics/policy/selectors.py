"""A project's policy as it stands."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from operator import attrgetter
from typing import Literal, NamedTuple

from django.db.models import Count, Q, QuerySet, Sum, TextField
from django.db.models.functions import Cast
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from metrics.models import Task
from metrics.policy.models import Policy
from metrics.tasks.selectors import task_named, tasks_of
from nexuscore.core.retry.policy import ProjectPolicy
from runs.access.models import Project
from runs.days import ONE_DAY, day_of, start_of
from runs.facts import COUNTED, digest
from runs.models import Run, RunTag
from runs.templatetags.formats import at_least, class_name, cost, number

FIRST_WAIT = timedelta(minutes=5)
_LONGEST_WAIT = timedelta(days=1)
_MOST_DOUBLINGS = 10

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


def pause_key(kind: PauseKind, task: str | None) -> str:
    """Alerts store it, so it holds no reported text."""
    return str(digest(kind, repr(task)))


class Spend(NamedTuple):
    """What today's live runs have cost, and how many of them finished without a known cost."""

    nano_usd: int
    unknown_runs: int
    is_partial: bool

    @property
    def text(self) -> str:
        return cost(at_least(self.nano_usd, self.is_partial))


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
        delays = shared.class_delays | own.class_delays
        return ProjectPolicy(limits, own.base_delay or shared.base_delay, delays)

    def pause(self, task: str) -> Pause | None:
        return self._by_hand(None) or self._by_hand(task) or self.over_budget or self._failing(task)

    def pauses(self) -> list[Pause]:
        found = [self.over_budget, *map(self._by_hand, self.rows)]
        if self.shared.pause_after:
            tasks = tasks_of(self.project, Q(paused_at__isnull=False))
            found += map(self._after_failures, sorted(tasks, key=attrgetter("name")))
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
        partial = Count("pk", filter=Q(text__contains='"cost_partial":'))
        today = today.annotate(text=Cast("activity", TextField()))
        found = today.aggregate(known=Sum("cost_nano_usd"), unknown=unknown, partial=partial)
        # A run that began on an earlier day notes what it has spent on each later one.
        day = str(day_of(self.now))
        tags = RunTag.objects.filter(project=self.project, digest=digest("spent_on", day))
        earlier = tags.filter(started_at__lt=midnight, run__imported=False)
        activities = earlier.values_list("run__activity", flat=True)
        carried_on = sum(activity.get(f"spent_on={day}", 0) for activity in activities)
        is_partial = bool(found["partial"]) or any("cost_partial" in each for each in activities)
        return Spend(int(found["known"] or 0) + carried_on, found["unknown"], is_partial)

    @cached_property
    def over_budget(self) -> Pause | None:
        budget, today = self.shared.daily_budget_usd, day_of(self.now)
        if not budget or self.is_budget_lifted:
            return None
        if self.spend.nano_usd < (limit := round(budget * 1e9)):
            return None
        reason = _("Today’s runs have cost %(spent)s, and the daily budget is %(budget)s.")
        reason %= {"spent": self.spend.text, "budget": cost(limit)}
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

    def _failing(self, name: str) -> Pause | None:
        task = task_named(self.project, name) if self.shared.pause_after else None
        return self._after_failures(task) if task else None

    def _after_failures(self, task: Task) -> Pause | None:
        if not (since := task.paused_at):
            return None
        reason = ngettext(
            "%(count)s run has failed (%(class)s), with no success since.",
            "%(count)s runs have failed in the same way (%(class)s), with no success since.",
            task.pause_failures,
        ) % {"count": number(task.pause_failures), "class": class_name(task.pause_class)}
        until = self._next_trial(task.name, since, task.last_failure_at or since)
        is_due = until <= self.now
        return Pause("failures", task.name, reason, since, until, task.pause_group, is_due)

    def _next_trial(self, task: str, since: datetime, last_failure: datetime) -> datetime:
        """A claim holds while its run is running. If that never reports, it lapses."""
        row, trials = self.row(task), self.trials(task, since)
        wait: timedelta = min(FIRST_WAIT * 2 ** min(trials, _MOST_DOUBLINGS), _LONGEST_WAIT)
        if trials and row.trial_run_id in self._running_trials:
            return self.now + wait
        return max(last_failure, row.trial_at or since) + wait

    @cached_property
    def _running_trials(self) -> set[str]:
        claimed = self.project.policies.values("trial_run_id")
        running = self.project.runs.filter(run_id__in=claimed, outcome="running")
        return set(running.values_list("run_id", flat=True))

    def _live(self) -> QuerySet[Run]:
        return self.project.runs.filter(imported=False).order_by("-started_at", "-id")


def corrections_of(project: Project) -> dict[str, str]:
    """The classes that people have given whole failure groups, by each key that leads to one."""
    corrected = project.links.exclude(group__original_class="")
    return dict(corrected.values_list("key", "group__error_class"))
