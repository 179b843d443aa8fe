import gzip
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import openai
import pytest
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor

from tests.support.provider import Provider, answer, throttle
from tests.support.spans import TRACE, agent, chat, request

CHAT = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4.1"}


@pytest.fixture(scope="module")
def token(site):
    return site.token("traces", ["ingest", "read", "logs"])


def run_agent(tracer):
    with (
        Provider(throttle(), answer(input_tokens=1000, output_tokens=500)) as provider,
        openai.OpenAI(base_url=provider.openai_url, api_key="test", max_retries=0) as client,
        tracer.start_as_current_span("review-pr") as root,
    ):
        for _ in range(2):
            with (
                suppress(openai.RateLimitError),
                tracer.start_as_current_span("chat gpt-4.1", attributes=CHAT) as span,
            ):
                usage = client.chat.completions.create(model="gpt-4.1", messages=[]).usage
                span.set_attribute("gen_ai.usage.input_tokens", usage.prompt_tokens)
                span.set_attribute("gen_ai.usage.output_tokens", usage.completion_tokens)
    return f"{root.get_span_context().trace_id:032x}"


@pytest.mark.parametrize(
    ("processor", "compression"), [(SimpleSpanProcessor, "none"), (BatchSpanProcessor, "gzip")]
)
def test_throttle_and_its_retry_are_steps_of_one_run(
    site, token, monkeypatch, processor, compression
):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", site.url)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", f"Authorization=Bearer%20{token}")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", compression)
    tracing = TracerProvider(resource=Resource({"service.name": "reviewer"}))
    tracing.add_span_processor(processor(OTLPSpanExporter()))
    trace_id = run_agent(tracing.get_tracer("test"))
    tracing.shutdown()

    run = site.get(f"/api/v1/runs/{trace_id}", token).json()
    assert (run["outcome"], run["retry_count"], run["internal_retries"]) == ("succeeded", 0, 1)
    assert run["attempts"][0]["steps"][0]["error"]["class"] == "rate_limit"
    assert (run["task"], run["model"]) == ("review-pr", "gpt-4.1")
    assert (run["cost_usd"], run["labels"]) == (0.006, {"service": "reviewer"})


def test_chunked_requests_for_one_trace_at_once_lose_no_span(site, token):
    def send(span):
        body = gzip.compress(json.dumps(request(span)).encode())
        headers = {"Content-Type": "application/json", "Content-Encoding": "gzip"}
        chunks = iter([body[:20], body[20:]])
        return site.request("POST", "/v1/traces", token, headers=headers, content=chunks)

    spans = [agent(1), *(chat(n, 1, 50 - n, 51 - n, tokens=1) for n in range(2, 14))]
    with ThreadPoolExecutor(6) as pool:
        assert {answer.status_code for answer in pool.map(send, spans)} == {200}
    run = site.get(f"/api/v1/runs/{TRACE}", token).json()
    steps = run["attempts"][0]["steps"]
    assert (run["outcome"], len(steps), run["input_tokens"]) == ("succeeded", 12, 12)
