"""Real clients, each pointed at a loopback provider with its own retries off."""

import asyncio
import json
import os
import socket
import struct
import subprocess
import sys
import urllib.error
import urllib.request
import warnings
import zlib
from contextlib import closing

import anthropic
import botocore.config
import botocore.session
import httpx
import httpx2
import openai
import pytest
import requests
import tenacity
from google import genai

from nexuscore.core.errors import classify_error, convert_http_error_to_nexus_error
from tests.support.provider import (
    Provider,
    Reply,
    bad_key,
    drop,
    error,
    exhausted_quota,
    hang,
    overloaded,
    stream,
    throttle,
)

QUESTION = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "Hello"}]}
PATIENT_S, IMPATIENT_S = 30, 0.1


def ask_openai(url, timeout=PATIENT_S, **options):
    with openai.OpenAI(base_url=url, api_key="test", max_retries=0, timeout=timeout) as client:
        list(client.chat.completions.create(**QUESTION, **options))


def ask_anthropic(url, timeout=PATIENT_S, **options):
    settings = {"base_url": url, "api_key": "test", "max_retries": 0, "timeout": timeout}
    with anthropic.Anthropic(**settings) as client:
        list(client.messages.create(**QUESTION, **options))


def ask_gemini(url, timeout=PATIENT_S, stream=False):
    http = {"base_url": url, "timeout": int(timeout * 1000)}
    with genai.Client(api_key="test", vertexai=False, http_options=http) as client:
        ask = client.models.generate_content_stream if stream else client.models.generate_content
        list(ask(model="m", contents="Hello"))


def ask_bedrock(url, timeout=PATIENT_S, stream=False):
    config = botocore.config.Config(retries={"total_max_attempts": 1}, read_timeout=timeout)
    keys = {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
    client = botocore.session.get_session().create_client(
        "bedrock-runtime", "us-east-1", endpoint_url=url, config=config, **keys
    )
    with closing(client):
        ask = client.invoke_model_with_response_stream if stream else client.invoke_model
        with closing(ask(modelId="m", body="{}")["body"]) as body:
            list(body)


def ask_litellm(url, timeout=PATIENT_S, model="openai/m", **options):
    # Otherwise it downloads its price list on import.
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
    # Without an event loop it makes one, and never closes it.
    with warnings.catch_warnings(action="ignore"), asyncio.Runner():
        import litellm

        settings = {"api_base": url, "api_key": "test", "num_retries": 0, "max_retries": 0}
        question = QUESTION | {"model": model}
        list(litellm.completion(**question, **settings, timeout=timeout, **options))


def ask_httpx(url, timeout=PATIENT_S):
    httpx.post(url, timeout=timeout).raise_for_status()


def ask_httpx2(url, timeout=PATIENT_S):
    httpx2.post(url, timeout=timeout).raise_for_status()


def ask_requests(url, timeout=PATIENT_S):
    requests.post(url, timeout=timeout).raise_for_status()


def ask_urllib(url, timeout=PATIENT_S):
    try:
        urllib.request.urlopen(url, timeout=timeout)
    except urllib.error.HTTPError as failure:
        failure.close()
        raise


READ_THE_BODY = [ask_openai, ask_anthropic, ask_litellm, ask_httpx, ask_httpx2, ask_requests]
CLIENTS = [*READ_THE_BODY, ask_gemini, ask_bedrock, ask_urllib]


@pytest.fixture(autouse=True)
def _loopback_only(monkeypatch):
    resolve = socket.getaddrinfo

    def guarded(host, *args, **options):
        if host != "127.0.0.1":
            pytest.fail(f"A client reached for {host}")
        return resolve(host, *args, **options)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


def raised_by(ask, step, **options):
    with Provider(step) as provider:
        try:
            ask(provider.url, **options)
        except Exception as failure:
            return failure
    pytest.fail("The client raised nothing")


@pytest.mark.parametrize("ask", CLIENTS)
@pytest.mark.parametrize(
    ("step", "expected"),
    [(bad_key(), "auth"), (overloaded(), "server_error"), (drop(), "connection")],
)
def test_every_client_agrees_on_the_class(ask, step, expected):
    assert classify_error(raised_by(ask, step)) == expected


@pytest.mark.parametrize("ask", CLIENTS)
def test_silence_is_a_timeout(ask):
    assert classify_error(raised_by(ask, hang(), timeout=IMPATIENT_S)) == "timeout"


@pytest.mark.parametrize("ask", CLIENTS)
def test_converted_throttle_keeps_its_wait_and_its_original(ask):
    original = raised_by(ask, throttle(retry_after=7))
    converted = convert_http_error_to_nexus_error(original)
    assert (converted.error_class, converted.retry_after_s) == ("rate_limit", 7)
    assert converted.__cause__ is original


@pytest.mark.parametrize("ask", READ_THE_BODY)
def test_empty_account_is_a_quota_though_it_comes_as_429(ask):
    assert classify_error(raised_by(ask, exhausted_quota())) == "quota"


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (error(400, "prompt is too long: 210000 tokens > 200000 maximum"), "context_length"),
        (error(400, "timeout: extra inputs are not permitted"), "invalid_request"),
        (error(403, "No."), "permission"),
        (error(500, "Request 429-401 went astray"), "server_error"),
        (Reply(504, "<html>upstream</html>"), "timeout"),
    ],
)
def test_status_comes_before_loose_wording(step, expected):
    assert classify_error(raised_by(ask_openai, step)) == expected


