"""Counting a selection: from rollups where they can answer, else from the runs themselves."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import Any

from django.db import OperationalError
from django.db.models import DateField, Exists, OuterRef, Q, TextField, Value
from django.db.models.functions import Cast
from django.utils import timezone
from pydantic_core import from_json

from metrics.models import Rollup, RollupState
from metrics.rollups.dimensions import (
    OTHER_LABELS,
    OVERFLOW,
    Dimensions,
    Values,
    bucket_digest,
    dimensions_covering,
    dimensions_name,
    facts_of,
    is_label,
)
from metrics.rollups.tallies import Part, Tally, as_rated, entries_of, has_unrated, without_zeros
from metrics.rollups.update import fold, follows_another_zone
from runs.access.models import Project
from runs.days import ONE_DAY, day_of, start_of
from runs.facts import LABEL_PREFIX, Change, decode_changes, dimension_value, facet
from runs.models import RunChange
from runs.selectors.selection import Selection

# With more pending changes than this, the worker is behind, so readers apply them.
_LONG_BACKLOG = 10_000

# A day, a value of the dimension asked for ("" if none was), and something to add for them.
Cell = tuple[date, str, Mapping[str, int]]
# Likewise with a value of each dimension asked for, and something to add to each part.
_Row = tuple[date, Values, Sequence[Mapping[str, int]]]


def tally(selection: Selection, *, part: Part = "figures") -> Tally:
    return sum_cells(daily_tallies(selection, part, None))


def tally_by_day(selection: Selection, *, part: Part = "figures") -> dict[date, Tally]:
    return sum_by_day(daily_tallies(selection, part, None))


def tally_by(selection: Selection, dimension: str, *, part: Part = "figures") -> dict[str, Tally]:
    """By each value of a dimension ("" where unstated), or of a `label.NAME` where present."""
    return sum_by_value(daily_tallies(selection, part, dimension))


def count_by(selection: Selection, dimension: str, key: str, *, part: Part = "figures") -> Tally:
    """One key of `tally_by`, which is much quicker to add up."""
    counts = count_by_each(selection, (dimension,), key, part=part)
    return Counter({value: count for (value,), count in counts.items()})


def count_by_each(
    selection: Selection, dimensions: Dimensions, key: str, *, part: Part = "figures"
) -> Counter[Values]:
    counts = Counter[Values]()
    for _, values, [addend] in _rows(selection, [part], dimensions):
        counts[values] += addend.get(key, 0)
    return counts


def sum_cells(cells: Iterable[Cell]) -> Tally:
    return sum_tallies(cell[2] for cell in cells)


def sum_by_day(cells: Iterable[Cell]) -> dict[date, Tally]:
    """In order of day. A day with nothing to count is left out."""
    days = defaultdict(list)
    for day, _, addend in cells:
        days[day].append(addend)
    return {day: total for day in sorted(days) if (total := sum_tallies(days[day]))}


def sum_by_value(cells: Iterable[Cell]) -> dict[str, Tally]:
    values = defaultdict(list)
    for _, value, addend in cells:
        values[value].append(addend)
    return {value: total for value in sorted(values) if (total := sum_tallies(values[value]))}


def tally_by_project(
    projects: Sequence[Project], since: date, end: date | None = None
) -> dict[int, Tally]:
    """The figures of many projects, in a few queries."""
    zone = timezone.get_default_timezone_name()
    behind = {
        *RunChange.objects.values_list("project", flat=True).distinct(),
        *RollupState.objects.exclude(time_zone=zone).values_list("project", flat=True),
    }
    days = defaultdict(list)
    rollups = Rollup.objects.filter(project__in=projects, cut="", day__gte=since)
    rollups, until = rollups.filter(day__lt=end or date.max), start_of(end) if end else None
    for key, figures in rollups.values_list("project", Cast("figures", TextField())):
        days[key].append(stored := from_json(figures))
        if has_unrated(stored):
            behind.add(key)
    return {
        p.pk: tally(Selection(p, start_of(since), until))
        if p.pk in behind
        else sum_tallies(days[p.pk])
        for p in projects
    }


def is_rolled_up(selection: Selection, *dimensions: str) -> bool:
    """Whether rollups alone can split the selection by these dimensions."""
    if (cut := dimensions_covering({*selection.where, *dimensions})) is None:
        return False
    overflows = _overflows(cut) & _days_of(selection)
    return not selection.project.rollups.filter(overflows, sealed=False).exists()


def rolled_up_labels(selection: Selection) -> set[str]:
    """The labels that have rollups in the range, each as `label.NAME`."""
    rollups = selection.project.rollups.filter(_days_of(selection), cut__startswith=LABEL_PREFIX)
    return set(rollups.values_list("cut", flat=True).distinct()) - set(OTHER_LABELS)


def sum_tallies(tallies: Iterable[Mapping[str, int]]) -> Tally:
    rest = iter(tallies)
    total = defaultdict(int, next(rest, {}))
    for addend in rest:
        for key, amount in addend.items():
            total[key] += amount
    return without_zeros(total) if 0 in total.values() else Counter(total)


def daily_tallies(selection: Selection, part: Part, by: str | None) -> list[Cell]:
    """The addends of a tally. A day and a value can come more than once."""
    return daily_parts(selection, [part], by)[0]


def daily_parts(
    selection: Selection, parts: Sequence[Part], by: str | None = None
) -> list[list[Cell]]:
    """`daily_tallies` of several parts, for little more than the time of one."""
    rows = list(_rows(selection, parts, (by,) if by else ()))
    return [
        [(day, values[0] if by else "", addends[place]) for day, values, addends in rows]
        for place in range(len(parts))
    ]


def _rows(selection: Selection, parts: Sequence[Part], by: Dimensions) -> Iterator[_Row]:
    for day, values, addends in _stored_rows(selection, parts, by):
        if any(map(has_unrated, addends)):
            yield day, values, [as_rated(each, rates_all=selection.rates_all) for each in addends]
        else:
            yield day, values, addends


def _stored_rows(selection: Selection, parts: Sequence[Part], by: Dimensions) -> Iterator[_Row]:
    wanted = dict(_as_stored(name, value) for name, value in selection.where.items())
    cut = dimensions_covering({*wanted, *by})
    first, last = _whole_days(selection)
    if cut is None or (first and last and first > last):
        yield from _from_changes(facts_of(selection), parts, by)
        return
    since = start_of(first) if first else None
    until = start_of(last + ONE_DAY) if last else None
    for edge in ((selection.since, since), (until, selection.until)):
        if edge[0] != edge[1]:
            yield from _from_changes(facts_of(selection.between(*edge)), parts, by)
    yield from _from_whole_days(selection.between(since, until), cut, wanted, parts, by)


def _as_stored(name: str, value: str) -> tuple[str, str]:
    if name.startswith(LABEL_PREFIX):
        return LABEL_PREFIX + facet(name.removeprefix(LABEL_PREFIX)), facet(value)
    return name, dimension_value(value)


def _whole_days(selection: Selection) -> tuple[date | None, date | None]:
    since, until = selection.since, selection.until
    first = day_of(since - timedelta(microseconds=1)) + ONE_DAY if since else None
    return first, day_of(until) - ONE_DAY if until else None


def _from_whole_days(
    selection: Selection,
    cut: Dimensions,
    wanted: Mapping[str, str],
    parts: Sequence[Part],
    by: Dimensions,
) -> Iterator[_Row]:
    project = selection.project
    rollups, pending = project.rollups.filter(_days_of(selection)), project.changes.all()
    if follows_another_zone(project):
        yield from _from_changes(facts_of(selection), parts, by)
        rollups, pending = rollups.filter(sealed=True), pending.none()

    # One statement sees one moment, so a change that is being folded is met exactly once.
    tallies = rollups.values_list("day", *(Cast(name, TextField()) for name in ("values", *parts)))
    found = tallies.filter(_rollups_of(cut, wanted)).union(
        *([tallies.filter(_overflows(cut))] if cut else []),
        pending.values_list(Cast(Value(None), DateField()), "entries", *(Value("") for _ in parts)),
        all=True,
    )
    changes: list[Change] = []
    rows: list[_Row] = []
    overflowing: set[date] = set()
    for day, head, *addends in found:
        if day is None:
            changes += decode_changes(from_json(head))
        elif cut and head == "[]":
            overflowing.add(day)
        elif wanted.items() <= (values := dict(zip(cut, from_json(head), strict=True))).items():
            rows.append((day, tuple(map(values.__getitem__, by)), list(map(from_json, addends))))
    if len(wanted) == len(cut):
        overflowing -= {day for day, _, _ in rows}
    # Runs in an overflow are counted one by one, for as long as they exist.
    recounted = {day for day in overflowing if not project.is_sealed(start_of(day))}
    rows += _from_changes(_selected(changes, selection, wanted), parts, by)
    yield from (row for row in rows if row[0] not in recounted)
    for since, until in _stretches(recounted):
        yield from _from_changes(facts_of(selection.between(since, until)), parts, by)
    if len(changes) > _LONG_BACKLOG:
        with suppress(OperationalError):
            fold(project)


def _rollups_of(cut: Dimensions, wanted: Mapping[str, str]) -> Q:
    if len(wanted) == len(cut):
        return Q(digest=bucket_digest(cut, tuple(wanted[name] for name in cut)))
    return Q(cut=dimensions_name(cut))


def _overflows(cut: Dimensions) -> Q:
    """The rollups that hold runs of these dimensions without their values."""
    of_values = Q(digest=bucket_digest(cut, OVERFLOW))
    if not is_label(cut):
        return of_values
    of_names = bucket_digest(OTHER_LABELS, OVERFLOW)
    own = Rollup.objects.filter(
        project=OuterRef("project"), day=OuterRef("day"), sealed=OuterRef("sealed"), cut=cut[0]
    )
    either = Q(digest__in=[bucket_digest(cut, OVERFLOW), of_names])
    return either & (of_values | Q(~Exists(own)))


def _days_of(selection: Selection) -> Q:
    bounds = {"day__gte": selection.since, "day__lt": selection.until}
    return Q(**{lookup: day_of(bound) for lookup, bound in bounds.items() if bound})


def _stretches(days: Set[date]) -> Iterator[tuple[datetime, datetime]]:
    """Where each run of consecutive days begins and ends."""
    firsts = sorted(day for day in days if day - ONE_DAY not in days)
    ends = sorted(day + ONE_DAY for day in days if day + ONE_DAY not in days)
    return zip(map(start_of, firsts), map(start_of, ends), strict=True)


def _selected(
    changes: Iterable[Change], selection: Selection, wanted: Mapping[str, str]
) -> Iterator[Change]:
    def in_range(moment: datetime) -> bool:
        too_late = selection.until is not None and moment >= selection.until
        return moment >= (selection.since or moment) and not too_late

    for sign, run in changes:
        if in_range(run.started_at) and all(run.value(n) == v for n, v in wanted.items()):
            yield sign, run


def _from_changes(
    changes: Iterable[Change], parts: Sequence[Part], by: Dimensions
) -> Iterator[_Row]:
    rows: dict[tuple[date, Any], list[Tally]] = defaultdict(lambda: [Counter() for _ in parts])
    for sign, run in changes:
        if None not in (values := tuple(map(run.value, by))):
            for part, total in zip(parts, rows[day_of(run.started_at), values], strict=True):
                for key, amount in entries_of(run, part):
                    total[key] = total.get(key, 0) + sign * amount
    return ((day, values, addends) for (day, values), addends in rows.items())
