"""An attempt's steps: how they are stored, and what is counted of them."""

import json
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import Any

from runs.days import day_of

# With a `count`, it stands for that many like steps, and holds their sums.
Step = dict[str, Any]

MAX_STORED_STEPS = 2000
# The key in an attempt's `stated` of the counts over all its steps, stored or not.
STEP_COUNTS = "step_counts"
# The key there of the share of its cost that was spent on each day.
DAY_SHARES = "day_shares"
# The keys there by which other accounts of its calls find it.
FIRST_CALL, OTHER_SESSIONS = "first_call", "other_sessions"
STEP_FACTS = (STEP_COUNTS, DAY_SHARES, FIRST_CALL, OTHER_SESSIONS)
# The key in a wrapped attempt's step that only its transcript or telemetry told of. Release 0.2
# put it in `stated` instead, with a revision and then the names of the fields that it had added.
FILLED_IN = "filled_in"
TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
_MOST_SESSIONS = 200
# Each name makes keys in every rollup of its day.
_MOST_NAMES = 40
_OTHERS = "(other)"
_EPOCH, _MILLISECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(milliseconds=1)
_TIMES = ("started_at", "finished_at")


def epoch_ms(moment: datetime) -> int:
    return (moment - _EPOCH) // _MILLISECOND


def moment_of(at_ms: int) -> datetime:
    return _EPOCH + at_ms * _MILLISECOND


def pack(steps: list[Step]) -> bytes:
    """A list for each field, with each time as the milliseconds since the one before."""
    rows, clock = [dict(step) for step in steps], 0
    for row in rows:
        for name in (name for name in _TIMES if name in row):
            at = epoch_ms(row[name])
            row[name], clock = at - clock, at
    names = dict.fromkeys(name for row in rows for name in row)
    columns = {name: [row.get(name) for row in rows] for name in names}
    return zlib.compress(json.dumps(columns, separators=(",", ":")).encode())


def unpack(packed: bytes | memoryview) -> list[Step]:
    columns, clock = json.loads(zlib.decompress(packed)), 0
    steps = [
        {name: value for name, value in zip(columns, row, strict=True) if value is not None}
        for row in zip(*columns.values(), strict=True)
    ]
    for step in steps:
        for name in (name for name in _TIMES if name in step):
            clock += step[name]
            step[name] = moment_of(clock)
    return steps


def without_summaries(steps: list[Step]) -> list[Step]:
    return [{name: value for name, value in s.items() if name != "summary"} for s in steps]


def own_steps(steps: list[Step]) -> list[Step]:
    return [step for step in steps if FILLED_IN not in step]


def step_ms(step: Step) -> int | None:
    if "started_at" not in step or "finished_at" not in step:
        return None
    return max(int((step["finished_at"] - step["started_at"]) // _MILLISECOND), 0)


def retried_calls(steps: list[Step]) -> Iterator[tuple[Step, Step]]:
    """Each failed model call that was made again, with the call that followed it."""
    calls = [step for step in steps if step["type"] == "model"]
    return ((call, then) for call, then in pairwise(calls) if call["status"] == "failed")


Retries = Sequence[tuple[Step, Step]]


def figures_of(steps: list[Step], retries: Retries | None = None) -> dict[str, Any]:
    """The totals, counts and days of some steps. Summed steps need their `retries` given."""
    retries = list(retried_calls(steps)) if retries is None else retries
    figures = totals_of(steps) | {STEP_COUNTS: counts_of(steps, retries)}
    # Steps that show no failure may come from a source that never does.
    optional = {"internal_retries": len(retries), DAY_SHARES: _day_shares(steps)}
    return figures | {name: value for name, value in optional.items() if value}


def counts_of(steps: list[Step], retries: Retries) -> dict[str, int]:
    """Sums, under keys that end in a class, a model or a tool."""
    counts, names = Counter[str](), Counter[str]()
    for step in steps:
        names[step.get("name", _OTHERS)] += step.get("count", 1)
    counts["steps"], common = names.total(), dict(names.most_common(_MOST_NAMES))

    def name_of(step: Step) -> str:
        return str(step["name"]) if step.get("name") in common else _OTHERS

    for step in steps:
        kind, name, count = step["type"], name_of(step), step.get("count", 1)
        counts[f"{kind}:calls:{name}"] += count
        if step["status"] in ("failed", "denied"):
            counts[f"{kind}:{step['status']}:{name}"] += count
        if kind == "tool" and (ms := step.get("duration_ms", step_ms(step))) is not None:
            counts[f"tool:ms:{name}"] += int(ms)
            counts[f"tool:timed:{name}"] += step.get("timed", 1)
    for call, then in retries:
        error_class = call.get("error", {}).get("class", "unknown")
        for kind, name in (("internal", error_class), ("model", name_of(call))):
            counts[f"{kind}:retries:{name}"] += 1
            counts[f"{kind}:recovered:{name}"] += then["status"] == "succeeded"
            counts[f"{kind}:timed:{name}"] += "wait_s" in call
            counts[f"{kind}:ms:{name}"] += round(call.get("wait_s", 0) * 1000)
    return {key: amount for key, amount in counts.items() if amount}


def totals_of(steps: list[Step]) -> dict[str, Any]:
    """What an attempt that states none of these can take from its steps."""
    calls = [step for step in steps if step["type"] == "model"]
    answered = [call for call in calls if call["status"] == "succeeded"]
    totals: dict[str, Any] = {"turns": sum(c.get("count", 1) for c in answered)} if calls else {}
    totals |= _tokens_of(calls)
    if any("cost_usd" in call for call in answered):
        totals["cost_usd"] = min(round(sum(s.get("cost_usd", 0) for s in steps), 9), 10**6)
        if any(step.get("cost_estimated") for step in steps):
            totals["cost_estimated"] = True
        if any("cost_usd" not in call for call in answered):
            totals["cost_partial"] = True
    return totals


def _tokens_of(calls: Sequence[Step]) -> dict[str, int]:
    known = {name: [call[name] for call in calls if name in call] for name in TOKENS}
    return {name: min(int(sum(amounts)), 10**13) for name, amounts in known.items() if amounts}


def models_of(steps: Iterable[Step]) -> dict[str, dict[str, int]]:
    """The tokens of each named model."""
    calls = defaultdict(list)
    for step in steps:
        if step["type"] == "model" and "name" in step:
            calls[step["name"]].append(step)
    return {name: tokens for name, some in calls.items() if (tokens := _tokens_of(some))}


def _day_shares(steps: list[Step]) -> dict[str, float]:
    """By cost or, where no step has one, by tokens."""
    measure = "cost_usd" if any("cost_usd" in step for step in steps) else "input_tokens"
    amounts: dict[str, float] = defaultdict(float)
    for step in steps:
        at = step.get("finished_at") or step.get("started_at")
        if step.get(measure) and (day := step.get("day") or (at and day_of(at).isoformat())):
            amounts[day] += step[measure]
    return {day: round(amount / sum(amounts.values()), 12) for day, amount in amounts.items()}


def links_of(steps: list[Step]) -> dict[str, Any]:
    """Its first call, which any fork has copied, and its subagents' sessions."""
    calls = (step.get("digest") for step in steps if step["type"] == "model")
    sessions = sorted({step["session_id"] for step in steps if "session_id" in step})
    links = {FIRST_CALL: next(filter(None, calls), None), OTHER_SESSIONS: sessions[:_MOST_SESSIONS]}
    return {name: value for name, value in links.items() if value}
