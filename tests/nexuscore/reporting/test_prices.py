from datetime import UTC, datetime

import pytest

from nexuscore.agents.report import cost_fields
from nexuscore.agents.session import with_totals
from nexuscore.agents.steps import Tokens
from nexuscore.agents.summary import AgentSummary
from nexuscore.reporting.usage import estimate_calls_usd, estimate_usd, usage_of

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


@pytest.mark.parametrize("model", ["gpt-5.4", SONNET, "gemini-2.5-pro", "gpt-4.1"])
def test_calls_priced_together_cost_what_they_do_one_by_one(model):
    calls = [{"input_tokens": n * 9001, "output_tokens": n % 7 * 90} for n in range(50)]
    calls += [{"input_tokens": n * 70_001, "cache_read_tokens": n * 70_001} for n in range(9)]
    one_by_one = sum(estimate_usd(call, model) for call in calls)
    assert estimate_calls_usd(calls, model) == pytest.approx(one_by_one)
    assert estimate_calls_usd(calls, "home-made") is None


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
