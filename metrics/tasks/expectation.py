"""When a task should run next: by its schedule, or else by a clear rhythm in its history."""

from cmath import phase, rect
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import count, islice, pairwise
from math import tau
from statistics import median
from typing import NamedTuple

from nexuscore.reporting.schedule import Schedule

_MINUTE_S, _HOUR_S, _DAY_S, _WEEK_S = 60, 3600, 86_400, 7 * 86_400
# A weekly or weekday task is a daily one that leaves out some days of each week.
_PERIODS_S = (
    *(minutes * _MINUTE_S for minutes in (5, 10, 15, 20, 30)),
    *(hours * _HOUR_S for hours in (1, 2, 3, 4, 6, 8, 12, 24)),
)
_HISTORY_S = 6 * _WEEK_S
_SHORTEST_HISTORY_S = 18 * _HOUR_S
_FILLED_SHARE = 0.85
_EARLY_START = timedelta(minutes=5)
# GitHub starts scheduled jobs late, and drops some. A change of the clocks moves them by an hour.
_LEAST_GRACE, _MOST_GRACE = timedelta(minutes=90), timedelta(hours=3)
_STEADY_DELAY = timedelta(hours=1)


class Expectation(NamedTuple):
    at: datetime
    overdue_at: datetime


def by_schedule(
    schedule: Schedule, starts: Sequence[datetime], *, since: datetime | None = None
) -> Expectation | None:
    """The first time after the latest of `starts`, which come newest first, or after `since`."""
    last = max(filter(None, [since, *starts[:1]]))
    times = list(islice(schedule.after(last), 3))
    if len(times) < 3:
        return None
    # A runner whose clock is a little behind seems to start just before its time.
    if times[0] - last <= min(_EARLY_START, (times[1] - times[0]) / 4):
        times.pop(0)
    grace = _grace(times[1] - times[0])
    return Expectation(times[0], times[0] + grace + _steady_delay(schedule, starts[:3]))


def by_rhythm(starts: Sequence[datetime]) -> Expectation | None:
    """None unless the starts, newest first, keep to one beat and seldom leave one out."""
    times = [at.timestamp() for at in starts]
    times = [at for at in times if times[0] - at <= _HISTORY_S]
    if not times or times[0] - times[-1] < _SHORTEST_HISTORY_S:
        return None
    # Runs that start together, as in a matrix, are one start.
    gaps = [later - at for later, at in pairwise(times) if later - at > 3 * _MINUTE_S]
    shortest = min(0.7 * median(gaps or [0]), _DAY_S)
    found = (_next_beat(times, period) for period in _PERIODS_S if period >= shortest)
    return next(filter(None, found), None)


def _grace(period: timedelta) -> timedelta:
    return min(max(2.5 * period, _LEAST_GRACE), _MOST_GRACE)


def _steady_delay(schedule: Schedule, starts: Sequence[datetime]) -> timedelta:
    """How late the task always starts, as it does if its schedule lacks its time zone."""
    due = {next(schedule.before(at + _EARLY_START), at): at for at in starts}
    delays = [at - time for time, at in due.items()]
    is_steady = len(delays) > 1 and max(delays) - min(delays) <= _STEADY_DELAY
    return max(timedelta(), *delays) if is_steady else timedelta()


def _next_beat(times: list[float], period: int) -> Expectation | None:
    offset = phase(sum(rect(1, tau * (at % period) / period) for at in times)) / tau * period
    beats = [round((at - offset) / period) for at in times]
    errors = [at - offset - beat * period for at, beat in zip(times, beats, strict=True)]
    tolerance = min(0.3 * period, 2 * _HOUR_S)
    on_beat = [
        (b, error) for b, error in zip(beats, errors, strict=True) if abs(error) <= tolerance
    ]
    # A few runs are started by hand. Chance alone puts many runs near a short beat.
    if len(on_beat) < len(times) * (0.75 if period == _DAY_S else 0.85):
        return None
    if median(map(abs, errors)) > min(0.2 * period, 35 * _MINUTE_S):
        return None
    filled = {beat for beat, _ in on_beat}
    last = max(filled)
    has_moved = len({beat for beat in beats if beat > last}) > 1
    if has_moved or (idle := _idle_beats(filled, period)) is None:
        return None
    offset += median(error for _, error in on_beat[:5])
    ahead = (beat for beat in count(last + 1) if beat % (_WEEK_S // period) not in idle)
    due = next(at for beat in ahead if (at := offset + beat * period) > times[0])
    expected = datetime.fromtimestamp(round(due / _MINUTE_S) * _MINUTE_S, UTC)
    return Expectation(expected, expected + _grace(timedelta(seconds=period)))


def _idle_beats(filled: set[int], period: int) -> set[int] | None:
    """The beats of each week that the task leaves out. None if it keeps to no pattern."""
    week, span = _WEEK_S // period, range(min(filled), max(filled) + 1)
    seen, used = Counter(beat % week for beat in span), Counter(beat % week for beat in filled)
    idle = {beat for beat in seen if 2 * used[beat] < seen[beat]}
    active = week - len(idle)
    if period == _DAY_S:
        fewest, fewest_with_idle = 7, 7 if active >= 5 else 4 * active
    else:
        fewest, fewest_with_idle = 20, max(20, 2 * active)
    for left_out, enough in ((idle, fewest_with_idle), (set(), fewest)):
        due = [beat for beat in span if beat % week not in left_out]
        kept = len(filled.intersection(due))
        if kept >= max(enough, 1, _FILLED_SHARE * len(due), _FILLED_SHARE * len(filled)):
            return left_out
    return None
