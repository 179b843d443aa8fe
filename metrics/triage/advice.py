"""What the history of one class's retries says about `max_retries` and `base_delay`.

Every rate here is of attempts that were made, so one that was never made is no failure.
"""

from collections.abc import Mapping
from typing import NamedTuple

from metrics.statistics import Rate, difference, pooled

FEWEST_ATTEMPTS = 10
# A retry is worth making if it succeeds at least this often.
WORTHWHILE = 0.1
# Waste is called only when a rate as good as this has been ruled out.
RULED_OUT = 0.2


class RetryLimit(NamedTuple):
    """Bounds on `max_retries`. Either is None where the history does not give one."""

    at_least: int | None
    at_most: int | None


class WaitSplit(NamedTuple):
    """Second attempts after a wait of at least `wait_s`, against those after a shorter one."""

    wait_s: int
    longer: Rate
    shorter: Rate
    helps: bool


def pays(rate: Rate) -> bool:
    return rate.of >= FEWEST_ATTEMPTS and bool(rate.interval and rate.interval.low >= WORTHWHILE)


def is_wasted(rate: Rate) -> bool:
    return _seems_poor(rate) and bool(rate.interval and rate.interval.high < RULED_OUT)


def retry_limit(by_number: Mapping[int, Rate]) -> RetryLimit:
    """From how often each attempt succeeded, by its number. Attempt 2 is the first retry."""
    last_paying = max((number for number, rate in by_number.items() if pays(rate)), default=1)
    wasted_from = [
        number
        for number, rate in by_number.items()
        if number > last_paying and _seems_poor(rate) and is_wasted(from_on(by_number, number))
    ]
    return RetryLimit(last_paying - 1 or None, min(wasted_from) - 2 if wasted_from else None)


def from_on(rates: Mapping[int, Rate], first: int) -> Rate:
    return pooled(rate for key, rate in rates.items() if key >= first)


def wait_split(by_wait_s: Mapping[int, Rate]) -> WaitSplit | None:
    """The wait that best divides second attempts, or None if no two kinds of wait were tried.

    Later attempts are left out: they wait longer, but they also follow more stubborn failures.
    """
    sides = {
        wait_s: (from_on(by_wait_s, wait_s), pooled(r for w, r in by_wait_s.items() if w < wait_s))
        for wait_s in by_wait_s
    }
    gains = {
        wait_s: gain
        for wait_s, (longer, shorter) in sides.items()
        if min(longer.of, shorter.of) >= FEWEST_ATTEMPTS and (gain := difference(longer, shorter))
    }
    if not gains:
        return None
    best = min(gains, key=lambda wait_s: (gains[wait_s].value <= 0, gains[wait_s].p_value))
    helps = gains[best].value > 0 and gains[best].is_clear(comparisons=len(gains))
    return WaitSplit(best, *sides[best], helps)


def _seems_poor(rate: Rate) -> bool:
    return rate.count < rate.of * WORTHWHILE
