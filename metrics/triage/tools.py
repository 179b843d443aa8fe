"""Which tools fail or are denied, and are the limits on turns and time high enough?"""

from collections.abc import Iterator
from typing import NamedTuple

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.translation import gettext as _

from metrics.dashboards.wording import Link, Name, Sentence
from metrics.rollups.query import tally, tally_by
from metrics.rollups.tallies import Tally, under
from metrics.statistics import Rate, percentile
from runs.access.models import Role
from runs.access.permissions import project_view
from runs.facts import UNSTATED
from runs.selectors.selection import Selection
from runs.selectors.urls import runs_url, selecting
from runs.templatetags.formats import number

_MOST_ROWS = 25
_FEWEST_SUCCESSES = 10


class ToolRow(NamedTuple):
    name: str
    calls: Link
    failed: Link
    denied: Link
    failing: Rate
    troubles: int
    total_ms: int | None
    mean_ms: float | None


class Needs(NamedTuple):
    """Of turns or of milliseconds: what successes needed, and where limited runs stopped."""

    median: int | None
    most: int | None  # Enough for 95% of the successes.
    stopped_at: int | None
    successes: int

    @classmethod
    def of(cls, counts: Tally, measure: str) -> "Needs":
        succeeded, limited = (
            {int(value): runs for value, runs in under(counts, f"{measure}:{ending}").items()}
            for ending in ("succeeded", "limited")
        )
        median, most = (percentile(succeeded, share) for share in (0.5, 0.95))
        return cls(median, most, percentile(limited, 0.5), sum(succeeded.values()))

    @property
    def is_tight(self) -> bool:
        """Successes reach nearly to the limit, so some of the stopped runs were on their way."""
        return bool(self.most and self.stopped_at and self.most >= 0.8 * self.stopped_at)


class TaskLimits(NamedTuple):
    task: str
    limited: Link
    limited_runs: int
    turns: Needs
    time: Needs

    @property
    def advice(self) -> str:
        if not self.limited_runs:
            return _("No run met a limit.")
        needs = self.turns if self.turns.stopped_at else self.time
        if needs.successes < _FEWEST_SUCCESSES or not needs.stopped_at:
            return _("Too few runs to tell.")
        if needs.is_tight:
            return _("Raise the limit: successes come close to it.")
        return _("Keep the limit: successes end well before it.")


@project_view(Role.VIEWER)
@selecting()
def tools(request: HttpRequest, selection: Selection) -> HttpResponse:
    rows = sorted(_tools(selection), key=lambda row: (-row.troubles, -row.failing.of, row.name))
    limits = sorted(_limits(selection), key=lambda row: (-row.limited_runs, row.task))
    context = {"selection": selection, "answer": _answer(rows)}
    lists = {"tools": rows[:_MOST_ROWS], "limits": limits[:_MOST_ROWS]}
    return render(request, "triage/tools.html", context | lists)


def _tools(selection: Selection) -> Iterator[ToolRow]:
    counts = under(tally(selection, part="activity"), "tool")
    for name, calls in under(counts, "calls").items():
        failed, denied, timed = (counts[f"{key}:{name}"] for key in ("failed", "denied", "timed"))
        amounts = {"tool": calls, "tool_failed": failed, "tool_denied": denied}
        all_calls, failed_calls, denied_calls = (
            Link(number(amount), runs_url(selection.narrowed({key: name})) if amount else "")
            for key, amount in amounts.items()
        )
        total_ms = counts[f"ms:{name}"] if timed else None
        times = total_ms, total_ms / timed if total_ms is not None else None
        links = all_calls, failed_calls, denied_calls
        yield ToolRow(name, *links, Rate(failed, calls), failed + denied, *times)


def _limits(selection: Selection) -> Iterator[TaskLimits]:
    figures = tally_by(selection, "task")
    for task, counts in tally_by(selection, "task", part="activity").items():
        limited = figures.get(task, Tally())["failure_class=agent_limit"]
        if limited or counts["turns"]:
            url = runs_url(selection, task=task or UNSTATED, failure_class="agent_limit")
            needs = Needs.of(counts, "turns"), Needs.of(counts, "took")
            yield TaskLimits(task or UNSTATED, Link(number(limited), url), limited, *needs)


def _answer(rows: list[ToolRow]) -> Sentence:
    if not rows:
        return Sentence(_("No run in this range reported a tool call."))
    if not (worst := rows[0]).troubles:
        return Sentence(_("No tool call failed or was denied."))
    words = _(
        "%(tool)s has the most trouble: of %(calls)s calls, %(failed)s failed and "
        "%(denied)s were denied."
    )
    failed, denied = (link if link.url else link.text for link in (worst.failed, worst.denied))
    return Sentence(words, tool=Name(worst.name), calls=worst.calls, failed=failed, denied=denied)
