"""Turns an agent's account of its work into fields of an attempt."""

from typing import Any

from nexuscore.agents.reader import Account, Tokens
from nexuscore.reporting.pricing import with_cost


def usage_fields(account: Account, model: str | None = None) -> dict[str, Any]:
    """`model` stands in where the agent names none."""
    model = main_model(account) or model
    by_model = {name: _token_fields(used) for name, used in account.tokens.items() if name}
    facts = account.facts | {"models": by_model or None}
    return {
        "model": model,
        **_token_fields(sum(account.tokens.values(), Tokens())),
        **_cost_fields(account, model),
        "turns": account.turns,
        "internal_retries": account.internal_retries,
        "details": {name: fact for name, fact in facts.items() if fact is not None} or None,
    }


def main_model(account: Account) -> str | None:
    """The model that the agent started with, unless others did the work: then the busiest."""
    named = {name: tokens for name, tokens in account.tokens.items() if name}
    if account.model in named or not named:
        return account.model
    return max(named, key=lambda name: (named[name].output or 0, named[name].input or 0))


def _token_fields(tokens: Tokens) -> dict[str, int]:
    return {f"{name}_tokens": count for name, count in vars(tokens).items() if count is not None}


def _cost_fields(account: Account, model: str | None) -> dict[str, Any]:
    """Each model has its own price, and a sum that lacks one of them is no cost at all."""
    if account.cost_usd is not None:
        return {"cost_usd": account.cost_usd}
    priced = (
        with_cost(_token_fields(used), name or model) for name, used in account.tokens.items()
    )
    costs = [usage.get("cost_usd") for usage in priced]
    if not costs or None in costs:
        return {}
    return {"cost_usd": sum(filter(None, costs)), "cost_estimated": True}
