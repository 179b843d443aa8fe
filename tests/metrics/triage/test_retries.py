import pytest
from scipy.stats import binomtest, fisher_exact

from metrics.statistics import Rate
from metrics.triage import advice
from tests.support.pages import Shown, runs_on
from tests.support.reports import failed, report, store, succeeded

RETRIES = "/projects/demo/retries/"


@pytest.mark.parametrize("of", [10, 16, 30, 107])
def test_verdicts_follow_scipys_wilson_interval(of):
    for count in range(of // 2):
        low, high = binomtest(count, of).proportion_ci(method="wilson")

        assert advice.pays(Rate(count, of)) == (low >= 0.1)
        assert advice.is_wasted(Rate(count, of)) == (high < 0.2 and count / of < 0.1)


@pytest.mark.parametrize(
    ("by_number", "limit"),
    [
        ({2: (3, 3)}, (None, None)),
        ({2: (0, 5), 3: (0, 5)}, (None, None)),
        ({2: (0, 10), 3: (0, 10)}, (None, 0)),
        ({2: (40, 60)}, (1, None)),
        ({2: (40, 100), 3: (1, 60)}, (1, 1)),
        ({2: (1, 100), 3: (60, 99)}, (2, None)),
        ({2: (5, 40), 3: (0, 35), 4: (0, 35)}, (None, 1)),
        ({2: (50, 100), 3: (7, 50), 4: (0, 43)}, (1, 2)),
    ],
)
def test_max_retries_is_bounded_only_as_far_as_the_history_bears(by_number, limit):
    assert advice.retry_limit({n: Rate(*rate) for n, rate in by_number.items()}) == limit


@pytest.mark.parametrize("count", range(5, 31, 3))
def test_a_longer_wait_is_advised_when_scipy_finds_that_it_helps(count):
    p_value = fisher_exact([[count, 30 - count], [15, 15]]).pvalue

    split = advice.wait_split({1: Rate(15, 30), 4: Rate(count, 30)})

    assert (split.wait_s, split.helps) == (4, count > 15 and p_value < 0.05)


def test_the_advised_wait_is_the_one_at_which_success_rises():
    assert advice.wait_split({1: Rate(9, 40), 2: Rate(11, 40), 8: Rate(36, 40)}).wait_s == 8
    assert advice.wait_split({1: Rate(9, 400), 8: Rate(9, 9)}) is None


def test_attempts_never_made_are_not_failures(project, viewer):
    store(
        project,
        *runs_on(1, failures=50, error_class="rate_limit"),
        *runs_on(1, succeeded=12, attempts=[failed("rate_limit", wait_s=2), succeeded()]),
        *runs_on(1, failures=9, attempts=[failed("rate_limit"), {"status": "cancelled"}]),
    )

    page = Shown(viewer, RETRIES)

    assert page.answer == "Retrying pays for “Rate limited”."
    assert "Attempt 2 100% 12 of 12" in page.text
    assert "Attempt 3" not in page.text
    assert "Time spent waiting 24 s" in page.text
    assert "Cost of retries – Not reported" in page.text


def test_retried_runs_that_are_running_or_cancelled_are_in_no_rate(project, viewer):
    attempts = [failed("timeout"), succeeded()]
    statuses = ("succeeded", "failed", "running", "cancelled", "skipped")
    store(project, *(report(status, status, attempts=attempts) for status in statuses))

    assert "Retried runs that succeeded 50% 1 of 2" in Shown(viewer, RETRIES).text


def test_wasted_retries_are_named_with_their_evidence_and_cost(project, viewer):
    attempts = [failed("invalid_output"), failed("invalid_output", cost_usd=0.25)]
    store(project, *runs_on(1, failures=10, attempts=[*attempts, failed("invalid_output")]))

    page = Shown(viewer, RETRIES)

    assert page.answer == "Retrying is wasted on “Unusable answer”."
    assert "Only 0% (0 of 20) of retries succeeded." in page.text
    assert "--class-limit invalid_output=0" in page.text
    assert "Cost of retries $2.50 Known for 10 of 20 retries" in page.text


def test_a_little_history_gives_no_advice(project, viewer):
    assert Shown(viewer, RETRIES).answer == "No run was retried in this range."

    store(project, *runs_on(1, succeeded=2, attempts=[failed("timeout"), succeeded()]))
    page = Shown(viewer, RETRIES)

    assert page.answer == "There is not enough data yet to say whether retrying pays."
    assert "First wait: Not enough data" in page.text
    assert "--class-limit" not in page.text
