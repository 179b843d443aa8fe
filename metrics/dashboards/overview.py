"""Which project needs attention?"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta

from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from metrics.dashboards.figures import Change, Figures, change
from metrics.dashboards.recent import Window, latest_window
from metrics.dashboards.wording import Link, Name, Sentence
from runs.access.models import Project
from runs.days import start_of, today
from runs.models import Run
from runs.selectors.selection import Selection
from runs.templatetags.formats import number, percent

_WEEK = timedelta(days=7)


@dataclass(frozen=True)
class ProjectHealth:
    project: Project
    window: Window
    week: Figures
    week_before: Figures
    last_run: Run | None

    @property
    def misses_target(self) -> bool:
        return self.window.success.misses(self.project.target_rate)

    @property
    def change(self) -> Change | None:
        return change(self.week.success.rate, self.week_before.success.rate)


def last_seven_days(selection: Selection) -> Selection:
    return selection.between(start_of(today() - _WEEK + timedelta(days=1)), None)


def project_health(projects: Iterable[Project]) -> list[ProjectHealth]:
    """Worst first: those below their target, then the rest, then those with nothing to count."""

    def rank(health: ProjectHealth) -> tuple[bool, bool, float]:
        rate = health.window.success.rate
        return not health.misses_target, not rate, rate.value or 0

    return sorted(map(_health_of, projects), key=rank)


def _health_of(project: Project) -> ProjectHealth:
    everything = Selection(project)
    week = last_seven_days(everything)
    before = everything.between(start_of(today() - 2 * _WEEK + timedelta(days=1)), week.since)
    last_run = everything.runs().only("project", "started_at").first()
    window = latest_window(everything)
    return ProjectHealth(project, window, Figures.of(week), Figures.of(before), last_run)


def answer(ranked: list[ProjectHealth]) -> Sentence:
    worst = ranked[0]
    if not worst.window.runs:
        return Sentence(_("No run has succeeded or failed yet."))
    if not worst.misses_target:
        return Sentence(
            _("Nothing needs attention: every project with runs is meeting its target.")
        )
    failures = worst.window.failures
    return Sentence(
        ngettext(
            "%(project)s needs attention: its only run failed.",
            "%(project)s needs attention: %(failed)s of its last %(count)s runs failed.",
            failures.rate.of,
        ),
        project=Name(worst.project.name),
        failed=Link(number(failures.rate.count), failures.count_url),
        count=Link(number(failures.rate.of), failures.of_url),
    )


def detail(ranked: list[ProjectHealth]) -> list[Sentence]:
    missing = [health for health in ranked if health.misses_target]
    if not missing:
        return []
    target = percent(missing[0].project.target_rate)
    sentences = [Sentence(_("Its target is a success rate of %(target)s."), target=target)]
    if others := len(missing) - 1:
        words = ngettext(
            "%(count)s other project is below its target too.",
            "%(count)s other projects are below their targets too.",
            others,
        )
        sentences.append(Sentence(words, count=number(others)))
    return sentences
