"""What the scale benchmark runs inside `nexusweb shell`: jobs, retention and rebuilding."""

import json
from collections.abc import Callable
from datetime import date
from functools import partial
from statistics import median
from timeit import repeat

from django.utils import timezone
from django.utils.module_loading import import_string

from metrics.alerts.evaluate import check
from metrics.alerts.models import Watch
from metrics.rollups.rebuild import recount
from metrics.tasks.services import mark_changed, update_tasks
from nexusweb.jobs import JOBS
from nexusweb.monitoring.models import Badge
from nexusweb.retention.services import expire
from runs.access.models import Project
from runs.days import ONE_DAY, day_of, today
from runs.selectors.selection import Selection

BADGE = "benchmark"
_WEEK = 7


def prepare() -> None:
    """Switch on what costs extra reads: pauses, a budget and the badge."""
    project = Project.objects.get(slug="sample-1")
    project.policies.update_or_create(
        task=None, defaults={"pause_after": 50, "daily_budget_usd": 10**6}
    )
    Badge.objects.get_or_create(project=project, key=BADGE)
    _derive_tasks(project)


def measure() -> None:
    project = Project.objects.get(slug="sample-1")
    watch = Watch.objects.get_or_create(project=project)[0]
    times = {f"Idle job {name.rpartition('.')[2]}": _ms(import_string(name)) for name in JOBS}
    times["Deriving every task"] = _ms(partial(_derive_tasks, project))
    times["Checking the alert rules"] = _ms(lambda: check(watch, now=timezone.now()))

    oldest = day_of(Selection(project).runs().last().started_at)
    for name, first in (("oldest", oldest), ("latest", today() - _WEEK * ONE_DAY)):
        times[f"Rebuilding the {name} week's rollups"] = _ms(partial(_recount, project, first), 1)

    for name, days in (("log", 365), ("run", (today() - oldest).days)):
        setattr(project, f"{name}_retention_days", days - _WEEK)
        times[f"Retention, a week of {name}s"] = _ms(partial(expire, project), 1)
    times["Retention, with nothing due"] = _ms(partial(expire, project))
    print(json.dumps(times))


def _derive_tasks(project: Project) -> None:
    mark_changed(project.tasks.all())
    update_tasks()


def _recount(project: Project, first: date) -> None:
    for days in range(_WEEK):
        recount(project, first + days * ONE_DAY)


def _ms(work: Callable[[], object], samples: int = 3) -> float:
    return median(repeat(work, number=1, repeat=samples)) * 1000