@pytest.mark.parametrize(("period", "expected"), [("Minute", "rate_limit"), ("Day", "quota")])
def test_gemini_limit_is_told_by_its_quota_id(period, expected):
    details = [{"violations": [{"quotaId": f"RequestsPer{period}"}]}, {"retryDelay": "37.5s"}]
    body = {"code": 429, "message": "You exceeded your current quota.", "details": details}
    failure = raised_by(ask_gemini, Reply(429, {"error": body}))
    converted = convert_http_error_to_nexus_error(failure)
    assert (converted.error_class, converted.retry_after_s) == (expected, 37.5)


@pytest.mark.parametrize(
    ("status", "code", "expected"),
    [
        (400, "ServiceQuotaExceededException", "quota"),
        (408, "ModelTimeoutException", "timeout"),
        (424, "ModelErrorException", "server_error"),
        (403, "ExpiredTokenException", "auth"),
        (403, "AccessDeniedException", "permission"),
    ],
)
def test_bedrock_code_comes_before_its_status(status, code, expected):
    reply = Reply(status, {"message": "No."}, {"x-amzn-errortype": code})
    assert classify_error(raised_by(ask_bedrock, reply)) == expected


def bedrock_stream_error(code):
    """One frame of AWS's binary event stream."""
    fields = {b":message-type": b"exception", b":exception-type": code.encode()}
    headers = b"".join(
        bytes([len(name)]) + name + struct.pack(">BH", 7, len(value)) + value
        for name, value in fields.items()
    )
    payload = json.dumps({"message": "No."}).encode()
    prelude = struct.pack(">II", len(headers) + len(payload) + 16, len(headers))
    frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
    return Reply(200, frame + struct.pack(">I", zlib.crc32(frame)))


OVERLOADED_EVENT = {"type": "error", "error": {"type": "overloaded_error", "message": "No."}}


@pytest.mark.parametrize(
    ("ask", "reply", "expected"),
    [
        (ask_anthropic, stream(OVERLOADED_EVENT), "server_error"),
        (ask_anthropic, stream({"type": "ping"}, cut=True), "connection"),
        (ask_openai, stream({"error": {"message": "No.", "code": "insufficient_quota"}}), "quota"),
        (ask_openai, stream({"error": {"message": "No.", "type": "server_error"}}), "server_error"),
        (ask_openai, stream({"choices": []}, cut=True), "connection"),
        (ask_litellm, stream({"error": {"message": "No.", "code": "insufficient_quota"}}), "quota"),
        (ask_gemini, stream({"error": {"code": 503, "message": "No."}}), "server_error"),
        (ask_bedrock, bedrock_stream_error("throttlingException"), "rate_limit"),
        (ask_bedrock, bedrock_stream_error("validationException"), "invalid_request"),
    ],
)
def test_error_inside_a_200_stream_is_understood(ask, reply, expected):
    assert classify_error(raised_by(ask, reply, stream=True)) == expected


def test_quota_is_seen_through_tenacitys_wrapper():
    retried = tenacity.retry(stop=tenacity.stop_after_attempt(1))(ask_openai)
    assert classify_error(raised_by(retried, exhausted_quota())) == "quota"


def test_address_without_a_scheme_is_not_a_connection_to_retry():
    with pytest.raises(openai.APIConnectionError) as failure:
        ask_openai("127.0.0.1/v1")
    assert classify_error(failure.value) == "setup"


def test_classifying_imports_no_sdk():
    code = (
        "import sys, nexuscore; nexuscore.classify_error(OSError('HTTP 429')); print(*sys.modules)"
    )
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    sdks = {"openai", "anthropic", "google.genai", "botocore", "litellm", "httpx2", "requests"}
    assert not {*sdks, "httpx"} & set(result.stdout.split())
