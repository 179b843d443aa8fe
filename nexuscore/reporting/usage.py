"""Read the usage from an SDK's response, and estimate its cost from bundled prices."""

from collections.abc import Mapping
from datetime import UTC, date, datetime
from functools import lru_cache
from typing import Any, NamedTuple

# The day on which the oldest genai-prices that Nexus accepts was its latest. Raise them together.
PRICES_AS_OF = date(2026, 12, 30)

_TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
# Names such as `openai/gpt-4o`, Bedrock's and embedding models' are found only under these.
_PROVIDERS = (None, "litellm", "aws", "openai")
_PRICED = (*_TOKENS, "cache_write_1h_tokens", "web_searches")
# These choose among a model's prices, as `fast` and `priority` do.
_TIER_NAMES = ("service_tier", "speed")
# No provider's price for long prompts begins below this.
_BASE_TIER_TOKENS = 32_000
_EXTRAS = {
    "cache_write_1h_tokens": (
        "cache_creation.ephemeral_1h_input_tokens"
        "|prompt_tokens_details.cache_creation_token_details.ephemeral_1h_input_tokens"
    ),
    "web_searches": "server_tool_use.web_search_requests",
}


class _Dialect(NamedTuple):
    """Where the counts are. Each of Nexus's counts is the sum of those that are present.

    "a|b" names one count that can be in either place, or in both.
    """

    marker: str
    input_tokens: tuple[str, ...]
    output_tokens: tuple[str, ...]
    cache_read_tokens: tuple[str, ...]
    cache_write_tokens: tuple[str, ...] = ()


_DIALECTS = (
    # Chat Completions, which litellm and most gateways speak too.
    _Dialect(
        "prompt_tokens",
        ("prompt_tokens",),
        ("completion_tokens",),
        ("prompt_tokens_details.cached_tokens",),
        ("prompt_tokens_details.cache_write_tokens|prompt_tokens_details.cache_creation_tokens",),
    ),
    # OpenAI's Responses; and Anthropic, whose input leaves out what was cached.
    _Dialect(
        "input_tokens",
        ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"),
        ("output_tokens",),
        ("input_tokens_details.cached_tokens", "cache_read_input_tokens"),
        ("input_tokens_details.cache_write_tokens", "cache_creation_input_tokens"),
    ),
    # Gemini, whose output leaves out its thinking.
    _Dialect(
        "prompt_token_count",
        ("prompt_token_count", "tool_use_prompt_token_count"),
        ("candidates_token_count", "thoughts_token_count"),
        ("cached_content_token_count",),
    ),
    # Bedrock's Converse.
    _Dialect(
        "inputTokens",
        ("inputTokens", "cacheReadInputTokens", "cacheWriteInputTokens"),
        ("outputTokens",),
        ("cacheReadInputTokens",),
        ("cacheWriteInputTokens",),
    ),
)


def usage_of(response: object, *, model: str | None = None) -> dict[str, Any]:
    """The `model`, tokens and cost that `response` gives, as fields of an attempt.

    `model` is the one that was asked for. Anything that is not a response gives no fields.
    """
    usage = _find(response, "usage") or _find(response, "usage_metadata")
    dialect = next((each for each in _DIALECTS if _count(usage, each.marker) is not None), None)
    if dialect is None:
        return {}
    fields: dict[str, Any] = {}
    for name in dialect._fields[1:]:
        counts = [_count(usage, path) for path in getattr(dialect, name)]
        if known := [count for count in counts if count is not None]:
            fields[name] = sum(known)
    if type(cost := _find(usage, "cost")) in (int, float) and 0 <= cost <= 10**6:
        fields["cost_usd"] = cost
    names = (_find(response, "model"), _find(response, "model_version"), model)
    model = next((name for name in names if name and isinstance(name, str)), None)
    extras: dict[str, Any] = {name: _count(usage, path) for name, path in _EXTRAS.items()}
    output = _find(response, "output")
    kinds = [_find(item, "type") for item in output] if isinstance(output, list) else []
    extras["web_searches"] = extras["web_searches"] or kinds.count("web_search_call")
    extras |= tier_of(response) | tier_of(usage)
    priced = with_cost(fields | {name: n for name, n in extras.items() if n}, model)
    return {name: value for name, value in priced.items() if name not in extras} | {"model": model}


def tier_of(holder: object) -> dict[str, str]:
    """The service tier and the speed that a response, its usage or some settings name."""
    found = {name: _find(holder, name) for name in _TIER_NAMES}
    return {name: value for name, value in found.items() if value and isinstance(value, str)}


def _count(usage: object, path: str) -> int | None:
    values = (_find(usage, place) for place in path.split("|"))
    return max((n for n in values if type(n) is int and 0 <= n < 10**12), default=None)


def _find(value: Any, path: str) -> Any:
    for name in path.split("."):
        value = value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)
    return value


def with_cost(
    usage: Mapping[str, Any],
    model: str | None,
    *,
    at: datetime | None = None,
    is_total: bool = False,
) -> dict[str, Any]:
    """Add an estimated cost to the fields of a `Usage`, unless they state one or none is known."""
    if usage.get("cost_usd") is not None:
        return dict(usage)
    cost_usd = estimate_usd(usage, model, at=at, is_total=is_total)
    return (
        dict(usage) if cost_usd is None else {**usage, "cost_usd": cost_usd, "cost_estimated": True}
    )


def estimate_usd(
    usage: Mapping[str, Any],
    model: str | None,
    *,
    at: datetime | None = None,
    is_total: bool = False,
) -> float | None:
    """The price of one call. A total of several is priced at the base tier, as short calls."""
    tokens = {name: usage[name] for name in _PRICED if usage.get(name) is not None}
    if "input_tokens" not in tokens or not model:
        return None
    calls = 2 ** (tokens["input_tokens"] // _BASE_TIER_TOKENS).bit_length() if is_total else 1
    if calls > 1:
        # Halving is exact, so the cached tokens never come to exceed the input.
        tokens = {name: amount / calls for name, amount in tokens.items()}
    tier = tuple((name, usage[name]) for name in _TIER_NAMES if name in usage)
    at = at or datetime.now(UTC)
    # Prices can change with the time of day, but only on the half hour.
    half_hour = at.replace(minute=at.minute // 30 * 30, second=0, microsecond=0)
    usd = _price_usd(model, tuple(tokens.items()), tier, half_hour)
    return usd and usd * calls


# A running agent's calls are priced again each time that its cost is looked at.
@lru_cache(maxsize=20_000)
def _price_usd(
    model: str,
    tokens: tuple[tuple[str, Any], ...],
    tier: tuple[tuple[str, str], ...],
    at: datetime,
) -> float | None:
    # Imported here because loading the price list takes longer than a whole short run.
    import genai_prices

    for provider in _PROVIDERS:
        try:
            price = genai_prices.calc_price(
                genai_prices.Usage(**dict(tokens)),
                model,
                provider_id=provider,
                genai_request_timestamp=at,
                price_context=dict(tier),
            )
        except (LookupError, ValueError):
            continue
        return float(price.total_price)
    return None
