import gzip
import json
import time

import pytest
from django.db import OperationalError, connection
from django.utils import timezone

from nexuscore.reporting.wire import MAX_BODY_BYTES
from runs.access.models import Token
from runs.models import Run
from tests.support.reports import Api, failed, make_project, report, succeeded


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 1


def problem(answer, status):
    assert (answer.status_code, answer["Content-Type"]) == (status, "application/problem+json")
    assert answer.json()["status"] == status
    return answer.json()


@pytest.mark.parametrize(
    ("body", "pointer", "accepted"),
    [
        ({"status": "failed"}, "#/run_id", "required"),
        ([report()], "#", "JSON object"),
        (report(status="done"), "#/status", "succeeded, success, passed, fixed, failed"),
        (report(""), "#/run_id", "1 to 200"),
        (report("x" * 201), "#/run_id", "200"),
        (report("a\nb"), "#/run_id", "printable"),
        (report(revision=2**63), "#/revision", str(2**63 - 1)),
        (report(cost_usd=-1), "#/cost_usd", "greater than or equal to 0"),
        (report(cost_usd=float("nan")), "#/cost_usd", "finite"),
        (report(input_tokens=True), "#/input_tokens", "number"),
        (report(started_at="last week"), "#/started_at", "ISO 8601"),
        (report(started_at=1768208400000), "#/started_at", "not milliseconds"),
        (report(finished_at=4102444800), "#/finished_at", "a day ahead"),
        (report(labels=dict.fromkeys(map(str, range(33)), "x")), "#/labels", "32"),
        (report(details=nested(32)), "#/details", "32 levels"),
        (report(details={"retry_count": "many"}), "#/details/retry_count", "integer"),
        (report(attempts=[succeeded()] * 1001), "#/attempts", "1000"),
        (report(attempts=[succeeded(), {"status": 1}]), "#/attempts/1/status", "'cancelled'"),
        (report(attempts=[succeeded(number=1)] * 2), "#/attempts", "repeats"),
        (
            report(attempts=[failed(logs=[{"stream": 2, "text": ""}])]),
            "#/attempts/0/logs/0/stream",
            "'stdout', 'stderr' or 'output'",
        ),
    ],
)
def test_bad_report_is_refused_by_field_and_stores_nothing(api, body, pointer, accepted):
    [error] = problem(api.post(body), 422)["errors"]

    assert error["pointer"] == pointer
    assert accepted in error["detail"]
    assert not Run.objects.exists()


def test_reports_at_each_limit_are_accepted(api):
    run = api.send(
        report(
            labels=dict.fromkeys(map(str, range(32)), "x"),
            details=nested(31),
            attempts=[succeeded()] * 1000,
            started_at=time.time() + 23 * 3600,
        )
    )

    assert (len(run["labels"]), len(run["attempts"])) == (32, 1000)


def test_credential_in_a_name_is_refused_and_not_repeated(api):
    named = [report(f"run-{api.token}"), report(attempts=[succeeded(stage=api.token)])]

    for answer in (*map(api.post, named), api.batch(named)):
        assert "holds a credential" in answer.text
        assert api.token[4:20] not in answer.text
    assert not Run.objects.exists()


@pytest.mark.parametrize(
    ("body", "encoding", "status", "cause"),
    [
        (b"", "", 400, "must be JSON"),
        (b'{"run_id": "a",}', "", 400, "line 1 column"),
        (b'{"run_id": "caf\xe9"}', "", 400, "UTF-8"),
        (b"[" * 100_000, "", 422, "32 levels"),
        (b"{}", "gzip", 400, "gzip"),
        (gzip.compress(b"{}" * 100, mtime=0)[:-9], "gzip", 400, "gzip"),
        (b"{}", "br", 415, "gzip, deflate"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_unreadable_body_is_refused_with_the_cause(api, body, encoding, status, cause):
    answer = api.post(body, headers={"Content-Encoding": encoding})

    assert cause in problem(answer, status)["detail"]


def test_body_past_the_limit_is_refused_compressed_or_not(api):
    body = json.dumps(report()).encode().ljust(MAX_BODY_BYTES + 1)
    compressed = {"headers": {"Content-Encoding": "gzip"}}

    assert "32 MiB" in problem(api.post(body), 413)["detail"]
    assert "32 MiB" in problem(api.post(gzip.compress(body, 1), **compressed), 413)["detail"]
    assert api.post(gzip.compress(body[:-1], 1), **compressed).status_code == 201


@pytest.mark.parametrize("body", [[], {}, {"runs": {}}, {"runs": [report()] * 1001}])
def test_batch_must_be_a_bounded_list(api, body):
    [error] = problem(api.post(body, "/api/v1/batches"), 422)["errors"]

    assert error["pointer"] == "#/runs"


@pytest.mark.parametrize(
    "query",
    [
        {"since": "yesterday"},
        {"since": "2026-02-01", "until": "2026-01-01"},
        {"days": "0"},
        {"outcome": "green"},
        {"class": "typo"},
        {"pr_number": "x"},
        {"cursor": "x"},
        {"limit": "0"},
    ],
)
def test_bad_parameter_is_named(api, query):
    [error] = problem(api.client.get("/api/v1/runs", query), 422)["errors"]

    assert error["parameter"] == list(query)[-1]


def test_wrong_path_and_method_get_problem_documents(api):
    problem(api.client.get("/api/v1/run"), 404)
    problem(api.client.get("/api/v1/runs/absent"), 404)
    problem(api.client.get(f"/api/v1/logs/{2**70}"), 404)
    assert "POST" in problem(api.client.get("/api/v1/batches"), 405)["detail"]


def test_missing_unknown_and_revoked_tokens_are_told_apart(api, client):
    unknown = client.get("/api/v1/runs", headers={"Authorization": "Bearer nope"})
    Token.objects.update(revoked_at=timezone.now())

    assert "no token" in problem(client.get("/api/v1/runs"), 401)["detail"]
    assert "does not know" in problem(unknown, 401)["detail"]
    assert "revoked" in problem(api.post(report()), 401)["detail"]


def test_token_sees_only_its_own_project(api):
    run = api.send(report(attempts=[failed(stderr="ours")]))
    other = Api(make_project("other"))

    problem(other.client.get("/api/v1/runs/run-1"), 404)
    problem(other.client.get(run["attempts"][0]["log_refs"][0]["url"]), 404)
    assert other.run_ids() == other.run_ids(q="ours") == []
    assert other.summary()["runs"]["total"] == 0
    assert other.post(report()).status_code == 201


def test_logs_are_read_and_searched_only_with_their_scope(api):
    run = api.send(report(attempts=[failed("auth", "bad key", stderr="needle")]))
    reader = Api(api.project, scopes=["read"])

    answer = reader.client.get(run["attempts"][0]["log_refs"][0]["url"])

    assert "`logs`" in problem(answer, 403)["detail"]
    assert (reader.run_ids(q="needle"), api.run_ids(q="needle")) == ([], ["run-1"])


def test_database_trouble_asks_the_sender_to_try_again(api):
    def refuse_inserts(execute, sql, *args):
        if "runs_runchange" in sql:
            raise OperationalError("database or disk is full")
        return execute(sql, *args)

    with connection.execute_wrapper(refuse_inserts):
        answer = api.post(report())

    problem(answer, 503)
    assert int(answer["Retry-After"]) > 0
    assert not Run.objects.exists()
