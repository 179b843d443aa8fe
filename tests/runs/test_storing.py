from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from runs.ingestion.merge import merge_heartbeat
from tests.support.reports import failed, report, store, succeeded


def statements_for(api, count):
    attempts = [failed(stderr="TimeoutError: timed out"), succeeded(input_tokens=5, model="m")]
    reports = [report(f"{count}-{n}", attempts=attempts, labels={"a": "b"}) for n in range(count)]
    statements = []

    def note(execute, sql, *rest):
        statements.append(sql)
        return execute(sql, *rest)

    with connection.execute_wrapper(note):
        assert {result["status"] for result in api.batch(reports).json()["results"]} == {201}
    return len(statements)


def test_a_batch_makes_no_query_for_each_report(api):
    statements_for(api, 1)
    assert statements_for(api, 100) == statements_for(api, 2)


@pytest.mark.parametrize("invocation", [None, "a"])
def test_a_heartbeat_that_states_nothing_new_is_one_update(project, invocation):
    beat = report(status="running", heartbeat_s=30, invocation=invocation, details={"a": 1})
    store(project, beat | {"revision": 1, "attempts": [failed(stderr="KeyError: 'x'")]})
    later = timezone.now() + timedelta(seconds=30)

    with CaptureQueriesContext(connection) as queries:
        store(project, beat | {"revision": 2}, now=later)

    verbs = [query["sql"].split()[0] for query in queries]
    assert [verb for verb in verbs if verb in ("INSERT", "UPDATE", "DELETE")] == ["UPDATE"]
    assert not any("runs_attempt" in query["sql"] for query in queries)
    run = project.runs.get()
    assert (run.revision, run.last_contact_at) == (2, later)
    assert run.lost_after == later + timedelta(seconds=300)


@pytest.mark.parametrize(
    ("between", "outcome", "labels"),
    [
        ({"status": "failed", "revision": 3}, "failed", {}),
        ({"revision": 1, "labels": {"a": "b"}}, "running", {"a": "b"}),
    ],
)
def test_a_heartbeat_undoes_no_write_that_overtakes_it(
    project, monkeypatch, between, outcome, labels
):
    beat = report(status="running", heartbeat_s=30)
    store(project, beat | {"revision": 1})

    def overtaken(run, sent):
        monkeypatch.undo()
        store(project, beat | between)
        return merge_heartbeat(run, sent)

    monkeypatch.setattr("runs.ingestion.heartbeats.merge_heartbeat", overtaken)
    store(project, beat | {"revision": 2})

    run = project.runs.get()
    assert (run.outcome, run.stated.get("labels", {})) == (outcome, labels)
    assert run.revision == max(between["revision"], 2)


def test_a_batch_of_heartbeats_makes_no_query_for_each(api):
    def queries(count, revision):
        beats = [report(f"r{n}", "running", revision=revision) for n in range(count)]
        with CaptureQueriesContext(connection) as made:
            api.batch(beats)
        return len(made)

    queries(40, 1)
    assert queries(10, 2) == queries(40, 3)
    assert set(api.project.runs.values_list("revision", flat=True)) == {3}
