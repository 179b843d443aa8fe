import pytest

from nexuscore.core.retry.policy import Failure, RetryPolicy, decide
from nexuscore.diagnosis import Diagnosis
from nexuscore.taxonomy import ERROR_CLASSES

DEFAULT = RetryPolicy()


def failure(error_class="rate_limit", retry_after_s=None, **facts):
    diagnosis = Diagnosis(error_class, "cause", rule="test", retry_after_s=retry_after_s)
    return Failure(diagnosis, **facts)


@pytest.mark.parametrize("error_class", ERROR_CLASSES.values(), ids=ERROR_CLASSES)
def test_first_failure_gets_its_classes_default_action(error_class):
    assert decide(failure(error_class.id), DEFAULT).action == error_class.action


def test_waits_double_up_to_the_limit():
    policy = RetryPolicy(max_retries=5000, max_delay=5)
    waits = [decide(failure(), policy, ["timeout"] * n).wait_s for n in (0, 1, 2, 3, 4000)]
    assert waits == [1, 2, 4, 5, 5]


def test_jitter_adds_up_to_a_quarter():
    assert decide(failure(), DEFAULT, ["timeout"], chance=1).wait_s == 2.5


@pytest.mark.parametrize(("asked", "wait_s"), [(0.1, 1), (30, 30), (120, 120)])
def test_stated_wait_is_a_lower_bound(asked, wait_s):
    assert decide(failure(retry_after_s=asked), DEFAULT).wait_s == wait_s


def test_stated_wait_above_the_limit_ends_the_retries():
    decision = decide(failure(retry_after_s=3600), DEFAULT)
    assert decision.action == "abort"
    assert "3600 s" in decision.reason


def test_giving_up_prefers_a_fallback_then_a_skip():
    spent = (failure(), DEFAULT, ["rate_limit"] * 2)
    assert decide(*spent, has_fallback=True, optional=True).action == "failover"
    assert decide(*spent, optional=True).action == "skip"
    assert decide(*spent).action == "abort"


def test_security_violation_always_aborts():
    violation = failure("sandbox_security", retryable=True, killed=True)
    policy = RetryPolicy(retry_timeouts=True)
    assert decide(violation, policy, has_fallback=True, optional=True).action == "abort"


@pytest.mark.parametrize("error_class", ["timeout", "sandbox"])
def test_killed_process_is_retried_only_on_request(error_class):
    killed = failure(error_class, killed=True)
    assert decide(killed, DEFAULT).action == "abort"
    assert decide(killed, RetryPolicy(retry_timeouts=True)).action == "retry"


def test_limited_class_has_a_budget_of_its_own():
    policy = RetryPolicy(max_retries=1, class_limits={"rate_limit": 3, "timeout": 0})
    assert decide(failure(), policy, ["rate_limit"] * 2 + ["connection"]).action == "retry"
    assert decide(failure(), policy, ["rate_limit"] * 3).action == "abort"
    assert decide(failure("connection"), policy, ["rate_limit"] * 3).action == "retry"
    assert decide(failure("timeout"), policy).action == "abort"


def test_nothing_starts_after_the_deadline():
    policy = RetryPolicy(deadline=10)
    actions = [
        decide(failure(), policy, elapsed_s=s, has_fallback=True).action for s in (8, 9.5, 10)
    ]
    assert actions == ["retry", "failover", "abort"]


@pytest.mark.parametrize(
    "options",
    [{"max_retries": -1}, {"base_delay": float("nan")}, {"class_limits": {"ratelimit": 1}}],
)
def test_bad_option_is_refused_by_name(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        RetryPolicy(**options)
