from unittest.mock import Mock

import pytest

from nexuscore.reporting.usage import usage_of, with_cost

CACHED = {"cached_tokens": 60}
DIALECTS = {
    "chat": {"prompt_tokens": 100, "completion_tokens": 9, "prompt_tokens_details": CACHED},
    "responses": {"input_tokens": 100, "output_tokens": 9, "input_tokens_details": CACHED},
    "anthropic": {"input_tokens": 40, "output_tokens": 9, "cache_read_input_tokens": 60},
    "bedrock": {"inputTokens": 40, "outputTokens": 9, "cacheReadInputTokens": 60},
    "gemini": {
        "prompt_token_count": 100,
        "candidates_token_count": 4,
        "thoughts_token_count": 5,
        "cached_content_token_count": 60,
    },
}
MILLION = {"input_tokens": 10**6, "output_tokens": 0}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_cached_and_thinking_tokens_are_counted_once(dialect):
    key = "usage_metadata" if dialect == "gemini" else "usage"
    fields = usage_of({key: DIALECTS[dialect]}, model="home-made")
    tokens = {"input_tokens": 100, "output_tokens": 9, "cache_read_tokens": 60}
    assert fields == {"model": "home-made", **tokens}


@pytest.mark.parametrize("value", [None, "text", {"usage": "high"}, {"model": "T"}, Mock()])
def test_other_values_have_no_usage(value):
    assert usage_of(value) == {}


def test_stated_cost_is_not_an_estimate():
    fields = usage_of({"model": "gpt-4.1", "usage": DIALECTS["chat"] | {"cost": 0}})
    assert (fields["cost_usd"], fields.get("cost_estimated")) == (0, None)


@pytest.mark.parametrize("model", ["gpt-4.1", "gpt-4.1-2025-04-14", "openai/gpt-4.1"])
def test_known_model_gets_an_estimate(model):
    assert with_cost(MILLION, model) == MILLION | {"cost_usd": 2.0, "cost_estimated": True}


def test_cost_stays_unknown_without_a_price_or_a_count():
    assert with_cost(MILLION, "home-made") == MILLION
    assert with_cost({}, "gpt-4.1") == {}
