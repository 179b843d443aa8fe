"""Take a snapshot of a project. Each query reads a bounded part of one index."""

from collections import Counter
from dataclasses import replace
from datetime import datetime
from operator import attrgetter
from statistics import median

from django.db.models import Q, QuerySet

from metrics.alerts.incidents import AlertState
from metrics.alerts.models import Watch
from metrics.alerts.rules.missed import Missed
from metrics.alerts.rules.paused import Paused
from metrics.alerts.snapshot import MOST_RUNS, LiveRun, ProjectSnapshot, Spending
from metrics.models import Task
from metrics.policy.selectors import Policies
from metrics.rollups.query import tally_by_day
from metrics.rollups.tallies import total_cost, under
from metrics.tasks.selectors import tasks_of
from metrics.triage.groups import summarise
from runs.days import ONE_DAY, day_of, start_of
from runs.models import Run
from runs.selectors.selection import Selection

# How many imported runs may lie among the latest live ones before those are out of sight.
_REACH = 5000
_USUAL_DAYS = 14


def take_snapshot(watch: Watch, memory: AlertState, *, now: datetime) -> ProjectSnapshot:
    project = watch.project
    rated = project.runs.filter(Selection(project).in_rates())
    runs = _live(_latest(rated.filter(counted_at__isnull=False), "counted_at"))
    failures = _live(_latest(rated.filter(outcome="failed"), "started_at"))
    contacts = _latest(project.runs.all(), "started_at").values_list("last_contact_at", flat=True)
    heard = [memory.heard_at, *contacts[:1], *(run.arrived_at for run in runs)]
    heard_at = max(filter(None, heard), default=None)
    snapshot = ProjectSnapshot(
        now, project.target_rate, watch.since, runs, failures, heard_at, memory.awake_since
    )
    keys = sorted({run.failure_group for run in failures if snapshot.is_recent(run)})
    groups = summarise(Selection(project), keys, Counter()) if keys else []
    policies = Policies(project, now)
    return replace(
        snapshot,
        groups={group.key: group for group in groups},
        pauses=policies.pauses(),
        spending=_spending(policies),
        tasks=_tasks(watch, memory, now),
        task_names=_task_names(policies, memory),
    )


def _task_names(policies: Policies, memory: AlertState) -> list[str]:
    if not any(incident.first.rule == Paused.name for incident in memory.incidents):
        return []
    have_run = policies.project.tasks.values_list("name", flat=True)
    return [*have_run, *(name for name in policies.rows if name is not None)]


def _tasks(watch: Watch, memory: AlertState, now: datetime) -> list[Task]:
    """Those that are overdue, and those that have run since an open alert named them."""
    findings = (found for incident in memory.incidents for found in incident.findings.values())
    wanted = Q(overdue_at__lte=now)
    if since := min((found.since for found in findings if found.rule == Missed.name), default=None):
        wanted |= Q(last_live_at__gt=since)
    return tasks_of(watch.project, wanted)


def _spending(policies: Policies) -> Spending:
    today, budget = day_of(policies.now), policies.shared.daily_budget_usd
    before = Selection(policies.project, start_of(today - _USUAL_DAYS * ONE_DAY), start_of(today))
    days = [cost for day in tally_by_day(before).values() if (cost := total_cost(day))]
    usual = median(days) if 2 * len(days) >= _USUAL_DAYS else None
    limit = round(budget * 1e9) if budget else None
    return Spending(policies.spend.nano_usd, limit, usual, policies.spend.is_partial)


def _latest(runs: QuerySet[Run], column: str) -> QuerySet[Run]:
    runs = runs.order_by(f"-{column}")
    for floor in runs.values_list(column, flat=True)[_REACH : _REACH + 1]:
        runs = runs.filter(**{f"{column}__gte": floor})
    return runs.filter(imported=False)


def _live(runs: QuerySet[Run]) -> list[LiveRun]:
    rows = runs.values_list(
        *("pk", "started_at", "counted_at", "last_contact_at"),
        *("failure_class", "failure_group", "cause", "errors", "activity", "task"),
    )
    live = []
    for pk, started_at, finished_at, arrived_at, *ending, errors, activity, task in rows[
        :MOST_RUNS
    ]:
        blamed, group, cause = ending
        inside = frozenset(under(activity, "internal:retries")), "doubtful=true" in activity
        classes = frozenset({blamed, *(error[0] for error in errors)} - {""})
        # A sender whose clock is ahead must not hold the place of the latest run.
        finished_at = min(finished_at, arrived_at)
        times = started_at, finished_at, arrived_at
        live.append(LiveRun(pk, *times, blamed, group, cause, classes, *inside, task))
    return sorted(live, key=attrgetter("finished_at", "pk"), reverse=True)
