"""What the run list's address asks for. The list, its count, its export and deletion share it."""

import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple

from metrics.rollups.dimensions import dimensions_covering
from metrics.rollups.query import tally
from metrics.rollups.tallies import Part
from metrics.summary import by_family, runs_by_retries
from nexuscore.reporting.values import storable
from runs.access.models import Project
from runs.facts import COUNTED, DIMENSIONS, LABEL_PREFIX
from runs.models import Run
from runs.selectors.lists import PAGE_RUNS, Page, in_chunks, matching, page_of, search
from runs.selectors.selection import RECENT_WINDOW, BadSelection, Selection

# Where rollups cannot answer, counting stops here, so that no list is slow.
MAX_COUNTED_RUNS = 20_000
_COUNTING_BUDGET_S = 15

# The filters, in alphabetical order, that the tallies have a key for.
_TALLIED: dict[Part, re.Pattern[str]] = {
    "figures": re.compile(
        r"runs|(outcome|class|failure_class)=\w+|(first_try|recovered|verified|doubtful)=true"
        r"|internal_retry=any"
        r"|retries=(0|[1-9]\d*)|outcome=(?!counted)\w+&retries=1-"
    ),
    "groups": re.compile(r"(failure_)?group=\w+"),
    "retries": re.compile(r"retry=[\w:]+"),
    "activity": re.compile(
        r"(internal_retry|retried_model|tool\w*|check_round)=[^&]+|resumed=true"
    ),
}


class WindowBounds(NamedTuple):
    runs: int
    ended_at: datetime | None  # Unless it still holds the latest runs.


class Count(NamedTuple):
    runs: int
    exact: bool = True  # Otherwise there are at least this many.
    expired: int = 0  # Those of them that live on only in the figures.

    @property
    def listed(self) -> int:
        return self.runs - self.expired


@dataclass(frozen=True)
class RunQuery:
    selection: Selection
    text: str = ""
    in_logs: bool = False
    # Runs named one by one, which the selection then narrows whatever its range.
    among: list[Run] | None = field(default=None)
    window: WindowBounds | None = None

    @classmethod
    def parse(
        cls, selection: Selection, query: Mapping[str, object], *, in_logs: bool
    ) -> "RunQuery":
        text = storable(str(query.get("q", ""))).strip()
        if recent := str(query.get("recent", "")):
            selection = selection.between(None, None)
            return cls(selection, text, in_logs, *_recent(selection, recent, query))
        return cls(selection, text, in_logs)

    def page(self, cursor: str = "", *, size: int = PAGE_RUNS) -> Page:
        if self.among is not None:
            return Page(self._found(self.among), None)
        if self.text:
            return search(self.selection, self.text, in_logs=self.in_logs, cursor=cursor, size=size)
        return page_of(self.selection, cursor=cursor, size=size)

    def chunks(self) -> Iterator[list[Run]]:
        """Every run that the list shows on any of its pages."""
        return map(self._found, in_chunks(self.selection) if self.among is None else [self.among])

    def count(self, page: Page, *, is_first: bool = True) -> Count:
        if self.text or self.among is not None:
            return Count(len(page.runs), exact=is_first and page.next is None)
        if (total := tallied(self.selection)) is None:
            counted = self.selection.runs().order_by()[: MAX_COUNTED_RUNS + 1].count()
            return Count(min(counted, MAX_COUNTED_RUNS), exact=counted <= MAX_COUNTED_RUNS)
        return Count(total, expired=_expired(self.selection))

    def full_count(self, cursor: str = "") -> Count:
        """Also of a search, which is read on to its end unless that takes too long."""
        if not self.text or self.among is not None:
            return self.count(self.page(cursor))
        deadline, runs = time.monotonic() + _COUNTING_BUDGET_S, 0
        while True:
            page = self.page(cursor, size=MAX_COUNTED_RUNS)
            runs, cursor = runs + len(page.runs), page.next or ""
            if not cursor or time.monotonic() > deadline:
                return Count(runs, exact=not cursor)

    def retries_made(self) -> int | None:
        """Under the `retry` filter alone, how many such attempts the runs made between them."""
        dimensions, where = dimensions_only(self.selection), self.selection.where
        if not self.has_rollups or where.keys() - dimensions.where.keys() != {"retry"}:
            return None
        counts, start = tally(dimensions, part="retries"), f"attempts:{where['retry']}:"
        return sum(count for key, count in counts.items() if f"{key}:".startswith(start))

    @property
    def has_rollups(self) -> bool:
        """Whether rollups hold the figures of its range and dimensions."""
        dimensions = dimensions_only(self.selection).where.keys()
        return not self.text and self.among is None and dimensions_covering(dimensions) is not None

    def _found(self, runs: list[Run]) -> list[Run]:
        return matching(runs, self.text, in_logs=self.in_logs) if self.text else runs


