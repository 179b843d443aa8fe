"""Counting a selection: from rollups where they can answer, else from the runs themselves."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import date, datetime, timedelta

from django.db import OperationalError
from django.db.models import DateField, Q, TextField, Value
from django.db.models.functions import Cast
from pydantic_core import from_json

from metrics.rollups.dimensions import (
    Dimensions,
    bucket_digest,
    dimensions_covering,
    dimensions_name,
    facts_of,
)
from metrics.rollups.tallies import PARTS, Part, Tally, without_zeros
from metrics.rollups.update import fold, follows_another_zone
from runs.days import ONE_DAY, day_of, start_of
from runs.facts import LABEL_PREFIX, Change, decode_changes, dimension_value, facet
from runs.selectors.selection import Selection

# With more pending changes than this, the worker is behind, so readers apply them.
_LONG_BACKLOG = 10_000

# A day, a value of the dimension asked for ("" if none was), and something to add for them.
_Cell = tuple[date, str, Mapping[str, int]]


def tally(selection: Selection, *, part: Part = "figures") -> Tally:
    return sum_tallies(cell[2] for cell in _cells(selection, part, None))


def tally_by_day(selection: Selection, *, part: Part = "figures") -> dict[date, Tally]:
    """In order of day. A day with nothing to count is left out."""
    days = defaultdict(list)
    for day, _, addend in _cells(selection, part, None):
        days[day].append(addend)
    return {day: total for day in sorted(days) if (total := sum_tallies(days[day]))}


def tally_by(selection: Selection, dimension: str, *, part: Part = "figures") -> dict[str, Tally]:
    """By each value of a dimension ("" where unstated), or of a `label.NAME` where present."""
    values = defaultdict(list)
    for _, value, addend in _cells(selection, part, dimension):
        values[value].append(addend)
    return {value: total for value in sorted(values) if (total := sum_tallies(values[value]))}


def sum_tallies(tallies: Iterable[Mapping[str, int]]) -> Tally:
    total: dict[str, int] = defaultdict(int)
    for addend in tallies:
        for key, amount in addend.items():
            total[key] += amount
    return without_zeros(total)


def _cells(selection: Selection, part: Part, by: str | None) -> Iterator[_Cell]:
    wanted = dict(_as_stored(name, value) for name, value in selection.where.items())
    cut = dimensions_covering(wanted.keys() | ({by} if by else set()))
    first, last = _whole_days(selection)
    if cut is None or (first and last and first > last):
        yield from _from_changes(facts_of(selection), part, by)
        return
    since = start_of(first) if first else None
    until = start_of(last + ONE_DAY) if last else None
    for edge in ((selection.since, since), (until, selection.until)):
        if edge[0] != edge[1]:
            yield from _from_changes(facts_of(selection.between(*edge)), part, by)
    yield from _from_whole_days(selection.between(since, until), cut, wanted, part, by)


def _as_stored(name: str, value: str) -> tuple[str, str]:
    if name.startswith(LABEL_PREFIX):
        return LABEL_PREFIX + facet(name.removeprefix(LABEL_PREFIX)), facet(value)
    return name, dimension_value(value)


def _whole_days(selection: Selection) -> tuple[date | None, date | None]:
    since, until = selection.since, selection.until
    first = day_of(since - timedelta(microseconds=1)) + ONE_DAY if since else None
    return first, day_of(until) - ONE_DAY if until else None


def _from_whole_days(
    selection: Selection, cut: Dimensions, wanted: Mapping[str, str], part: Part, by: str | None
) -> Iterator[_Cell]:
    project = selection.project
    rollups = project.rollups.filter(_rollups_of(selection, cut, wanted))
    pending = project.changes.all()
    if follows_another_zone(project):
        yield from _from_changes(facts_of(selection), part, by)
        rollups, pending = rollups.filter(sealed=True), pending.none()

    # One statement sees one moment, so a change that is being folded is met exactly once.
    rows = rollups.values_list("day", Cast("values", TextField()), Cast(part, TextField())).union(
        pending.values_list(Cast(Value(None), DateField()), Value(""), "entries"), all=True
    )
    changes: list[Change] = []
    for day, values_json, content in rows:
        if day is None:
            changes += decode_changes(from_json(content))
            continue
        values = dict(zip(cut, from_json(values_json), strict=True))
        if wanted.items() <= values.items():
            yield day, values[by] if by else "", from_json(content)
    yield from _from_changes(_selected(changes, selection, wanted), part, by)
    if len(changes) > _LONG_BACKLOG:
        with suppress(OperationalError):
            fold(project)


def _rollups_of(selection: Selection, cut: Dimensions, wanted: Mapping[str, str]) -> Q:
    if len(wanted) == len(cut):
        chosen = Q(digest=bucket_digest(cut, tuple(wanted[name] for name in cut)))
    else:
        chosen = Q(cut=dimensions_name(cut))
    bounds = {"day__gte": selection.since, "day__lt": selection.until}
    return chosen & Q(**{lookup: day_of(bound) for lookup, bound in bounds.items() if bound})


def _selected(
    changes: Iterable[Change], selection: Selection, wanted: Mapping[str, str]
) -> Iterator[Change]:
    def in_range(moment: datetime) -> bool:
        too_late = selection.until is not None and moment >= selection.until
        return moment >= (selection.since or moment) and not too_late

    for sign, run in changes:
        if in_range(run.started_at) and all(run.value(n) == v for n, v in wanted.items()):
            yield sign, run


def _from_changes(changes: Iterable[Change], part: Part, by: str | None) -> Iterator[_Cell]:
    cells: dict[tuple[date, str], Tally] = defaultdict(Counter)
    for sign, run in changes:
        if (value := run.value(by) if by else "") is not None:
            cell = cells[day_of(run.started_at), value]
            for key, amount in PARTS[part](run):
                cell[key] = cell.get(key, 0) + sign * amount
    return ((day, value, cell) for (day, value), cell in cells.items())
