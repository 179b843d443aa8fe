"""One made-up session of Claude Code, as each of its sources tells it."""

import json
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from nexuscore.agents.steps import digest_of
from nexuscore.importers.importing import Import
from nexuscore.importers.source import Options

MODEL = "claude-sonnet-4-5"
# A call of 1,000 input and 50 output tokens.
CALL_USD = 0.00375
START = datetime.now(UTC).replace(microsecond=0) - timedelta(days=2)


class Call(NamedTuple):
    id: str
    at: datetime
    input_tokens: int = 1000

    @property
    def usd(self):
        return self.input_tokens * 3e-6 + 50 * 15e-6


def calls(count, *, name="a", start=START, every_s=10):
    return [Call(f"msg_{name}_{n:016}", start + timedelta(0, n * every_s)) for n in range(count)]


def _iso(at, seconds=0):
    return (at + timedelta(seconds=seconds)).isoformat()


def transcript(folder, session_id, made, **fields):
    shared = {"sessionId": session_id, "cwd": "/w/shop", "entrypoint": "sdk-cli", **fields}
    lines = []
    for call in made:
        usage = {"input_tokens": call.input_tokens, "output_tokens": 50}
        answer = {"id": call.id, "model": MODEL, "usage": usage, "stop_reason": "end_turn"}
        answer["content"] = [{"type": "text", "text": "Done"}]
        for kind, before_s, message in (("user", 2, {"content": "Go"}), ("assistant", 0, answer)):
            record = {"type": kind, "uuid": kind + call.id, "timestamp": _iso(call.at, -before_s)}
            lines.append(json.dumps(shared | record | {"message": message}))
    (path := folder / f"{session_id}.jsonl").write_text("\n".join(lines) + "\n")
    return path


def imported(*paths, **options):
    return [json.loads(body) for body in Import(Options(**options), say=print).dry_run(paths)]


def wrapped(run_id, session_id, made, *, margin_s=3, with_ids=True, sees=slice(None)):
    """As `nexus run` reports it. Release 0.2 sent no digests."""
    steps = [
        {"type": "model", "status": "succeeded", "name": MODEL, "cost_usd": call.usd}
        | {"started_at": _iso(call.at, -2), "finished_at": _iso(call.at)}
        | {"input_tokens": call.input_tokens, "output_tokens": 50}
        | ({"digest": digest_of(call.id, session_id)} if with_ids else {})
        for call in made[sees]
    ]
    shared = {"status": "succeeded", "started_at": _iso(made[0].at, -margin_s)}
    shared["finished_at"] = _iso(made[-1].at, margin_s)
    attempt = shared | {"session_id": session_id, "steps": steps}
    return shared | {"run_id": run_id, "attempts": [attempt]}


def telemetry(session_id, made, **more):
    """The body for /v1/logs."""

    def record(call):
        fields = {"event.name": "api_request", "session.id": session_id, "model": MODEL, **more}
        fields |= {"input_tokens": call.input_tokens, "output_tokens": 50, "duration_ms": 1900}
        attributes = [{"key": k, "value": {"stringValue": str(v)}} for k, v in fields.items()]
        at_ns = round(call.at.timestamp() * 1000 + 20) * 10**6
        return {"timeUnixNano": str(at_ns), "attributes": attributes}

    scope = {"name": "com.anthropic.claude_code.events"}
    return {"resourceLogs": [{"scopeLogs": [{"scope": scope, "logRecords": [*map(record, made)]}]}]}
