"""Turns an agent's account of its work into fields of an attempt."""

from dataclasses import asdict
from typing import Any

from nexuscore.agents.readers.reader import Account, Tokens


def usage_fields(account: Account, model: str | None = None) -> dict[str, Any]:
    """`model` stands in where the agent names none."""
    model = main_model(account) or model
    tokens = sum(account.tokens.values(), Tokens())
    by_model = {name: asdict(used) for name, used in account.tokens.items() if name}
    facts = account.facts | {"models": by_model or None}
    return {
        "model": model,
        "input_tokens": tokens.input,
        "output_tokens": tokens.output,
        "cache_read_tokens": tokens.cache_read,
        "cache_write_tokens": tokens.cache_write,
        "cost_usd": account.cost_usd,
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
