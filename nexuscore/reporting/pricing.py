"""What tokens cost: the stated figure, else an estimate from bundled prices, else unknown."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

_TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
# Names such as `openai/gpt-4o` and Bedrock's are found only under these providers.
_PROVIDERS = (None, "litellm", "aws")


def with_cost(
    usage: Mapping[str, Any], model: str | None, *, at: datetime | None = None
) -> dict[str, Any]:
    """Add an estimated cost to the fields of a `Usage`, unless they state one or none is known."""
    if usage.get("cost_usd") is not None or not model:
        return dict(usage)
    cost_usd = _estimate(usage, model, at)
    return (
        dict(usage) if cost_usd is None else {**usage, "cost_usd": cost_usd, "cost_estimated": True}
    )


def _estimate(usage: Mapping[str, Any], model: str, at: datetime | None) -> float | None:
    tokens = {name: usage[name] for name in _TOKENS if usage.get(name) is not None}
    if "input_tokens" not in tokens:
        return None
    # Imported here because loading the price list takes longer than a whole short run.
    import genai_prices

    for provider in _PROVIDERS:
        try:
            price = genai_prices.calc_price(
                genai_prices.Usage(**tokens),
                model,
                provider_id=provider,
                genai_request_timestamp=at,
            )
        except (LookupError, ValueError):
            continue
        return float(price.total_price)
    return None
