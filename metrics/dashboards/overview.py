"""Which project needs attention?"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cached_property
from typing import Literal, get_args

from django.db.models import OuterRef, QuerySet, Subquery
from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from metrics.dashboards.figures import Figures, Share
from metrics.dashboards.recent import Window, is_silent, latest_window
from metrics.dashboards.wording import Link, Name, Sentence
from metrics.models import Task
from metrics.policy.models import Policy
from metrics.policy.selectors import Pause, Policies
from metrics.rollups.query import tally_by_project
from metrics.statistics import Rate
from metrics.summary import recent_runs
from metrics.tasks.results import Judgement, Results, judge
from metrics.tasks.selectors import missed_by_project
from runs.access.models import Project
from runs.days import start_of, today
from runs.models import Run
from runs.selectors.selection import Selection
from runs.templatetags.formats import day, moment, number, percent

PAGE_PROJECTS = 20
_WEEK = timedelta(days=7)

# The worst first.
State = Literal[
    "paused", "failing", "missed", "bad_week", "silent", "unfinished", "on_target", "empty"
]


@dataclass(frozen=True)
class ProjectHealth:
    """Its fields are enough to rank it. The rest is read only for the projects that are shown."""

    project: Project
    recent: Sequence[tuple[str, datetime]]
    week: Figures
    pauses: list[Pause]
    last_run_at: datetime | None
    missed: list[Task]

    @cached_property
    def rate(self) -> Rate:
        return Rate(sum(outcome == "succeeded" for outcome, _at in self.recent), len(self.recent))

    @cached_property
    def state(self) -> State:
        if self.pauses:
            return "paused"
        finished = [at for _outcome, at in self.recent]
        if self.last_run_at and is_silent(self.last_run_at, finished):
            return "silent"
        if finished and is_silent(finished[0], finished):
            return "unfinished"
        if self.misses_target:
            return "failing"
        if self.missed:
            return "missed"
        if self.week.success.misses(self.project.target_rate):
            return "bad_week"
        if self.rate:
            return "on_target"
        return "silent" if self.project.sealed_before and not self.last_run_at else "empty"

    @property
    def needs_attention(self) -> bool:
        return self.state not in ("on_target", "empty")

    @property
    def misses_target(self) -> bool:
        return self.rate.value is not None and self.rate.value < self.project.target_rate

    @cached_property
    def window(self) -> Window:
        return latest_window(Selection(self.project))

    @cached_property
    def last_run(self) -> Run | None:
        return Selection(self.project).runs().only("project", "started_at").first()

    @cached_property
    def week_before(self) -> Figures:
        since = start_of(_first_of_seven_days() - _WEEK)
        return Figures.of(Selection(self.project, since, self.week.selection.since))

    @cached_property
    def change(self) -> Judgement | None:
        if not (self.week.success.rate and self.week_before.success.rate):
            return None
        first = _first_of_seven_days()
        both = Results.of(Selection(self.project, start_of(first - _WEEK)))
        return judge(both.between(first, None), both.between(None, first))

    @property
    def top_failure(self) -> tuple[str, Share] | None:
        """Of the runs that the project's state rests on."""
        return next(iter((self.week if self.state == "bad_week" else self.window).endings), None)


def last_seven_days(selection: Selection) -> Selection:
    return selection.between(start_of(_first_of_seven_days()), None)


def _first_of_seven_days() -> date:
    return today() - _WEEK + timedelta(days=1)


def project_health(visible: QuerySet[Project]) -> list[ProjectHealth]:
    """The worst first."""
    starts = Run.objects.filter(project=OuterRef("pk")).order_by("-started_at").values("started_at")
    projects = list(visible.annotate(last_run_at=Subquery(starts[:1])))
    weeks, policies = tally_by_project(projects, _first_of_seven_days()), defaultdict(list)
    for policy in Policy.objects.filter(project__in=projects):
        policies[policy.project_id].append(policy)
    missed = missed_by_project(projects)
    found = [
        ProjectHealth(
            project,
            recent_runs(project, "outcome, counted_at"),
            Figures(last_seven_days(Selection(project)), weeks[project.pk]),
            Policies(project, timezone.now(), rows).pauses()
            if (rows := policies[project.pk])
            else [],
            project.last_run_at,
            missed.get(project.pk, []),
        )
        for project in projects
    ]
    return sorted(found, key=lambda each: (get_args(State).index(each.state), each.rate.value or 0))


def answer(ranked: list[ProjectHealth]) -> Sentence:
    worst = ranked[0]
    name = Name(worst.project.name)
    match worst.state:
        case "empty":
            return Sentence(_("No run has succeeded or failed yet."))
        case "on_target":
            words = _("Nothing needs attention: every project with runs is meeting its target.")
            return Sentence(words)
        case "paused":
            return Sentence(_("%(project)s needs attention: runs are paused."), project=name)
        case "silent":
            words = _("%(project)s needs attention: no run has come since %(day)s.")
            since = worst.last_run_at or worst.project.sealed_before
            return Sentence(words, project=name, day=day(since))
        case "unfinished":
            words = _("%(project)s needs attention: no run has succeeded or failed since %(day)s.")
            return Sentence(words, project=name, day=day(worst.window.runs[-1].counted_at))
        case "missed":
            words = _("%(project)s needs attention: %(task)s missed its run of %(time)s.")
            task = worst.missed[0]
            return Sentence(
                words, project=name, task=Name(task.title), time=moment(task.expected_at)
            )
        case "bad_week":
            words = _("%(project)s had a bad week: %(rate)s of runs succeeded in the last 7 days.")
            return Sentence(words, project=name, rate=worst.week.success.link)
    failures = worst.window.failures
    return Sentence(
        ngettext(
            "%(project)s needs attention: its only run failed.",
            "%(project)s needs attention: %(failed)s of its last %(count)s runs failed.",
            failures.rate.of,
        ),
        project=name,
        failed=Link(number(failures.rate.count), failures.count_url),
        count=Link(number(failures.rate.of), failures.of_url),
    )


def detail(ranked: list[ProjectHealth]) -> Iterator[Sentence]:
    worst = ranked[0]
    target = percent(worst.project.target_rate)
    if worst.state == "failing":
        yield Sentence(_("Its target is a success rate of %(target)s."), target=target)
    elif worst.state == "bad_week":
        yield Sentence(_("The latest runs meet the target of %(target)s."), target=target)
    if others := sum(health.needs_attention for health in ranked[1:]):
        words = ngettext(
            "%(count)s other project needs attention too.",
            "%(count)s other projects need attention too.",
            others,
        )
        yield Sentence(words, count=number(others))
