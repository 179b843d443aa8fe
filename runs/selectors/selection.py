"""Some of a project's runs, chosen by a range and filters. Lists and figures share it."""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta
from difflib import get_close_matches
from functools import cached_property
from typing import Any

from django.db.models import F, OuterRef, Q, QuerySet, Subquery
from django.db.models.lookups import Exact, IsNull
from django.http import QueryDict
from pydantic import TypeAdapter, ValidationError

from nexuscore.reporting.values import Time, storable
from runs.access.models import Project
from runs.days import start_of, today
from runs.facts import digest
from runs.ingestion.parse import zoned
from runs.models import Run
from runs.selectors.filters import FILTERS, Tag, filter_named, has_tag, makes_changes

RECENT_WINDOW = 30
MAX_DAYS = 3660
MAX_FILTERS = 50
RANGE_PARAMETERS = ("days", "since", "until")
_MOST_RUNS_TO_SORT = 900
_MOST_RUNS_TO_FETCH = 5000

_TIME = TypeAdapter[datetime](Time)
# An unescaped + in a query string arrives as a space.
_LOST_PLUS = re.compile(r"([T ]\d\d:\d\d[\d:.]*) (\d\d:?\d\d)$")


class BadSelection(ValueError):
    def __init__(self, parameter: str, accepts: str) -> None:
        super().__init__(f"{parameter} must be {accepts}")
        self.parameter = parameter


@dataclass(frozen=True)
class Selection:
    """`since` is inclusive and `until` exclusive; `where` holds filters by name."""

    project: Project
    since: datetime | None = None
    until: datetime | None = None
    where: Mapping[str, str] = field(default_factory=dict)
    with_unrated: bool = False
    """For counts that are no rates, and so leave no run out."""

    @classmethod
    def parse(
        cls, project: Project, query: Mapping[str, object], *, default_days: int | None = None
    ) -> "Selection":
        """Read `days`, `since`, `until` and the filters. Blank and other parameters are ignored."""
        stated = {storable(name): storable(str(query[name])) for name in query if query[name]}
        since, until = (_time(name, stated.get(name)) for name in ("since", "until"))
        if since and until and until < since:
            raise BadSelection("until", "no earlier than since")
        if "days" in stated or not (since or until):
            since = since or _start_of_last(stated.get("days", str(default_days or "all")))
        return cls(project, since, until, _filters(stated))

    def narrowed(self, filters: Mapping[str, str]) -> "Selection":
        return replace(self, where={**self.where, **filters})

    def between(self, since: datetime | None, until: datetime | None) -> "Selection":
        return replace(self, since=since, until=until)

    @property
    def asks_for_unrated(self) -> bool:
        asks = {"rated": "false", "label.interactive": "true"}.items() & self.where.items()
        return self.with_unrated or bool(asks) or "session" in self.where

    @cached_property
    def rates_all(self) -> bool:
        """Whether unrated runs count after all: a filter asks for them, or there are no others."""
        return self.asks_for_unrated or not self._last_rated_run()

    @cached_property
    def skips_failures(self) -> bool:
        """Whether some of its failed runs are unrated, and so left out of its figures."""
        unrated = self.runs().filter(outcome="failed", is_unrated=True)
        return unrated.exists() and not self.rates_all

    def in_rates(self) -> Q:
        """As `rates_all`, within a query."""
        if self.asks_for_unrated:
            return Q()
        return Q(is_unrated=False) | Q(IsNull(Subquery(self._last_rated_run()), True))

    def _last_rated_run(self) -> "QuerySet[Run, Any]":
        """For EXISTS, PostgreSQL would read the table from its start, other projects' runs too."""
        rated = self.project.runs.filter(counted_at__isnull=False, is_unrated=False)
        return rated.order_by("-counted_at").values("pk")[:1]

    def runs(self) -> QuerySet[Run]:
        """Newest first. Compare with `at` and `key`, which follow the index that is in use."""
        conditions, tags = self._conditions_and_tags()
        runs = self._candidates().filter(*conditions, *map(has_tag, tags[1:]))
        if tags:
            runs = runs.filter(tags__project=self.project, tags__digest=digest(*tags[0]))
            runs = runs.alias(at=F("tags__started_at"), key=F("tags__run"))
        else:
            runs = runs.alias(at=F("started_at"), key=F("pk"))
        if "change" in self.where:
            # A change has its run's start, and saying so keeps the join to those of the range.
            runs = runs.filter(self._range("change__started_at"))
        return runs.filter(self._range()).order_by("-at", "-key")

    def counted(self, by: datetime | None = None) -> QuerySet[Run]:
        """The counted runs that had finished `by` then, latest first, whatever the range."""
        return self.counted_by_each([by])[0]

    def counted_by_each(self, times: Sequence[datetime | None]) -> list[QuerySet[Run]]:
        runs, last_end = self._counted
        # Given two upper bounds, SQLite may search its index by the looser one.
        ends = (min(filter(None, (at, last_end)), default=None) for at in times)
        return [runs.filter(counted_at__lte=end) if end else runs.all() for end in ends]

    def counted_by_outer_row(self) -> QuerySet[Run]:
        """As a subquery: those that had finished when a run of the outer query did."""
        return self._counted[0].filter(counted_at__lte=OuterRef("counted_at"))

    @cached_property
    def _counted(self) -> tuple[QuerySet[Run], datetime | None]:
        """The counted runs, latest first, and a time by which all had finished, if it helps."""
        whole, last_end = self.between(None, None), None
        # No index has both a filter and the finishing time. A few runs are quickest to sort, and
        # many are quickest to meet on the way back from the latest possible end.
        runs = self.project.runs.alias(at=F("started_at")).filter(self.condition(), whole._range())
        if self.where:
            latest = whole.runs().values_list("pk", "started_at")[:_MOST_RUNS_TO_SORT]
            if len(latest) < _MOST_RUNS_TO_SORT:
                keys = [key for key, _ in latest]
                runs = Run.objects.alias(at=F("started_at")).filter(pk__in=keys)
            else:
                self.project.refresh_from_db(fields=["longest_run_s"])
                last_end = latest[0][1] + timedelta(seconds=self.project.longest_run_s)
        runs = runs.filter(self.in_rates(), counted_at__isnull=False)
        return runs.order_by("-counted_at", "-run_id"), last_end

    def recent(self, *, ending_with: Run | None = None) -> QuerySet[Run]:
        """The last counted runs, latest first, whatever the range."""
        runs = self.counted(ending_with.counted_at if ending_with else None)
        if ending_with:
            runs = runs.exclude(counted_at=ending_with.counted_at, run_id__gt=ending_with.run_id)
        return runs[:RECENT_WINDOW]

    def condition(self) -> Q:
        """The filters alone, for runs that are found by some other index."""
        conditions, tags = self._conditions_and_tags()
        return Q(*conditions, *map(has_tag, tags))

    def _candidates(self) -> QuerySet[Run]:
        """Given the project and an order, both databases would walk through all of its runs."""
        for name, value in self.where.items():
            if (chosen := filter_named(name)) and chosen.finds_few:
                matches = self.project.runs.filter(chosen.condition(value))
                keys = list(matches.values_list("pk", flat=True)[:_MOST_RUNS_TO_FETCH])
                if len(keys) < _MOST_RUNS_TO_FETCH:
                    return Run.objects.filter(pk__in=keys).prefetch_related("project")
        return self.project.runs.all()

    def _conditions_and_tags(self) -> tuple[list[Q], list[Tag]]:
        conditions: list[Q] = []
        tags: list[Tag] = []
        for name, value in self.where.items():
            chosen = filter_named(name)
            assert chosen, name
            conditions.append(chosen.condition(value))
            tags += filter(None, [chosen.tag(value)])
        if self.where.get("outcome") == "counted":
            conditions.append(self.in_rates())
        if wanted := self.where.get("task_makes_changes"):
            conditions.append(Q(Exact(makes_changes(self.project, "task"), wanted == "true")))
        return conditions, tags

    def _range(self, column: str = "at") -> Q:
        # Expired runs are out of sight from the moment that their days are sealed.
        since = max(filter(None, (self.since, self.project.sealed_before)), default=None)
        bounds = {f"{column}__gte": since, f"{column}__lt": self.until}
        return Q(**{lookup: bound for lookup, bound in bounds.items() if bound})


