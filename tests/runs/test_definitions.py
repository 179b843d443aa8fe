import pytest

from tests.support.reports import failed, report, store, succeeded

THROTTLED, BROKEN = failed("rate_limit"), failed("sandbox", stage="test")
GAVE_UP = [failed("timeout", stage="lint"), failed("timeout", stage="lint", action="skip")]
SUMMARY = {"retry_count": 2, "last_error_class": "rate_limit"}


@pytest.mark.parametrize(
    ("fields", "failure_class"),
    [
        ({"attempts": [THROTTLED, succeeded(), BROKEN]}, "sandbox"),
        ({"attempts": [BROKEN, THROTTLED, succeeded()]}, "sandbox"),
        ({"attempts": [THROTTLED, succeeded(call=2)]}, "unknown"),
        ({"attempts": [succeeded(), failed("auth", call=2)]}, "auth"),
        ({"attempts": [BROKEN, *GAVE_UP]}, "sandbox"),
        ({"attempts": GAVE_UP}, "unknown"),
        ({"attempts": [failed("sandbox") | {"status": "expected_failure"}]}, "unknown"),
        ({"attempts": [THROTTLED], "failure_class": "quota"}, "quota"),
        ({"attempts": [THROTTLED], "status": "lost"}, "lost"),
        ({"attempts": [THROTTLED], "status": "cancelled"}, ""),
        ({"details": SUMMARY}, "rate_limit"),
        ({"details": SUMMARY, "status": "not_fixed"}, "unknown"),
        ({"failure_class": "gremlins"}, "unexpected"),
        ({"failure_class": "quota", "status": "succeeded"}, ""),
        ({}, "unknown"),
    ],
)
def test_failure_class_is_what_ended_the_run(project, fields, failure_class):
    assert store(project, report(status="failed") | fields).failure_class == failure_class


@pytest.mark.parametrize(
    ("fields", "retry_count", "first_try"),
    [
        ({}, 0, True),
        ({"attempts": [succeeded(), succeeded(call=2), succeeded(stage="b")]}, 0, True),
        ({"attempts": [THROTTLED, THROTTLED, succeeded()]}, 2, False),
        ({"attempts": [THROTTLED, succeeded(call=2)]}, 0, False),
        ({"attempts": [succeeded(), *GAVE_UP]}, 1, True),
        ({"attempts": [{"status": "expected_failure", "stage": "test"}, succeeded()]}, 0, True),
        ({"attempts": [succeeded()], "details": SUMMARY}, 0, True),
        ({"details": SUMMARY}, 2, False),
        ({"details": {"last_error_class": "timeout"}}, 0, False),
        ({"status": "failed"}, 0, False),
    ],
)
def test_retries_and_first_tries(project, fields, retry_count, first_try):
    run = store(project, report() | fields)

    assert (run.retry_count, run.first_try) == (retry_count, first_try)


@pytest.mark.parametrize("error_summary", ["429 twice", ["429", "429 again"]])
def test_run_without_attempts_is_taken_at_its_word(api, error_summary):
    details = SUMMARY | {"error_summary": error_summary}

    assert api.send(report(details=details))["details"] == details
    assert api.summary()["error_classes"] == {"rate_limit": {"errors": 1, "failed_runs": 0}}


def test_details_always_hold_the_three_keys(api):
    bare = api.send(report("bare"))
    retried = api.send(report(attempts=[failed("timeout", "too slow"), succeeded()]))

    assert bare["details"] == {"retry_count": 0, "last_error_class": None, "error_summary": []}
    assert retried["details"] == {
        "retry_count": 1,
        "last_error_class": "timeout",
        "error_summary": ["too slow"],
    }


def test_recent_rate_takes_the_last_thirty_counted_and_breaks_ties_by_code_point(api):
    tied = {"started_at": 1768000000, "finished_at": 1768208400}
    later = [report(f"later-{n}", started_at=1700000000, finished_at=1768208401) for n in range(29)]
    uncounted = [report(status, status) for status in ("skipped", "cancelled", "running")]
    # By code point "a" is the greatest of these; by most collations it is the least.
    store(api.project, report("a", "failed", **tied), report("B", **tied), report("Z", **tied))
    store(api.project, *later, *uncounted)

    recent = api.summary(until="2001-01-01")["recent"]

    assert recent == {"window": 30, "counted": 30, "succeeded": 29, "rate": 29 / 30}


def test_empty_project_has_no_rates(api):
    summary = api.summary()

    assert summary["recent"]["rate"] is summary["first_try_rate"] is None


@pytest.mark.parametrize(
    ("sent", "stored"),
    [
        *((word, "succeeded") for word in ("success", "Passed", "fixed")),
        *((word, "failed") for word in ("failure", "ERROR", "not_fixed", "rate_limited", "lost")),
        *((word, "cancelled") for word in ("canceled", "skipped")),
    ],
)
def test_an_attempt_takes_the_statuses_of_a_run(api, sent, stored):
    [attempt] = api.send(report(attempts=[{"status": sent}]))["attempts"]

    assert (attempt["status"], bool(attempt["error"])) == (stored, stored == "failed")


@pytest.mark.parametrize("field", ["status", "kind", "action"])
def test_an_attempts_unknown_word_is_refused_by_name(api, field):
    answer = api.post(report(attempts=[{"status": "failed", field: "other"}]))

    assert [error["pointer"] for error in answer.json()["errors"]] == [f"#/attempts/0/{field}"]
