"""A range cut into days, or into weeks or months when it is long, for charts over time."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property

from metrics.rollups.query import sum_tallies
from metrics.rollups.tallies import Tally
from runs.days import ONE_DAY, day_of, start_of, today
from runs.selectors.selection import Selection
from runs.templatetags import formats
from runs.templatetags.navigation import range_words

_MOST_DAYS = 92
_MOST_DAYS_BY_WEEK = 731


@dataclass(frozen=True)
class Period:
    first_day: date
    selection: Selection
    tally: Tally  # Empty if there were no runs.
    label: str

    @cached_property
    def tick(self) -> str:
        return formats.day(self.first_day)


def periods(selection: Selection, by_day: Mapping[date, Tally]) -> list[Period]:
    """Every period of the range, empty ones too. `by_day` is the selection's `tally_by_day`."""
    days = _days(selection, by_day)
    grouped = defaultdict(list)
    for day in days:
        grouped[_first_day(day, len(days))].append(day)
    return [_period(selection, first, some, by_day) for first, some in grouped.items()]


def on_days(selection: Selection, first: date, last: date) -> Selection:
    """The part of the selection that lies on these days and between them."""
    since, until = start_of(first), start_of(last + ONE_DAY)
    return selection.between(
        max(since, selection.since or since), min(until, selection.until or until)
    )


def monday_of(day: date) -> date:
    return day - timedelta(days=day.weekday())


def _days(selection: Selection, by_day: Mapping[date, Tally]) -> list[date]:
    if not by_day:
        return []
    first = day_of(selection.since) if selection.since else min(by_day)
    last = max(today(), *by_day)
    if selection.until:
        last = min(last, day_of(selection.until - timedelta(microseconds=1)))
    if (min(by_day) - first).days > _MOST_DAYS:
        first = min(by_day)
    return [first + timedelta(days=offset) for offset in range((last - first).days + 1)]


def _first_day(day: date, days_in_range: int) -> date:
    if days_in_range <= _MOST_DAYS:
        return day
    return monday_of(day) if days_in_range <= _MOST_DAYS_BY_WEEK else day.replace(day=1)


def _period(
    selection: Selection, first_day: date, days: list[date], by_day: Mapping[date, Tally]
) -> Period:
    part = on_days(selection, days[0], days[-1])
    total = sum_tallies(by_day[day] for day in days if day in by_day)
    return Period(first_day, part, total, range_words(part))