def refuse_unknown(query: QueryDict, own: Collection[str], *, with_filters: bool) -> None:
    """A misspelt or repeated parameter would otherwise give the figures of other runs."""
    known = [*own, *RANGE_PARAMETERS, *FILTERS] if with_filters else list(own)
    for name, values in query.lists():
        shown = storable(name)[:100]
        if name not in known and not (with_filters and filter_named(storable(name))):
            similar = get_close_matches(shown.lower(), known, n=1)
            hint = f"Did you mean {similar[0]}?" if similar else f"It takes {_listed(known)}."
            raise BadSelection(shown, f"a parameter that this address takes. {hint}")
        if len(set(values)) > 1:
            raise BadSelection(shown, "given only once")


def parse_day(name: str, text: str) -> date | None:
    if not text:
        return None
    with suppress(ValueError):
        if 1970 < (chosen := date.fromisoformat(text)).year <= today().year + 1:
            return chosen
    raise BadSelection(name, "a date from 1971 to next year, such as 2026-01-12")


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names) or "none"


def _time(name: str, text: str | None) -> datetime | None:
    if text is None:
        return None
    try:
        return zoned(_TIME.validate_python(_LOST_PLUS.sub(r"\1+\2", text)))
    except ValidationError:
        accepts = "an ISO 8601 date or time, or epoch seconds, in the years 1970 to 9998"
        raise BadSelection(name, accepts) from None


def _start_of_last(days: str) -> datetime | None:
    """The start of a range of whole days that ends with today."""
    if days == "all":
        return None
    if not re.fullmatch(r"[0-9]{1,4}", days) or not 1 <= int(days) <= MAX_DAYS:
        raise BadSelection("days", f"a number from 1 to {MAX_DAYS}, or all")
    return start_of(today() - timedelta(days=int(days) - 1))


def _filters(stated: Mapping[str, str]) -> dict[str, str]:
    where: dict[str, str] = {}
    for name, value in stated.items():
        if chosen := filter_named(name):
            if not chosen.allows(value):
                raise BadSelection(name, chosen.accepts)
            if len(where) == MAX_FILTERS:
                raise BadSelection(name, f"among the first {MAX_FILTERS} filters")
            where[name] = value
    return where
