"""Which tools fail or are denied, and are the limits on turns and time high enough?"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from django.core.paginator import Paginator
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
from runs.models import ClassifiedError
from runs.selectors.selection import Selection
from runs.selectors.urls import runs_url, selecting
from runs.templatetags.formats import number

_PAGE_ROWS = 25
_SAMPLED_STOPS = 50
_LIMIT = "agent_limit"
_TURNS = re.compile(r"(?i)(\b|_)(turn|iteration|step|recursion)")
_TIME = re.compile(r"(?i)(\b|_)(time|deadline|duration)")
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
    """Of turns or of milliseconds: what successes needed, and where that limit stopped runs."""

    median: int | None
    most: int | None  # Enough for 95% of the successes.
    stopped_at: int | None
    successes: int

    @classmethod
    def of(cls, counts: Tally, measure: str, stops: Sequence[int]) -> "Needs":
        succeeded = {int(n): runs for n, runs in under(counts, f"{measure}:succeeded").items()}
        median, most = (percentile(succeeded, share) for share in (0.5, 0.95))
        return cls(median, most, percentile(Counter(stops), 0.5), sum(succeeded.values()))

    def advice(self, raise_it: str, keep_it: str) -> str:
        if not self.stopped_at:
            return ""
        if self.successes < _FEWEST_SUCCESSES:
            return _("Too few runs to tell.")
        # If successes reach nearly to the limit, some of the stopped runs were on their way.
        return raise_it if (self.most or 0) >= 0.8 * self.stopped_at else keep_it


@dataclass
class TaskLimits:
    selection: Selection
    """The task's runs that met a limit."""
    task: str
    limited_runs: int
    counts: Tally

    @property
    def limited(self) -> Link:
        return Link(number(self.limited_runs), runs_url(self.selection))

    @property
    def turns(self) -> Needs:
        return Needs.of(self.counts, "turns", self._stops["turns"])

    @property
    def time(self) -> Needs:
        return Needs.of(self.counts, "took", self._stops["took"])

    @property
    def advice(self) -> str:
        if not self.limited_runs:
            return _("No run met a limit.")
        on_turns = self.turns.advice(
            _("Raise the limit on turns: successes come close to it."),
            _("Keep the limit on turns: successes end well before it."),
        )
        on_time = self.time.advice(
            _("Raise the time limit: successes come close to it."),
            _("Keep the time limit: successes end well before it."),
        )
        said = " ".join(dict.fromkeys(filter(None, (on_turns, on_time))))
        return said or _("The runs do not show that turns or time ran out.")

    @cached_property
    def _stops(self) -> dict[str, list[int]]:
        """Where the latest runs were stopped, by the kind of limit that their errors name."""
        runs = list(self.selection.runs()[:_SAMPLED_STOPS]) if self.limited_runs else []
        errors = ClassifiedError.objects.filter(attempt__run__in=runs, error_class=_LIMIT)
        rules = dict(errors.values_list("attempt__run__pk", "rule"))
        stops: dict[str, list[int]] = {"turns": [], "took": []}
        for run in runs:
            words = f"{rules.get(run.pk, '')} {run.cause}"
            if _TURNS.search(words):
                stops["turns"] += filter(None, [run.activity.get("turns")])
            elif _TIME.search(words):
                stops["took"] += filter(None, [run.duration_ms])
        return stops


@project_view(Role.VIEWER)
@selecting()
def tools(request: HttpRequest, selection: Selection) -> HttpResponse:
    rows = sorted(_tools(selection), key=lambda row: (-row.troubles, -row.failing.of, row.name))
    limits = sorted(_limits(selection), key=lambda row: (-row.limited_runs, row.task))
    context: dict[str, object] = {"selection": selection, "answer": _answer(rows)}
    for name, items in (("tools", rows), ("limits", limits)):
        context[name] = Paginator(items, _PAGE_ROWS).get_page(request.GET.get("page"))
    return render(request, "triage/tools.html", context)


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
        limited = figures.get(task, Tally())[f"failure_class={_LIMIT}"]
        if limited or counts["turns"]:
            stopped = selection.narrowed({"task": task or UNSTATED, "failure_class": _LIMIT})
            yield TaskLimits(stopped, task or UNSTATED, limited, counts)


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
