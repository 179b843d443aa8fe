import json
import threading

import openai
import pytest

from nexuscore import (
    BaseAgent,
    InvalidModelOutputError,
    ModelAuthError,
    ModelConnectionError,
    ModelQuotaError,
    ModelRateLimitError,
    ModelRequestError,
    ModelTimeoutError,
    OpenAIModel,
    RetryContext,
)
from tests.support.provider import (
    Provider,
    Reply,
    answer,
    bad_key,
    exhausted_quota,
    hang,
    stream,
    throttle,
)

BOTH = pytest.mark.parametrize("model", ["gpt-4.1", "claude-test"])


@pytest.fixture
def provider(monkeypatch):
    with Provider() as provider:
        monkeypatch.setenv("OPENAI_BASE_URL", provider.openai_url)
        monkeypatch.setenv("ANTHROPIC_BASE_URL", provider.url)
        monkeypatch.setenv("OPENAI_API_KEY", "test")
        monkeypatch.setenv("ANTHROPIC_API_KEY", "test")
        yield provider


def ask(model, **options):
    return BaseAgent(model, base_delay=0).execute_llm_task("Hello", **options)


@BOTH
def test_question_reaches_the_models_own_provider(provider, model):
    provider.script(answer("Hi"))
    agent = BaseAgent(model, system_prompt="Be brief.")
    assert agent.execute_llm_task("Hello", max_tokens=7) == "Hi"
    [request] = provider.requests
    assert request.is_anthropic == model.startswith("claude")
    assert (request.body["model"], request.body["max_tokens"]) == (model, 7)
    assert request.body["messages"][-1] == {"role": "user", "content": "Hello"}
    assert "Be brief." in json.dumps(request.body)
    assert not request.body.get("stream")


@pytest.mark.parametrize(
    ("spec", "name", "is_anthropic"),
    [
        ("openai:claude-test", "claude-test", False),
        ("anthropic:other", "other", True),
        ("qwen3:8b", "qwen3:8b", False),
    ],
)
def test_prefix_chooses_the_provider(provider, spec, name, is_anthropic):
    ask(spec)
    assert [(r.body["model"], r.is_anthropic) for r in provider.requests] == [(name, is_anthropic)]


@BOTH
@pytest.mark.parametrize(
    ("step", "error", "requests"),
    [
        (throttle(), ModelRateLimitError, 3),
        (throttle(retry_after=3600), ModelRateLimitError, 1),
        (exhausted_quota(), ModelQuotaError, 1),
        (bad_key(), ModelAuthError, 1),
    ],
)
def test_http_error_becomes_a_nexus_error(provider, model, step, error, requests):
    provider.script(step)
    with pytest.raises(error) as raised:
        ask(model)
    assert len(provider.requests) == requests
    assert raised.value.__cause__.status_code in (401, 429)


def test_given_clients_own_retries_are_switched_off(provider):
    provider.script(throttle())
    with openai.OpenAI() as client, pytest.raises(ModelRateLimitError):
        ask(OpenAIModel("gpt-4.1", client=client))
    assert len(provider.requests) == 3


@BOTH
def test_missing_key_is_an_auth_error(provider, monkeypatch, model):
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(ModelAuthError):
        ask(model)


def test_local_server_needs_no_key(provider, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    assert ask("qwen3") == "ok"


def test_prose_is_retried_and_then_failed_over(provider):
    provider.script(lambda request: answer("{}" if request.is_anthropic else "Certainly!"))
    context = RetryContext()
    assert ask(["gpt-4.1", "claude-test"], as_json=True, retry_context=context) == "{}"
    assert [request.is_anthropic for request in provider.requests] == [False] * 3 + [True]
    assert (context.retry_count, context.last_error_class) == (2, "invalid_output")


@pytest.mark.parametrize(
    "form",
    [
        " {}\n",
        "```json\n{}\n```",
        "```\r\n{}\r\n```",
        "Here:\n```JSON {}```\nDone.",
        "<think>{{</think>{}",
    ],
)
def test_json_is_taken_out_of_its_wrapping(form):
    document = json.dumps({"patch": "```json\n[1]\n```"})
    assert ask(lambda prompt: form.format(document), as_json=True) == document


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "Sure",
        '{"a": 1',
        "[NaN]",
        "```json\n{}\n```\n```json\n[]\n```",
        "[" * 100_000,
        "`" * 100_000,
    ],
    ids=lambda reply: repr(reply[:9]),
)
def test_reply_that_is_not_json_is_kept_on_the_error(reply):
    with pytest.raises(InvalidModelOutputError) as raised:
        ask(lambda prompt: reply, as_json=True)
    assert raised.value.output == reply


def test_subclass_checks_the_structure():
    class Debugger(BaseAgent):
        def check_json(self, value):
            if "patch" not in value:
                raise ValueError("it has no patch")

    replies = iter(["{}", '{"patch": ""}'])
    agent = Debugger(lambda prompt: next(replies), base_delay=0)
    agent.retry_context = RetryContext()
    assert agent.execute_llm_task("Fix it", as_json=True) == '{"patch": ""}'
    assert "it has no patch" in agent.retry_context.error_summary[0]


@BOTH
def test_timeout_comes_from_the_environment(provider, monkeypatch, model):
    monkeypatch.setenv("NEXUS_LLM_TIMEOUT_SEC", "0.1")
    provider.script(hang())
    with pytest.raises(ModelTimeoutError):
        BaseAgent(model, max_retries=0).execute_llm_task("Hello")


def test_timeout_applies_to_a_function():
    released = threading.Event()
    with pytest.raises(ModelTimeoutError):
        BaseAgent(lambda _: released.wait(), timeout=0.01, base_delay=0).execute_llm_task("Hello")
    released.set()


@pytest.mark.parametrize(
    ("reply", "error", "requests"),
    [
        (Reply(200, {"error": {"code": 429, "message": "Slow down"}}), ModelRateLimitError, 3),
        (Reply(200, {"choices": [{"message": {"refusal": "No."}}]}), ModelRequestError, 1),
        (Reply(200, {"choices": []}), InvalidModelOutputError, 3),
        (Reply(200, "<html>", {"content-type": "text/html"}), InvalidModelOutputError, 3),
    ],
)
def test_failure_with_status_200_is_classed(provider, reply, error, requests):
    provider.script(reply)
    with pytest.raises(error):
        ask("gpt-4.1")
    assert len(provider.requests) == requests


def test_stream_that_ends_early_is_retried(provider):
    start = {"choices": [{"index": 0, "delta": {"content": "Hel"}}]}
    end = {"choices": [{"index": 0, "delta": {"content": "lo"}, "finish_reason": "stop"}]}
    provider.script(stream(start), stream(start, end))
    assert ask("gpt-4.1", stream=True) == "Hello"
    assert len(provider.requests) == 2


def test_anthropic_stream_must_reach_its_end(provider):
    message = {"role": "assistant", "content": [], "usage": {"input_tokens": 1, "output_tokens": 1}}
    events = [
        {"type": "message_start", "message": message},
        {
            "type": "content_block_start",
            "index": 0,
            "content_block": {"type": "text", "text": "Hi"},
        },
    ]
    provider.script(stream(*events))
    with pytest.raises(ModelConnectionError):
        ask("claude-test", stream=True)
    provider.script(stream(*events, {"type": "message_stop"}))
    assert ask("claude-test", stream=True) == "Hi"


def test_an_async_function_is_refused_as_a_model():
    async def ask(prompt):
        return "Hello"

    with pytest.raises(TypeError, match="async"):
        BaseAgent(ask)
