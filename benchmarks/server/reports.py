"""The reports that are measured."""

import time
import uuid
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import islice
from random import Random
from typing import Any

from tests.support.sessions import calls, telemetry

LOG_BYTES = 2048
_HEARTBEAT_S = 30
_MODEL = "claude-sonnet-4-5"
_MODULES = ("planner", "editor", "retriever", "tools.shell", "tools.git", "llm.client")
_STEPS = ("read", "patched", "indexed", "skipped", "formatted", "checked")
_ERRORS = (
    "openai.RateLimitError: Error code: 429 - Rate limit reached for gpt-4.1. Used {n}.",
    "anthropic.APIConnectionError: Connection reset by peer after {n} bytes",
    "httpx.ReadTimeout: the model did not answer request {n} in time",
)


def distinct_report(rng: Random) -> dict[str, Any]:
    """A finished run: two failures for the server to diagnose, then a success."""
    now = time.time()
    attempts = [
        {"stage": "agent", "started_at": now - 30 + 10 * n, "finished_at": now - 21 + 10 * n}
        for n in range(3)
    ]
    for attempt in attempts[:2]:
        log = {"stream": "stderr", "text": _log(rng, LOG_BYTES // 2)}
        attempt |= {"status": "failed", "exit_code": 1, "wait_s": 1.0, "logs": [log]}
    attempts[2] |= {"status": "succeeded", "exit_code": 0}
    return {
        "run_id": str(uuid.UUID(int=rng.getrandbits(128))),
        "status": "succeeded",
        "task": rng.choice(["fix-tests", "review", "triage"]),
        "model": rng.choice(["gpt-4.1", "claude-sonnet-4-5"]),
        "branch": "main",
        "started_at": now - 30,
        "finished_at": now,
        "attempts": attempts,
    }


def wrapped_run(rng: Random, *, heartbeats: int) -> list[dict[str, Any]]:
    """What `nexus run` sends for an agent: its start, its heartbeats and its final report."""
    now = time.time()
    began = now - _HEARTBEAT_S * (heartbeats + 1)
    run = {
        "run_id": str(uuid.UUID(int=rng.getrandbits(128))),
        "invocation": f"{rng.getrandbits(64):016x}",
        "started_at": began,
        "host": f"runner-{rng.randrange(8)}",
        "task": rng.choice(["fix-tests", "review", "triage"]),
        "branch": "main",
        "commit": f"{rng.getrandbits(160):040x}",
        "details": {"retry_count": 0, "last_error_class": None, "error_summary": []},
    }
    attempt = {"stage": "agent", "kind": "agent", "call": 1, "number": 1, "started_at": began}
    attempt["command"] = "claude -p 'Fix the failing tests'"
    ending = {"status": "succeeded", "finished_at": now}
    ended = attempt | ending | {"exit_code": 0, "steps": _steps(rng, began)}
    alive = run | {"status": "running", "heartbeat_s": _HEARTBEAT_S}
    reports = [
        alive | {"attempts": [attempt | {"status": "running"}]},
        *[alive] * heartbeats,
        run | ending | {"agent": "claude", "model": _MODEL, "attempts": [ended]},
    ]
    times = (began + _HEARTBEAT_S * n for n in range(len(reports)))
    return [
        report | {"revision": round(at * 1000), "sent_at": at}
        for report, at in zip(reports, times, strict=True)
    ]


def _steps(rng: Random, began: float) -> list[dict[str, Any]]:
    steps = []
    for at in range(round(began), round(began) + 20, 2):
        usage = {"input_tokens": rng.randrange(10**5), "output_tokens": 300, "cost_usd": 0.02}
        call = {"type": "model", "name": _MODEL, "started_at": at, "finished_at": at + 1, **usage}
        tool = {"type": "tool", "name": "Bash", "started_at": at + 1, "finished_at": at + 2}
        steps += [call | {"status": "succeeded"}, tool | {"status": "succeeded"}]
    return steps


def session_exports(rng: Random, sizes: Sequence[int]) -> list[dict[str, Any]]:
    """One session of Claude Code as OpenTelemetry logs, in batches of so many model calls."""
    session = str(uuid.UUID(int=rng.getrandbits(128)))
    start = datetime.now(UTC) - timedelta(seconds=5 * sum(sizes))
    made = iter(calls(sum(sizes), start=start, every_s=5))
    return [telemetry(session, list(islice(made, size))) for size in sizes]


def _log(rng: Random, size: int) -> str:
    text = rng.choice(_ERRORS).format(n=rng.randrange(10**6)) + "\n"
    while len(text) < size:
        text = (
            f"09:{rng.randrange(60):02}:{rng.randrange(60):02} INFO {rng.choice(_MODULES)}: "
            f"{rng.choice(_STEPS)} src/app/part_{rng.randrange(500)}.py at "
            f"{rng.getrandbits(28):07x} in {rng.randrange(900)} ms\n{text}"
        )
    return text[-size:]
