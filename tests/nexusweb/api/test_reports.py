from datetime import UTC, datetime, timedelta

import pytest

from nexuscore.reporting.wire import OUTCOME_OF_STATUS
from runs.models import Run
from tests.support.reports import failed, report, succeeded


def test_new_run_is_created_and_answered_with_its_figures(api):
    attempts = [failed("rate_limit", "429 Too Many Requests"), succeeded()]

    answer = api.post(report(status="fixed", attempts=attempts))

    assert answer.status_code == 201
    assert answer["Nexus-Project"] == str(api.project.uid)
    assert answer.json() == {
        "run_id": "run-1",
        "url": f"http://testserver/projects/demo/runs/{Run.objects.get().pk}/",
        "outcome": "succeeded",
        "retry_count": 1,
        "last_error_class": "rate_limit",
        "recent": {"window": 30, "counted": 1, "succeeded": 1, "rate": 1.0},
    }


def test_stated_fields_come_back(api):
    fields = {
        "task": "self-healing",
        "started_at": "2026-01-12T09:00:00Z",
        "model": "gpt-4.1",
        "agent": "debugger",
        "agent_version": "1.4.0",
        "host": "ci-7",
        "repo": "owner/repo",
        "branch": "fix",
        "commit": "abc1234",
        "pr_number": 123,
        "ci_url": "not even a URL",
        "files_changed": 3,
        "input_tokens": 4100,
        "output_tokens": 512,
        "cost_usd": 0.0123,
        "labels": {"prompt": "v7"},
        "revision": 2**63 - 1,
    }

    assert fields.items() <= api.send(report(**fields)).items()


@pytest.mark.parametrize(("status", "outcome"), OUTCOME_OF_STATUS.items())
def test_status_is_kept_as_sent_and_mapped_in_any_case(api, status, outcome):
    run = api.send(report(status=status.title()))

    assert (run["status"], run["outcome"]) == (status.title(), outcome)


@pytest.mark.parametrize(
    "run_id", ["a/b/", "../x", "50% ?#&+", "実行 1", "a%2Fb", " x ", "é" * 200]
)
def test_any_printable_run_id_can_be_read_back(api, run_id):
    assert api.send(report(run_id))["run_id"] == run_id


def test_unknown_fields_are_kept_under_details(api):
    attempt = {"status": "failed", "pid": 7, "error": {"message": "no", "code": "E1"}}

    run = api.send(report(team="search", details={"a": [1]}, attempts=[attempt]))

    assert {"team": "search", "a": [1]}.items() <= run["details"].items()
    assert run["attempts"][0]["details"] == {"pid": 7, "error": {"code": "E1"}}


def test_usage_is_summed_from_attempts_only_where_the_run_states_none(api):
    attempts = [failed(input_tokens=10, cost_usd=0.1), succeeded(input_tokens=5, cost_usd=0.2)]

    summed = api.send(report("summed", attempts=attempts))
    stated = api.send(report("stated", attempts=attempts, input_tokens=0, cost_usd=1))

    assert (summed["input_tokens"], summed["output_tokens"], summed["cost_usd"]) == (15, None, 0.3)
    assert (stated["input_tokens"], stated["cost_usd"]) == (0, 1)


@pytest.mark.parametrize(
    "time",
    [
        "2026-01-12T09:00:00Z",
        "2026-01-12T18:00:00+09:00",
        "2026-01-12 18:00",
        1768208400,
        "1768208400",
    ],
)
def test_times_are_iso_or_epoch_and_local_without_a_zone(api, settings, time):
    settings.TIME_ZONE = "Asia/Tokyo"

    assert api.send(report(started_at=time))["started_at"] == "2026-01-12T09:00:00Z"


@pytest.mark.parametrize(
    ("times", "duration_s"),
    [
        ({"started_at": 1768208400, "finished_at": 1768208423.4}, 23.4),
        ({"started_at": 1768208400, "finished_at": 1768208400}, 0),
        ({"started_at": 1768208400, "finished_at": 1768208399}, None),
        ({"started_at": 1768208400}, None),
        ({"finished_at": 1768208400}, None),
    ],
)
def test_duration_is_known_only_from_two_times_in_order(api, times, duration_s):
    run = api.send(report(**times))

    assert run["started_at"] == "2026-01-12T09:00:00Z"
    assert run["finished_at"] is not None
    assert run["duration_s"] == duration_s


def test_untimed_run_is_dated_at_its_first_arrival(api):
    first = api.send(report(status="running"))
    last = api.send(report(revision=1))

    assert first["finished_at"] is None
    assert last["started_at"] == last["finished_at"] == first["started_at"]
    assert datetime.now(UTC) - datetime.fromisoformat(last["started_at"]) < timedelta(minutes=5)


def test_batch_answers_in_order_and_a_bad_report_stops_no_other(api):
    api.send(report("old"))

    answer = api.batch([report("new"), report("bad", "nope"), 7, report("old"), report("new")])

    results = answer.json()["results"]
    assert [(r["run_id"], r["status"]) for r in results] == [
        ("new", 201),
        ("bad", 422),
        (None, 422),
        ("old", 200),
        ("new", 200),
    ]
    assert results[1]["errors"][0]["pointer"] == "#/status"
    assert api.summary()["runs"]["total"] == 2


@pytest.mark.parametrize("revision", [0, 1])
def test_batch_takes_no_query_for_each_report(api, django_assert_max_num_queries, revision):
    def batch(revision):
        attempts = [failed("timeout", stderr=f"try {revision}"), succeeded()]
        return [report(f"run-{n}", revision=revision, attempts=attempts) for n in range(100)]

    if revision:
        api.batch(batch(0))

    with django_assert_max_num_queries(30):
        api.batch(batch(revision))

    assert api.summary()["retries"]["total"] == 100


def test_a_range_can_start_at_epoch_zero(api):
    api.send(report())

    assert api.summary(since=0)["runs"]["total"] == 1
