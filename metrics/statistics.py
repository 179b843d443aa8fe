"""Rates and confidence intervals. Every interval is a 95% one."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import erfc, exp, hypot, lgamma, log, sqrt
from statistics import NormalDist
from typing import NamedTuple

SIGNIFICANCE = 0.05
# Below this variance of a count, the normal curve is too rough a guide to rare events.
_EXACT_BELOW = 10
_NEGLIGIBLE = 1e-18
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


def is_clearly_below(rate: Rate, target: float) -> bool:
    """The interval alone is too narrow for very few runs, so the binomial test must agree."""
    if not (rate.interval and rate.interval.high < target):
        return False
    chances = (
        exp(_log_ways(rate.of, count)) * target**count * (1 - target) ** (rate.of - count)
        for count in range(rate.count + 1)
    )
    return sum(chances) < SIGNIFICANCE


def difference(rate: Rate, baseline: Rate) -> Difference | None:
    """`rate` less `baseline`, with Newcombe's interval, which joins their two Wilson intervals."""
    if rate.value is None or baseline.value is None:
        return None
    ours, theirs = wilson(rate.count, rate.of), wilson(baseline.count, baseline.of)
    value = rate.value - baseline.value
    low = value - hypot(rate.value - ours.low, theirs.high - baseline.value)
    high = value + hypot(ours.high - rate.value, baseline.value - theirs.low)
    return Difference(value, Interval(low, high), _exact_p_value([(rate, baseline)]))


def within_tasks(pairs: Sequence[tuple[Rate, Rate]]) -> Difference | None:
    """The Mantel-Haenszel difference, from each task's rate and its baseline.

    The interval is Klingenberg's, which holds for many tasks with few runs each. The test is
    Cochran-Mantel-Haenszel's, exact where counts are small. For one task, this is `difference`.
    """
    if len(pairs) < 2:
        return difference(*pairs[0]) if pairs else None
    weight = excess = variance = p = q = 0.0
    for rate, baseline in pairs:
        x, n, y, m = rate.count, rate.of, baseline.count, baseline.of
        runs = n + m
        weight += n * m / runs
        excess += (x * m - y * n) / runs
        variance += n * m * (x + y) * (runs - x - y) / (runs**2 * (runs - 1))
        p += (n * n * y - m * m * x + n * m * (m - n) / 2) / runs**2
        q += (x * (m - y) + y * (n - x)) / (2 * runs)
    if not variance:
        # Each task always went the same way, so only the number of runs limits the difference.
        reach = _Z**2 / (2 * weight + _Z**2)
        return Difference(0.0, Interval(-reach, reach), 1.0)
    value = excess / weight
    centre = value + _Z**2 * p / (2 * weight**2)
    margin = sqrt(max(0, centre**2 - value**2 + _Z**2 * q / weight**2))
    interval = Interval(max(-1, min(centre - margin, value)), min(1, max(centre + margin, value)))
    if variance < _EXACT_BELOW:
        return Difference(value, interval, _exact_p_value(pairs))
    return Difference(value, interval, erfc(max(0, abs(excess) - 0.5) / sqrt(2 * variance)))


def is_due_to_mix(within: Difference, rate: Rate, baseline: Rate) -> bool:
    """Whether the overall rates tell another story than the tasks do, since their mix differs."""
    gap = (rate.value or 0) - (baseline.value or 0)
    if abs(gap - within.value) <= max(abs(gap), abs(within.value)) / 2:
        return False
    overall = difference(rate, baseline)
    if overall and overall.is_clear():
        return within.value / gap < 1 or within.is_clear()
    return within.is_clear()


def _exact_p_value(pairs: Iterable[tuple[Rate, Rate]]) -> float:
    """The chance of a total no likelier than this one. For one pair it is Fisher's test."""
    chances, seen = {0: 1.0}, 0
    for first, second in pairs:
        if 0 < first.count + second.count < first.of + second.of:
            seen += first.count
            totals: dict[int, float] = defaultdict(float)
            for count, chance in _splits(first, second):
                for total, so_far in chances.items():
                    totals[total + count] += so_far * chance
            chances = {total: p for total, p in totals.items() if p > _NEGLIGIBLE}
    limit = chances.get(seen, 0) * (1 + 1e-7)
    return min(1.0, sum(p for p in chances.values() if p <= limit))


def _splits(first: Rate, second: Rate) -> Iterator[tuple[int, float]]:
    """Each count that the first could have had by chance, and its probability."""
    total, of = first.count + second.count, first.of + second.of
    all_ways = _log_ways(of, total)
    # Splits further than this from the likeliest add nothing that a float could hold.
    reach = round(10 * sqrt(first.of * second.of * total * (of - total) / of**3)) + 20
    likeliest = total * first.of // of
    lowest = max(0, total - second.of, likeliest - reach)
    ways = _log_ways(first.of, lowest) + _log_ways(second.of, total - lowest)
    yield lowest, exp(ways - all_ways)
    for count in range(lowest + 1, min(total, first.of, likeliest + reach) + 1):
        rest = total - count
        ways += log((first.of - count + 1) * (rest + 1) / (count * (second.of - rest)))
        yield count, exp(ways - all_ways)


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
