"""Rates and confidence intervals. Every interval is a 95% one."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import exp, hypot, lgamma, log, sqrt
from statistics import NormalDist
from typing import NamedTuple

SIGNIFICANCE = 0.05
_Z = NormalDist().inv_cdf(1 - SIGNIFICANCE / 2)


class Interval(NamedTuple):
    low: float
    high: float


@dataclass(frozen=True)
class Rate:
    """`count` out of `of`. It is false, and has no value, when there is nothing to count."""

    count: int
    of: int

    def __bool__(self) -> bool:
        return self.of > 0

    @property
    def value(self) -> float | None:
        return self.count / self.of if self.of else None

    @property
    def interval(self) -> Interval | None:
        return wilson(self.count, self.of) if self.of else None


@dataclass(frozen=True)
class Difference:
    value: float
    interval: Interval
    p_value: float

    @property
    def excludes_zero(self) -> bool:
        return self.interval.low > 0 or self.interval.high < 0

    def is_clear(self, *, comparisons: int = 1) -> bool:
        """Whether chance is an unlikely cause, allowing for how many comparisons were made."""
        return self.excludes_zero and self.p_value < SIGNIFICANCE / comparisons


def percentile(counts: Mapping[int, int], share: float) -> int | None:
    """The least value that `share` of the cases do not exceed, from how often each occurred."""
    needed, seen = share * sum(counts.values()), 0
    for value in sorted(counts):
        if (seen := seen + counts[value]) >= needed:
            return value
    return None


def last_change(rates: Sequence[Rate]) -> tuple[int, int] | None:
    """Where the last two levels of a series begin, if chance does not explain the step."""
    found, start = None, 0
    while (step := _clearest_step(rates[start:])) is not None:
        found, start = (start, start + step), start + step
    if not found:
        return None
    # The level before the step may itself have begun later than the search did.
    earlier, step = found
    before = last_change(rates[earlier:step])
    earlier += before[1] if before else 0
    return earlier, step


def pooled(rates: Iterable[Rate]) -> Rate:
    listed = list(rates)
    return Rate(sum(rate.count for rate in listed), sum(rate.of for rate in listed))


def _clearest_step(rates: Sequence[Rate]) -> int | None:
    whole, so_far, splits = pooled(rates), Rate(0, 0), []
    for rate in rates[:-1]:
        so_far = pooled([so_far, rate])
        splits.append((so_far, Rate(whole.count - so_far.count, whole.of - so_far.of)))
    if not splits:
        return None
    best = max(range(len(splits)), key=lambda place: sum(map(_log_likelihood, splits[place])))
    step = difference(*splits[best])
    return best + 1 if step and step.is_clear(comparisons=len(splits)) else None


def _log_likelihood(rate: Rate) -> float:
    return sum(
        count * log(count / rate.of) for count in (rate.count, rate.of - rate.count) if count
    )


def wilson(count: int, of: int) -> Interval:
    centre = (count + _Z**2 / 2) / (of + _Z**2)
    margin = _Z * sqrt(count * (of - count) / of + _Z**2 / 4) / (of + _Z**2)
    return Interval(centre - margin if count else 0.0, centre + margin if count < of else 1.0)


def difference(rate: Rate, baseline: Rate) -> Difference | None:
    """`rate` less `baseline`, with Newcombe's interval, which joins their two Wilson intervals."""
    if rate.value is None or baseline.value is None:
        return None
    ours, theirs = wilson(rate.count, rate.of), wilson(baseline.count, baseline.of)
    value = rate.value - baseline.value
    low = value - hypot(rate.value - ours.low, theirs.high - baseline.value)
    high = value + hypot(ours.high - rate.value, baseline.value - theirs.low)
    return Difference(value, Interval(low, high), fisher_p_value(rate, baseline))


def fisher_p_value(first: Rate, second: Rate) -> float:
    """Fisher's exact test, two-sided: the chance of a split no likelier than this one."""
    total, of = first.count + second.count, first.of + second.of
    all_ways = _log_ways(of, total)

    def chance(count: int) -> float:
        return exp(_log_ways(first.of, count) + _log_ways(second.of, total - count) - all_ways)

    # Splits further than this from the likeliest add nothing that a float could hold.
    reach = round(10 * sqrt(min(first.of, second.of, total, of - total))) + 10
    likeliest = total * first.of // of
    lowest = max(0, total - second.of, likeliest - reach)
    highest = min(total, first.of, likeliest + reach)
    seen = chance(first.count) * (1 + 1e-7)
    return min(1.0, sum(p for p in map(chance, range(lowest, highest + 1)) if p <= seen))


def _log_ways(of: int, count: int) -> float:
    return lgamma(of + 1) - lgamma(count + 1) - lgamma(of - count + 1)


class Change(NamedTuple):
    difference: Difference
    is_clear: bool

    @property
    def tone(self) -> str:
        """Only a change that chance does not explain is coloured."""
        if not self.is_clear:
            return ""
        return "good" if self.difference.value > 0 else "bad"


def change(rate: Rate, baseline: Rate, *, comparisons: int = 1) -> Change | None:
    found = difference(rate, baseline)
    return Change(found, found.is_clear(comparisons=comparisons)) if found else None