def tallied(selection: Selection) -> int | None:
    """How many runs are selected, if rollups can say."""
    dimensions = dimensions_only(selection)
    if dimensions_covering(dimensions.where.keys()) is None:
        return None
    rest = sorted(f"{n}={v}" for n, v in selection.where.items() if n not in dimensions.where)
    asked = "&".join(rest) or "runs"
    dimensions = replace(dimensions, with_unrated="outcome=counted" not in rest)
    for part, keys in _TALLIED.items():
        if keys.fullmatch(asked):
            return tally(dimensions, part=part)["&".join(reversed(rest)) or "runs"]
    if family := re.fullmatch(r"family=(\w+)", asked):
        return by_family(tally(dimensions)).get(family[1], 0)
    if least := re.fullmatch(r"retries=(\d+)-", asked):
        by_count = runs_by_retries(tally(dimensions))
        return sum(runs for count, runs in by_count.items() if int(count) >= int(least[1]))
    if asked == "outcome=counted&retries=1-":
        figures = tally(dimensions)
        return sum(figures[f"retries=1-&outcome={outcome}"] for outcome in COUNTED)
    if re.fullmatch(r"without_group=\w+", asked):
        in_group = tally(dimensions, part="groups")[asked.removeprefix("without_")]
        return tally(dimensions)["runs"] - in_group
    return None


def _expired(selection: Selection) -> int:
    sealed = selection.project.sealed_before
    if sealed is None or (selection.since and selection.since >= sealed):
        return 0
    return tallied(selection.between(selection.since, min(selection.until or sealed, sealed))) or 0


def dimensions_only(selection: Selection, *more: str) -> Selection:
    """The selection without its filters on how runs went."""
    where = {
        name: value
        for name, value in selection.where.items()
        if name in (*DIMENSIONS, *more) or name.startswith(LABEL_PREFIX)
    }
    return Selection(selection.project, selection.since, selection.until, where)


def _recent(
    selection: Selection, last: str, query: Mapping[str, object]
) -> tuple[list[Run], WindowBounds]:
    """`window` names the filters that chose the runs. Any added since only narrow those."""
    size = str(query.get("last") or RECENT_WINDOW)
    if not (re.fullmatch("[0-9]{1,2}", size) and 1 <= int(size) <= RECENT_WINDOW):
        raise BadSelection("last", f"a number from 1 to {RECENT_WINDOW}")
    ending_with = None if last == "latest" else _counted_run(selection.project, last)
    chosen = dimensions_only(selection, "pr_number")
    if defining := query.get("window"):
        names = str(defining).split(",")
        chosen = replace(chosen, where={n: v for n, v in chosen.where.items() if n in names})
    window = list(chosen.recent(ending_with=ending_with))[: int(size)]
    listed = Run.objects.filter(selection.condition(), pk__in=[run.pk for run in window])
    kept = set(listed.values_list("pk", flat=True))
    is_past = window and window[0] != chosen.recent().first()
    bounds = WindowBounds(len(window), window[0].counted_at if is_past else None)
    return [run for run in window if run.pk in kept], bounds


def _counted_run(project: Project, key: str) -> Run:
    counted = project.runs.filter(counted_at__isnull=False)
    run = counted.filter(pk=key).first() if re.fullmatch("[0-9]{1,18}", key) else None
    if run is None:
        raise BadSelection("recent", "latest, or the key of a run that succeeded or failed")
    return run
