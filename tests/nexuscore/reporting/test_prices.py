from datetime import UTC, datetime

import pytest

from nexuscore.agents.report import cost_fields
from nexuscore.agents.session import with_totals
from nexuscore.agents.steps import Tokens
from nexuscore.agents.summary import AgentSummary
from nexuscore.reporting.usage import estimate_usd, usage_of

SONNET = "claude-sonnet-4-5"


def test_many_short_calls_are_not_priced_as_one_long_one():
    summary, at = AgentSummary(), datetime(2026, 12, 1, tzinfo=UTC).timestamp()
    for _ in range(20):
        summary.steps.model_answered(None, "gpt-5.4", Tokens(50_000, 100), (at, at))
    one = estimate_usd({"input_tokens": 50_000, "output_tokens": 100}, "gpt-5.4")
    total = {"input_tokens": 1_000_000, "output_tokens": 2000}

    assert cost_fields(with_totals(summary), None)["cost_usd"] == pytest.approx(20 * one)
    assert estimate_usd(total, "gpt-5.4", is_total=True) == pytest.approx(20 * one)
    assert estimate_usd(total, "gpt-5.4") > 30 * one


def cost_of(*calls):
    summary = AgentSummary()
    for model, tokens, *extras in calls:
        summary.steps.model_answered(None, model, tokens, (None, None), extras=dict(extras))
    return cost_fields(with_totals(summary), None)


@pytest.mark.parametrize("model", ["gpt-5.4", SONNET, "gemini-2.5-pro", "gpt-4.1"])
def test_calls_cost_what_they_do_one_by_one_also_with_no_fresh_input(model):
    calls = [Tokens(n * 9001, n % 7 * 90) for n in range(50)]
    calls += [Tokens(a + b, 25, a, b) for a, b in ((67611, 2431), (58271, 1144), (65455, 2129))]
    for some in (calls, calls[-3:]):
        one_by_one = sum(estimate_usd(call.fields(), model) for call in some)
        assert cost_of(*((model, call) for call in some))["cost_usd"] == pytest.approx(one_by_one)


def test_a_cost_that_lacks_a_call_is_partial():
    unknown = ("home-made", Tokens(900_000, 10))
    partial = {"cost_usd": 0.003, "cost_estimated": True, "cost_partial": True}
    assert (cost_of(unknown), cost_of(unknown, (SONNET, Tokens(1000, 0)))) == ({}, partial)


@pytest.mark.parametrize(
    ("model", "tier"),
    [("gpt-5.4", ("service_tier", "priority")), ("claude-opus-4-8", ("speed", "fast"))],
)
def test_a_faster_tier_has_its_own_price(model, tier):
    usual = cost_of((model, Tokens(1000, 100)))["cost_usd"]
    assert cost_of((model, Tokens(1000, 100), tier))["cost_usd"] == pytest.approx(2 * usual)
    response = {"model": model, "usage": dict([tier], input_tokens=1000, output_tokens=100)}
    assert usage_of(response)["cost_usd"] == pytest.approx(2 * usual)


def test_a_cache_write_that_litellm_states_twice_counts_once():
    details = {"cache_write_tokens": 800, "cache_creation_tokens": 800}
    usage = {"prompt_tokens": 1000, "completion_tokens": 0, "prompt_tokens_details": details}
    assert usage_of({"model": SONNET, "usage": usage})["cache_write_tokens"] == 800


@pytest.mark.parametrize(
    ("more", "usd"),
    [
        ({}, 0.0375),
        ({"cache_creation": {"ephemeral_1h_input_tokens": 10_000}}, 0.06),
        ({"server_tool_use": {"web_search_requests": 3}}, 0.0675),
    ],
)
def test_one_hour_cache_writes_and_web_searches_have_their_own_prices(more, usd):
    usage = {"input_tokens": 0, "output_tokens": 0, "cache_creation_input_tokens": 10_000, **more}
    assert usage_of({"model": SONNET, "usage": usage})["cost_usd"] == pytest.approx(usd)


def test_an_embedding_has_a_price():
    usage = {"input_tokens": 1_000_000}
    assert estimate_usd(usage, "text-embedding-3-small") == pytest.approx(0.02)
