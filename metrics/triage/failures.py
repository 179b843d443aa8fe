"""The failures page: what should we fix first?"""

from collections.abc import Sequence
from datetime import timedelta
from functools import cached_property
from typing import NamedTuple

from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, ngettext

from metrics.dashboards.figures import Figures
from metrics.dashboards.wording import Link, Sentence
from metrics.periods import Period, periods
from metrics.rollups.query import sum_tallies, tally, tally_by_day
from metrics.rollups.tallies import Tally
from metrics.statistics import Rate, change
from metrics.tasks.results import RunsByTask, judge
from metrics.triage.groups import GroupSummary, ranked_keys, summarise
from runs.access.models import Role
from runs.access.permissions import ProjectRequest, project_view
from runs.models import FailureGroup
from runs.selectors.selection import BadSelection, Selection
from runs.selectors.urls import runs_url, selecting
from runs.templatetags.formats import class_name, number
from runs.templatetags.navigation import address_with

PAGE_GROUPS = 25
_STATES = {
    "open": gettext_lazy("Open"),
    "resolved": gettext_lazy("Resolved"),
    "ignored": gettext_lazy("Ignored"),
}
_NEW_FOR = timedelta(days=7)
# A trend's scale reaches this many runs, so that a single run does not look like a spike.
_LEAST_SCALE = 5


class TrendBar(NamedTuple):
    label: str
    runs: int
    percent: int
    url: str


class GroupRow(NamedTuple):
    group: GroupSummary
    bars: list[TrendBar]
    trend: str  # "rising", "falling", or "" if chance or the mix of tasks would explain it.

    @property
    def is_new(self) -> bool:
        seen = self.group.first_seen
        return bool(self.group.is_new and seen and timezone.now() - seen < _NEW_FOR)


class History:
    """A selection's failure groups over time."""

    def __init__(self, selection: Selection) -> None:
        self.periods = periods(selection, tally_by_day(selection, part="groups"))
        self.counts = sum_tallies(period.tally for period in self.periods)
        self.figures = Figures.of(selection)
        self._urls = [runs_url(period.selection) for period in self.periods]
        # A trend sets the last quarter of the range against the time before it.
        self._late = self.periods[len(self.periods) * 3 // 4 :]
        self._late_runs = _runs_in(self._late)

    def row(self, group: GroupSummary) -> GroupRow:
        key = f"group={group.key}"
        tallest = max(_LEAST_SCALE, *(period.tally[key] for period in self.periods))
        bars = [
            TrendBar(period.label, runs := period.tally[key], runs * 100 // tallest, f"{url}&{key}")
            for period, url in zip(self.periods, self._urls, strict=True)
        ]
        return GroupRow(group, bars, self._trend(key))

    def _trend(self, key: str) -> str:
        late = sum(period.tally[key] for period in self._late)
        early, early_runs = self.counts[key] - late, self.figures.tally["runs"] - self._late_runs
        if late > self._late_runs or early > early_runs:  # Runs were deleted between the reads.
            return ""
        found = change(
            Rate(late, self._late_runs), Rate(early, early_runs), comparisons=PAGE_GROUPS
        )
        if not (found and found.is_clear):
            return ""
        # Another mix of tasks can move the overall share, so the tasks must agree with it.
        within = judge(*(side.lacking(key) for side in self._sides), comparisons=PAGE_GROUPS)
        is_rising = found.difference.value > 0
        if not within or within.verdict != ("worse" if is_rising else "better"):
            return ""
        return "rising" if is_rising else "falling"

    @cached_property
    def _sides(self) -> list[RunsByTask]:
        whole, turn = self.figures.selection, self._late[0].selection.since
        return [
            RunsByTask(whole.between(*ends)) for ends in ((turn, whole.until), (whole.since, turn))
        ]


@project_view(Role.VIEWER)
@selecting()
def failures(request: ProjectRequest, selection: Selection) -> HttpResponse:
    state = request.GET.get("state") or "open"
    if state not in _STATES:
        raise BadSelection("state", f"one of {', '.join(_STATES)}")
    history = History(selection)
    keys, regressed = _keys_by_state(selection, history.counts)
    page = Paginator(keys[state], PAGE_GROUPS).get_page(request.GET.get("cursor"))
    worst = summarise(selection, keys["open"][:1], history.counts)
    context = {
        "selection": selection,
        "answer": _answer(history, worst[0] if worst else None),
        "regressed": regressed,
        "state": state,
        "tabs": [
            (title, address_with(request, {"state": name}), len(keys[name]), name == state)
            for name, title in _STATES.items()
        ],
        "page": page,
        "rows": [history.row(group) for group in summarise(selection, list(page), history.counts)],
    }
    return render(request, "triage/failures.html", context)


def _keys_by_state(
    selection: Selection, counts: Tally
) -> tuple[dict[str, list[str]], list[GroupSummary]]:
    """The ranked keys under each tab, and the groups that are open because they returned."""
    ranked = ranked_keys(counts)
    triaged = selection.project.groups.exclude(state=FailureGroup.State.OPEN)
    triaged_keys = set(triaged.values_list("key", flat=True))
    groups = summarise(selection, [key for key in ranked if key in triaged_keys], counts)
    closed = {group.key: group.state for group in groups if not group.is_open}
    keys = {state: [k for k in ranked if closed.get(k, "open") == state] for state in _STATES}
    return keys, [group for group in groups if group.is_regressed]


def _runs_in(some: Sequence[Period]) -> int:
    if not some:
        return 0
    first, last = some[0].selection, some[-1].selection
    return tally(first.between(first.since, last.until))["runs"]


def _answer(history: History, worst: GroupSummary | None) -> Sentence:
    figures = history.figures
    if not figures.tally["runs"]:
        return Sentence(_("There are no runs in this range."))
    if not history.counts:
        return Sentence(_("Nothing to fix: no run in this range had an error."))
    if worst is None:
        return Sentence(_("Nothing to fix: every failure in this range is resolved or ignored."))
    if not worst.failed_runs:
        return Sentence(_("Nothing is urgent: no open failure ended a run in this range."))
    return Sentence(
        ngettext(
            "Fix the first one (%(error_class)s): it ended %(lost)s of %(failed)s failed run.",
            "Fix the first one (%(error_class)s): it ended %(lost)s of %(failed)s failed runs.",
            figures.tally["outcome=failed"],
        ),
        error_class=class_name(worst.error_class),
        lost=Link(number(worst.failed_runs), figures.url(f"failure_group={worst.key}")),
        failed=figures.count("outcome=failed"),
    )
