"""Turns an agent's summary of its work into fields of an attempt."""

from typing import Any

from nexuscore.agents.reader import AgentSummary, Tokens
from nexuscore.reporting.usage import with_cost


def usage_fields(summary: AgentSummary, model: str | None = None) -> dict[str, Any]:
    """`model` stands in where the agent names none."""
    model = main_model(summary) or model
    by_model = {name: _token_fields(used) for name, used in summary.tokens.items() if name}
    facts = summary.facts | {"models": by_model or None}
    return {
        "model": model,
        **_token_fields(sum(summary.tokens.values(), Tokens())),
        **_cost_fields(summary, model),
        "turns": summary.turns,
        "internal_retries": summary.internal_retries,
        "details": {name: fact for name, fact in facts.items() if fact is not None} or None,
    }


def main_model(summary: AgentSummary) -> str | None:
    """The model that the agent started with, unless others did the work: then the busiest."""
    named = {name: tokens for name, tokens in summary.tokens.items() if name}
    if summary.model in named or not named:
        return summary.model
    return max(named, key=lambda name: (named[name].output or 0, named[name].input or 0))


def _token_fields(tokens: Tokens) -> dict[str, int]:
    return {f"{name}_tokens": count for name, count in vars(tokens).items() if count is not None}


def _cost_fields(summary: AgentSummary, model: str | None) -> dict[str, Any]:
    """Each model has its own price, and a sum that lacks one of them is no cost at all."""
    if summary.cost_usd is not None:
        return {"cost_usd": summary.cost_usd}
    priced = (
        with_cost(_token_fields(used), name or model) for name, used in summary.tokens.items()
    )
    costs = [usage.get("cost_usd") for usage in priced]
    if not costs or None in costs:
        return {}
    return {"cost_usd": sum(filter(None, costs)), "cost_estimated": True}
