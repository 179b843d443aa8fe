import gzip
import json

import pytest
from django.db import OperationalError, connection
from google.rpc.status_pb2 import Status

from tests.support.spans import TRACE, agent, chat, export, request

PROTOBUF = "application/x-protobuf"


def test_json_may_have_upper_case_ids_unknown_fields_and_broken_text(api):
    root = agent(1) | {"traceId": TRACE.upper(), "future": {}, "name": "half \ud83d"}
    answer = api.post(request(root), "/v1/traces")
    assert (answer.status_code, answer["Content-Type"]) == (200, "application/json")
    assert (answer.json(), api.run(TRACE)["task"]) == ({}, "half \ufffd")


@pytest.mark.parametrize(
    "fault",
    [
        {"traceId": "not hexadecimal"},
        {"traceId": "0" * 32},
        {"spanId": "abcd"},
        {"startTimeUnixNano": 0},
        {"endTimeUnixNano": str(2**64 - 1)},
    ],
)
def test_bad_span_is_a_partial_success_and_stops_no_other(api, fault):
    assert export(api, chat(2, 1, 1, 2) | fault, agent(1))["rejectedSpans"] == "1"
    assert api.run(TRACE)["details"]["spans"] == 1


def test_absurd_numbers_are_unknown_and_cost_no_span(api):
    assert export(api, chat(1, None, 1, 2, tokens=-5, llm__cost__total="free")) is None
    assert api.run(TRACE)["input_tokens"] is None


@pytest.mark.parametrize("body", [b"{", b"[]", b'{"resourceSpans": [7]}', b"[" * 100_000, b"\xff"])
def test_bad_json_is_refused_for_good(api, body):
    answer = api.post(body, "/v1/traces")
    assert (answer.status_code, answer.json()["code"]) == (400, 3)


@pytest.mark.parametrize(
    ("body", "media_type", "headers", "status"),
    [
        (b"\xff\xff", PROTOBUF, {}, 400),
        (b"", "text/plain", {}, 415),
        (b"", PROTOBUF, {"Authorization": "Bearer unknown"}, 401),
        (gzip.compress(bytes(33 * 2**20), 1), PROTOBUF, {"Content-Encoding": "gzip"}, 413),
    ],
    ids=lambda value: value if isinstance(value, int) else "",
)
def test_refusal_is_a_status_message(api, body, media_type, headers, status):
    answer = api.client.post("/v1/traces", body, content_type=media_type, headers=headers)
    assert (answer.status_code, answer["Content-Type"]) == (status, PROTOBUF)
    assert Status.FromString(answer.content).message


@pytest.mark.parametrize("table", ["access_token", "traces_storedspan"])
def test_database_trouble_asks_for_a_retry_that_then_counts_once(api, table):
    def refuse(execute, sql, *rest):
        if table in sql:
            raise OperationalError("database is locked")
        return execute(sql, *rest)

    body = json.dumps(request(chat(1, None, 1, 2, tokens=5))).encode()
    with connection.execute_wrapper(refuse):
        answer = api.post(body, "/v1/traces")
    assert (answer.status_code, answer["Retry-After"], api.run_ids()) == (503, "2", [])
    api.post(body, "/v1/traces")
    assert api.run(TRACE)["input_tokens"] == 5


@pytest.mark.parametrize("signal", ["traces", "logs", "metrics"])
@pytest.mark.parametrize("space", [" ", "%20"])
def test_every_signal_takes_both_forms_of_the_header(api, client, signal, space):
    def post(token):
        headers = {"Authorization": f"Bearer{space}{token}"}
        return client.post(f"/v1/{signal}", "{}", content_type="application/json", headers=headers)

    assert (post(api.token).status_code, post(api.token).json()) == (200, {})
    assert (post("wrong").status_code, post("wrong")["Content-Type"]) == (401, "application/json")
