"""The steps of a made-up agent."""

from datetime import datetime, timedelta
from random import Random
from typing import Any

MAX_TURNS = 14
# Each tool, how often it is called, how often it fails, and what it acts on.
_TOOLS: tuple[tuple[str, int, float, tuple[str, ...]], ...] = (
    ("Read", 5, 0.01, ("src/billing/invoice.py", "src/api/orders.py", "README.md", "src/tax.py")),
    ("Bash", 4, 0.16, ("pytest -q", "git diff --stat", "ruff check .", "npm ci")),
    ("Edit", 3, 0.06, ("src/billing/invoice.py", "src/api/orders.py", "tests/test_orders.py")),
    ("Grep", 2, 0.0, ("src", "tests")),
)
_OVERLOADED = {"class": "server_error", "message": "API Error: 529 Overloaded"}
_THROTTLED = {"class": "rate_limit", "message": "API Error: 429 Too many requests"}


def sample_steps(
    attempt: dict[str, Any], error_class: str | None, overload: float, rng: Random
) -> list[dict[str, Any]]:
    """Steps that fill the attempt's time. `overload` is the chance that a model call fails."""
    turns = MAX_TURNS if error_class == "agent_limit" else round(rng.triangular(2, MAX_TURNS, 5))
    call = {"type": "model", "name": attempt["model"]}
    steps: list[dict[str, Any]] = []
    for turn in range(1, turns + 1):
        while rng.random() < overload + 0.012:
            error = _OVERLOADED if rng.random() < overload * 80 else _THROTTLED
            steps.append(call | {"status": "failed", "error": error, "wait_s": rng.randint(1, 4)})
        tokens = {name: attempt[name] // turns for name in ("input_tokens", "output_tokens")}
        steps.append(call | tokens | {"status": "succeeded"})
        if turn < turns or error_class == "agent_limit":
            steps.append(_tool_call(rng, is_stuck=error_class == "agent_limit" and turn > 8))
    if error_class == "tool_denied" or rng.random() < 0.04:
        denied = {"type": "tool", "name": "Bash", "status": "denied", "summary": "git push"}
        steps.insert(-1, denied)
    return _timed(steps, attempt, rng)


def _tool_call(rng: Random, *, is_stuck: bool) -> dict[str, Any]:
    name, _, failing, targets = rng.choices(_TOOLS, [tool[1] for tool in _TOOLS])[0]
    if is_stuck:
        name, failing, targets = "Bash", 1.0, ("pytest -q",)
    status = "failed" if rng.random() < failing else "succeeded"
    return {"type": "tool", "name": name, "status": status, "summary": rng.choice(targets)}


def _timed(
    steps: list[dict[str, Any]], attempt: dict[str, Any], rng: Random
) -> list[dict[str, Any]]:
    clock, end = (datetime.fromisoformat(attempt[name]) for name in ("started_at", "finished_at"))
    is_slow = [step["name"] == "Bash" or "input_tokens" in step for step in steps]
    weights = [rng.uniform(1, 4) if slow else 0.05 for slow in is_slow]
    waiting = timedelta(seconds=sum(step.get("wait_s", 0) for step in steps))
    unit = max(end - clock - waiting, timedelta()) / sum(weights)
    for step, weight in zip(steps, weights, strict=True):
        step["started_at"], clock = clock.isoformat(), clock + unit * weight
        step["finished_at"] = clock.isoformat()
        clock += timedelta(seconds=step.get("wait_s", 0))
    return steps
