"""An attempt's steps: how they are stored, and what is counted of them."""

import json
import zlib
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import Any

Step = dict[str, Any]

MAX_STORED_STEPS = 2000
# The key in an attempt's `stated` of the counts over all its steps, stored or not.
STEP_COUNTS = "step_counts"
# Each name makes keys in every rollup of its day.
_MOST_NAMES = 40
_OTHERS = "(other)"
_EPOCH, _MILLISECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(milliseconds=1)
_TIMES = ("started_at", "finished_at")


def pack(steps: list[Step]) -> bytes:
    """A list for each field, with each time as the milliseconds since the one before."""
    rows, clock = [dict(step) for step in steps], 0
    for row in rows:
        for name in (name for name in _TIMES if name in row):
            at = (row[name] - _EPOCH) // _MILLISECOND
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
            step[name] = _EPOCH + clock * _MILLISECOND
    return steps


def without_summaries(steps: list[Step]) -> list[Step]:
    return [{name: value for name, value in s.items() if name != "summary"} for s in steps]


def step_ms(step: Step) -> int | None:
    if "started_at" not in step or "finished_at" not in step:
        return None
    return max(int((step["finished_at"] - step["started_at"]) // _MILLISECOND), 0)


def retried_calls(steps: list[Step]) -> Iterator[tuple[Step, Step]]:
    """Each failed model call that was made again, with the call that followed it."""
    calls = [step for step in steps if step["type"] == "model"]
    return ((call, then) for call, then in pairwise(calls) if call["status"] == "failed")


def counts_of(steps: list[Step]) -> dict[str, int]:
    """Sums, under keys that end in a class, a model or a tool."""
    counts: Counter[str] = Counter(steps=len(steps))
    common = dict(Counter(step.get("name", _OTHERS) for step in steps).most_common(_MOST_NAMES))

    def name_of(step: Step) -> str:
        return str(step["name"]) if step.get("name") in common else _OTHERS

    for step in steps:
        kind, name = step["type"], name_of(step)
        counts[f"{kind}:calls:{name}"] += 1
        if step["status"] in ("failed", "denied"):
            counts[f"{kind}:{step['status']}:{name}"] += 1
        if kind == "tool" and (ms := step_ms(step)) is not None:
            counts.update({f"tool:ms:{name}": ms, f"tool:timed:{name}": 1})
    for call, then in retried_calls(steps):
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
    totals: dict[str, Any] = {"turns": len(answered)} if calls else {}
    for name in ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"):
        if known := [call[name] for call in calls if name in call]:
            totals[name] = min(sum(known), 10**13)
    if answered and all("cost_usd" in call for call in answered):
        totals["cost_usd"] = min(round(sum(s.get("cost_usd", 0) for s in steps), 9), 10**6)
    # Steps that show no failure may come from a source that never does.
    if retries := sum(1 for _ in retried_calls(steps)):
        totals["internal_retries"] = retries
    return totals
