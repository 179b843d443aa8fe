"""The report that is measured: two failures for the server to diagnose, then a success."""

import time
import uuid
from random import Random
from typing import Any

LOG_BYTES = 2048
_MODULES = ("planner", "editor", "retriever", "tools.shell", "tools.git", "llm.client")
_STEPS = ("read", "patched", "indexed", "skipped", "formatted", "checked")
_ERRORS = (
    "openai.RateLimitError: Error code: 429 - Rate limit reached for gpt-4.1. Used {n}.",
    "anthropic.APIConnectionError: Connection reset by peer after {n} bytes",
    "httpx.ReadTimeout: the model did not answer request {n} in time",
)


def distinct_report(rng: Random) -> dict[str, Any]:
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


def _log(rng: Random, size: int) -> str:
    text = rng.choice(_ERRORS).format(n=rng.randrange(10**6)) + "\n"
    while len(text) < size:
        text = (
            f"09:{rng.randrange(60):02}:{rng.randrange(60):02} INFO {rng.choice(_MODULES)}: "
            f"{rng.choice(_STEPS)} src/app/part_{rng.randrange(500)}.py at "
            f"{rng.getrandbits(28):07x} in {rng.randrange(900)} ms\n{text}"
        )
    return text[-size:]
