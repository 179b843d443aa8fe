"""The retries page: is retrying worth it?"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.translation import gettext as _

from metrics.dashboards.figures import Figures, Share
from metrics.policy.recommendation import Recommendation
from metrics.rollups.query import daily_parts, sum_by_day, sum_cells, tally
from metrics.rollups.tallies import WAIT_BANDS_S, Tally
from metrics.statistics import Rate, pooled
from metrics.triage import advice
from metrics.triage.agent_retries import AgentRetries
from nexuscore.core.retry.policy import ProjectPolicy, RetryPolicy
from nexuscore.taxonomy import ERROR_CLASSES
from runs.access.models import Role
from runs.access.permissions import project_view
from runs.facts import LAST_RETRY_NUMBER
from runs.selectors.selection import Selection
from runs.selectors.urls import runs_url, selecting
from runs.templatetags.formats import class_name

_VERDICTS = ("wasted", "pays", "unclear")


class Sum(NamedTuple):
    """A measure added up over `of` attempts, of which `known` state it."""

    amount: int | None
    known: int
    of: int

    @property
    def is_partial(self) -> bool:
        return 0 < self.known < self.of


@dataclass(frozen=True)
class RetryNumber:
    """The attempts of one number that followed an error of one class."""

    selection: Selection
    counts: Tally
    error_class: str
    number: int

    @property
    def key(self) -> str:
        return f"{self.error_class}:{self.number}"

    @property
    def includes_later(self) -> bool:
        return self.number == LAST_RETRY_NUMBER

    @cached_property
    def rate(self) -> Rate:
        return self._rate(f"attempts:{self.key}")

    @cached_property
    def share(self) -> Share:
        url = runs_url(self.selection, retry=self.key)
        return Share(self.rate, runs_url(self.selection, retry=f"{self.key}:succeeded"), url)

    @property
    def tone(self) -> str:
        return "good" if advice.pays(self.rate) else "bad" if advice.is_wasted(self.rate) else ""

    @property
    def runs(self) -> int:
        return self.counts[f"retry={self.key}"]

    @property
    def spent(self) -> dict[str, Sum]:
        return _spent([self])

    def by_wait_s(self) -> dict[int, Rate]:
        rates = {band: self._rate(f"waited:{self.key}:{band}") for band in WAIT_BANDS_S}
        return {band: rate for band, rate in rates.items() if rate}

    def _rate(self, key: str) -> Rate:
        succeeded = self.counts[f"{key}:succeeded"]
        return Rate(succeeded, succeeded + self.counts[f"{key}:failed"])


@dataclass(frozen=True)
class RetriedClass:
    selection: Selection
    name: str
    steps: dict[int, RetryNumber]

    @cached_property
    def rates(self) -> dict[int, Rate]:
        return {number: step.rate for number, step in self.steps.items()}

    @cached_property
    def share(self) -> Share:
        url = runs_url(self.selection, retry=self.name)
        return Share(pooled(self.rates.values()), "", url)

    @cached_property
    def limit(self) -> advice.RetryLimit:
        return advice.retry_limit(self.rates)

    @property
    def verdict(self) -> str:
        return "pays" if self.limit.at_least else "wasted" if self.limit.at_most == 0 else "unclear"

    @property
    def last_paying(self) -> RetryNumber | None:
        return self.steps[self.limit.at_least + 1] if self.limit.at_least else None

    @property
    def wasted(self) -> Rate | None:
        at_most = self.limit.at_most
        return None if at_most is None else advice.from_on(self.rates, at_most + 2)

    @cached_property
    def wait(self) -> advice.WaitSplit | None:
        return advice.wait_split(self.steps[2].by_wait_s()) if 2 in self.steps else None


def retried_classes(selection: Selection, counts: Tally | None = None) -> list[RetriedClass]:
    """Wasted retries first, since those call for a change; then the most retried."""
    counts = tally(selection, part="retries") if counts is None else counts
    classes = []
    for name in ERROR_CLASSES:
        steps = (RetryNumber(selection, counts, name, n) for n in range(2, LAST_RETRY_NUMBER + 1))
        if made := {step.number: step for step in steps if step.rate}:
            classes.append(RetriedClass(selection, name, made))
    return sorted(classes, key=lambda each: (_VERDICTS.index(each.verdict), -each.share.rate.of))


def advised_policy(classes: Sequence[RetriedClass]) -> ProjectPolicy:
    """A limit for each class whose retries are wasted, and a wait for each that one helps."""
    limits = {each.name: each.limit.at_most for each in classes if each.limit.at_most is not None}
    retried = (each for each in classes if limits.get(each.name) != 0)
    waits = {each.name: each.wait.wait_s for each in retried if each.wait and each.wait.helps}
    longer = {name: wait_s for name, wait_s in waits.items() if wait_s > RetryPolicy.base_delay}
    return ProjectPolicy(limits, class_delays=longer)


@project_view(Role.VIEWER)
@selecting()
def retries(request: HttpRequest, selection: Selection) -> HttpResponse:
    outcomes, attempts, activity = daily_parts(selection, ["figures", "retries", "activity"])
    figures = Figures(selection, sum_cells(outcomes))
    classes = retried_classes(selection, sum_cells(attempts))
    any_retried = bool(figures.tally["retries=1-"])
    agents, answer = AgentRetries(figures, activity), _answer(classes, any_retried=any_retried)
    context = {
        "selection": selection,
        "answer": agents.answer() if agents.total and not any_retried else answer,
        "agents": agents,
        "ways": agents.resumed_and_restarted(pooled(c.share.rate for c in classes)),
        "classes": classes,
        "recommendation": Recommendation(selection, advised_policy(classes), sum_by_day(outcomes)),
        "figures": figures,
        "retried_url": any_retried and figures.url("retries=1-"),
        "saved": _saved(figures),
        "spent": _spent([step for each in classes for step in each.steps.values()]),
        "worthwhile": advice.WORTHWHILE,
    }
    return render(request, "triage/retries.html", context)


def _saved(figures: Figures) -> Share:
    """The retried runs that succeeded, out of those that count in a rate."""
    key = "retries=1-&outcome="
    succeeded, failed = figures.tally[f"{key}succeeded"], figures.tally[f"{key}failed"]
    urls = figures.url(f"{key}succeeded"), figures.url(f"{key}counted")
    return Share(Rate(succeeded, succeeded + failed), *urls)


def _spent(steps: Sequence[RetryNumber]) -> dict[str, Sum]:
    def added(measure: str) -> Sum:
        known = sum(step.counts[f"{measure}:{step.key}:known"] for step in steps)
        amount = sum(step.counts[f"{measure}:{step.key}"] for step in steps)
        return Sum(amount if known else None, known, sum(step.rate.of for step in steps))

    return {measure: added(measure) for measure in ("wait_ms", "duration_ms", "cost_nano_usd")}


def _answer(classes: Sequence[RetriedClass], *, any_retried: bool) -> str:
    names = {v: _listed(_quoted(c.name) for c in classes if c.verdict == v) for v in _VERDICTS}
    if names["pays"] and names["wasted"]:
        return _("Retrying is wasted on %(wasted)s, but pays for %(pays)s.") % names
    if names["wasted"]:
        return _("Retrying is wasted on %(wasted)s.") % names
    if names["pays"]:
        return _("Retrying pays for %(pays)s.") % names
    if any_retried:
        return _("There is not enough data yet to say whether retrying pays.")
    return _("No run was retried in this range.")


def _quoted(error_class: str) -> str:
    return _("“%(name)s”") % {"name": class_name(error_class)}


def _listed(names: Iterable[str]) -> str:
    *others, last = list(names) or [""]
    if not others:
        return last
    return _("%(others)s and %(last)s") % {"others": _(", ").join(others), "last": last}
