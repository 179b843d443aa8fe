from itertools import product
from math import sqrt
from random import Random

import pytest
from scipy.stats import binomtest, fisher_exact

from metrics.statistics import Rate, difference, wilson

SMALL = [Rate(count, of) for of in (1, 2, 7, 30) for count in {0, 1, of // 2, of}]


def random_rates(rng):
    of, other = (rng.randint(1, 10 ** rng.randint(1, 6)) for _ in range(2))
    share = rng.random()
    near = share + rng.gauss(0, 1 / sqrt(min(of, other)))
    return Rate(round(of * share), of), Rate(round(other * min(1, max(0, near))), other)


PAIRS = [*product(SMALL, SMALL), *(random_rates(Random(seed)) for seed in range(60))]


def test_wilson_intervals_agree_with_scipy():
    for rate in {rate for pair in PAIRS for rate in pair}:
        expected = binomtest(rate.count, rate.of).proportion_ci(method="wilson")
        assert wilson(rate.count, rate.of) == pytest.approx(tuple(expected), abs=1e-12)


def test_fishers_test_agrees_with_scipy():
    for pair in PAIRS:
        expected = fisher_exact([[rate.count, rate.of - rate.count] for rate in pair]).pvalue
        assert difference(*pair).p_value == pytest.approx(expected, rel=1e-6, abs=1e-15)


def test_a_difference_joins_the_two_wilson_intervals_that_scipy_gives():
    ours, theirs = (binomtest(*n).proportion_ci(method="wilson") for n in ((56, 70), (48, 80)))
    low = 0.2 - sqrt((0.8 - ours.low) ** 2 + (theirs.high - 0.6) ** 2)
    high = 0.2 + sqrt((ours.high - 0.8) ** 2 + (0.6 - theirs.low) ** 2)
    assert difference(Rate(56, 70), Rate(48, 80)).interval == pytest.approx((low, high))


def test_nothing_to_count_has_no_value_interval_or_difference():
    nothing = Rate(0, 0)
    assert (nothing.value, nothing.interval, difference(nothing, Rate(1, 2))) == (None,) * 3


def test_the_more_comparisons_are_made_the_more_a_difference_must_show():
    found = difference(Rate(56, 70), Rate(48, 80))
    assert found.is_clear()
    assert not found.is_clear(comparisons=10)


def test_equal_rates_are_rarely_called_different():
    rng = Random(1)

    def sample():
        return Rate(sum(rng.random() < 0.85 for _ in range(60)), 60)

    assert sum(difference(sample(), sample()).is_clear() for _ in range(1000)) <= 50
