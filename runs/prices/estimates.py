"""Costs from a project's own prices, for usage that was reported without one."""

from collections.abc import Callable
from decimal import Decimal
from functools import cache

from pydantic import ValidationError

from nexuscore.reporting.wire import Usage
from runs.access.models import Project
from runs.prices.models import ModelPrice
from runs.records import RunRecord, Stated

Prices = Callable[[str], ModelPrice | None]

# The key of an attempt's estimate in `stated`. No report can set it, so merging never mistakes
# the estimate for a sender's figure.
PRICED_USD = "priced_usd"
# No report may state more, so an export with more could not be imported.
_MAX_USD = 10**6


def prices_of(project: Project) -> Prices:
    """Call it in `writing`. The prices are read when the first is needed, and only once."""
    by_model = cache(lambda: {price.model: price for price in project.prices.all()})
    return lambda model: by_model().get(model)


def cost_fields(stated: Stated) -> Stated:
    """The cost and its flags as a report states them, with what the project's prices add."""
    if PRICED_USD in stated:
        return _as_estimate(min(round(stated.get("cost_usd", 0) + stated[PRICED_USD], 9), _MAX_USD))
    names = ("cost_usd", "cost_estimated", "cost_partial") if "cost_usd" in stated else ()
    return {name: stated[name] for name in names if name in stated}


def price_attempts(record: RunRecord, prices: Prices) -> None:
    for item in record.attempts.values():
        usd = _estimate_usd(item.stated, record.run.stated.get("model"), prices)
        item.unsaved |= usd != item.stated.pop(PRICED_USD, None)
        if usd is not None:
            item.stated[PRICED_USD] = usd


def estimate_of_run(record: RunRecord, prices: Prices) -> Stated:
    """The cost of the run's own token counts, unless its attempts know better."""
    attempts = [item.stated for item in record.attempts.values()]
    models = {stated["model"] for stated in (record.run.stated, *attempts) if "model" in stated}
    if len(models) != 1 or any("cost_usd" in stated for stated in attempts):
        return {}
    return _as_estimate(_estimate_usd(record.run.stated, models.pop(), prices))


def _as_estimate(usd: float | None) -> Stated:
    return {} if usd is None else {"cost_usd": usd, "cost_estimated": True}


def _estimate_usd(stated: Stated, default_model: str | None, prices: Prices) -> float | None:
    """The cost of the tokens that have none, if each of their models has a price."""
    unpriced, usd = unpriced_tokens(stated, default_model), Decimal(0)
    for name, tokens in unpriced.items():
        if not (price := prices(name)):
            return None
        usd += _cost_usd(tokens, price)
    return float(round(usd, 9)) if unpriced and usd <= _MAX_USD else None


def unpriced_tokens(stated: Stated, default_model: str | None) -> dict[str, Stated]:
    """By model: the tokens that the stated cost, if there is one, leaves out."""
    if "cost_usd" in stated:
        return _tokens_by_model(stated, "unpriced_models") if stated.get("cost_partial") else {}
    if "input_tokens" not in stated or not (model := stated.get("model", default_model)):
        return {}
    models = _tokens_by_model(stated, "models")
    adds_up = sum(each.get("input_tokens", 0) for each in models.values()) == stated["input_tokens"]
    return models if models and adds_up else {model: stated}


def _tokens_by_model(stated: Stated, key: str) -> dict[str, Stated]:
    """An agent that used several models lists each one's tokens in its details."""
    try:
        listed = stated["details"][key].items()
        return {name: Usage.model_validate(tokens).to_wire() for name, tokens in listed}
    except (KeyError, AttributeError, ValidationError):
        return {}


def _cost_usd(tokens: Stated, price: ModelPrice) -> Decimal:
    read, written = tokens.get("cache_read_tokens", 0), tokens.get("cache_write_tokens", 0)
    parts: list[tuple[int, Decimal | None]] = [
        (max(tokens.get("input_tokens", 0) - read - written, 0), price.input_usd),
        (read, price.cache_read_usd),
        (written, price.cache_write_usd),
        (tokens.get("output_tokens", 0), price.output_usd),
    ]
    return Decimal(sum(n * (price.input_usd if usd is None else usd) for n, usd in parts)) / 10**6
