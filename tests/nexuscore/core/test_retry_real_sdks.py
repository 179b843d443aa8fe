import asyncio

import anthropic
import openai
import pytest

from nexuscore import RetryContext, retry_with_context
from tests.support.provider import Provider, answer, bad_key, exhausted_quota, overloaded, throttle

QUESTION = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "Hello"}]}


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider


@pytest.fixture(params=["openai", "anthropic"])
def create(request, provider):
    if request.param == "openai":
        with openai.OpenAI(base_url=provider.openai_url, api_key="test", max_retries=0) as client:
            yield client.chat.completions.create
    else:
        with anthropic.Anthropic(base_url=provider.url, api_key="test", max_retries=0) as client:
            yield client.messages.create


def test_throttle_is_sent_three_times_and_no_sooner_than_asked(provider, create):
    provider.script(throttle(retry_after=0.2))
    with pytest.raises((openai.RateLimitError, anthropic.RateLimitError)):
        retry_with_context(create, base_delay=0)(**QUESTION)
    assert len(provider.requests) == 3
    assert min(provider.gaps_s) >= 0.2


@pytest.mark.parametrize(
    ("step", "error_class"),
    [(exhausted_quota(), "quota"), (bad_key(), "auth"), (throttle(retry_after=3600), "rate_limit")],
)
def test_hopeless_failure_is_sent_once(provider, create, step, error_class):
    provider.script(step)
    context = RetryContext()
    with pytest.raises((openai.APIStatusError, anthropic.APIStatusError)):
        retry_with_context(create, base_delay=0, context=context)(**QUESTION)
    assert len(provider.requests) == 1
    assert (context.retry_count, context.last_error_class) == (0, error_class)


def test_method_of_an_async_client_is_retried(provider):
    provider.script(overloaded(), answer("hello"))

    async def ask():
        options = {"base_url": provider.openai_url, "api_key": "test", "max_retries": 0}
        async with openai.AsyncOpenAI(**options) as client:
            return await retry_with_context(client.chat.completions.create, base_delay=0)(
                **QUESTION
            )

    assert asyncio.run(ask()).choices[0].message.content == "hello"
    assert len(provider.requests) == 2
