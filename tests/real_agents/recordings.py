"""What real agents and libraries printed, kept and exported in some scripted scenarios.

`make test` replays these. After raising a version in the Makefile, record them again with
`python -m tests.real_agents.recordings`.
"""

import base64
import json
import re
import socket
import sqlite3
import sys
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.real_agents.cases import CELLS, CLIS, RESUMABLE, recovering_script
from tests.real_agents.isolation import COMMANDS, INSTALLED, MODES, ROOT, run_isolated
from tests.real_agents.telemetry import with_library, with_telemetry

FOLDER = Path(__file__).with_name("recorded")
_KEPT_FILES = (
    ".claude/projects/*/*.jsonl",
    ".codex/sessions/*/*/*/*.jsonl",
    ".copilot/session-state/*/events.jsonl",
    ".pi/agent/sessions/*/*.jsonl",
    ".qwen/projects/*/chats/*.jsonl",
    ".gemini/projects.json",
    ".gemini/tmp/*/.project_root",
    ".gemini/tmp/*/chats/*.jsonl",
    ".config/mini-swe-agent/*.traj.json",
    ".local/share/opencode/log/opencode.log",
)
_DATABASE = ".local/share/opencode/opencode.db"
_COLUMNS = {
    "session": "id, parent_id, directory, version, time_created",
    "message": "id, session_id, time_updated, data",
    "part": "id, session_id, time_updated, data",
}
_MOST_CHARS = 300
# These attributes hold the agents' own instructions, descriptions and SQL, which Nexus never reads.
_AGENTS_OWN_TEXT = {
    "ai.prompt.tools",
    "db.query.text",
    "gen_ai.agent.description",
    "gen_ai.system_instructions",
    "gen_ai.tool.description",
}
# Of an agent's hundreds of other spans and records, a few are kept in each export.
_TELLING_TEXT = re.compile(
    r"'(claude_code\.|codex\.(api|sse|tool_[dr]|user)|gemini_cli\.|ai\.|github)"
)
_TELLING = re.compile(r"claude_code|api_|tool|user_prompt|^codex\.|^ai\.|^chat |^invoke_agent")


def _bare(home, agent, mode, script, *more, retries=3):
    argv = [*COMMANDS[agent], *MODES[agent][mode], *more]
    return run_isolated(home, argv, script, retries=retries)


def _scenario(run, *arguments, **options):
    return lambda home: run(home, *arguments, **options)


_REFUSED, _LOOPING = ["run echo hi", "401"], ["run echo {n}"]
_DELEGATING = [
    "run ls /no/such/dir",
    'call exec "throw new Error()"',
    'call collaboration.spawn_agent {"task_name": "helper", "message": "Go"}',
    # One each for the agent and its subagent.
    *("run sleep 1", "run sleep 2", "say Done."),
]
_library = partial(_scenario, with_library)
SCENARIOS = {
    **{f"{a}-{mode}": _scenario(_bare, a, mode, recovering_script(a)) for a, mode in CELLS},
    **{f"{a}-refused": _scenario(_bare, a, "text", _REFUSED, retries=0) for a in CLIS[:3]},
    **{f"{a}-refused": _scenario(_bare, a, "json", _REFUSED, retries=0) for a in RESUMABLE[4:]},
    "otlp-copilot": _scenario(with_telemetry, "copilot", recovering_script("copilot")),
    "otlp-copilot-refused": _scenario(with_telemetry, "copilot", _REFUSED),
    "codex-subagent": _scenario(_bare, "codex", "json", _DELEGATING),
    "claude-limited": _scenario(_bare, "claude", "stream", _LOOPING, "--max-turns", "2"),
    **{f"otlp-{a}": _scenario(with_telemetry, a, recovering_script(a)) for a in CLIS},
    **{f"otlp-{a}-refused": _scenario(with_telemetry, a, _REFUSED, retries=0) for a in CLIS},
    "otlp-claude-limited": _scenario(with_telemetry, "claude", _LOOPING, "--max-turns", "2"),
    "openai-agents": _library("openai_agents", ["call look {}", "say Done"]),
    "openai-agents-refused": _library("openai_agents", ["401"]),
    "openai-agents-limited": _library("openai_agents", ["call look {}"]),
    "pydantic-ai": _library("pydantic_ai_fallback", ["500", "say Done"]),
    "langgraph": _library("langgraph", ["500", "say Done"]),
    "openai": _library("openai_sdk", ["500", "429", "say Done"]),
    "openai-refused": _library("openai_sdk", ["401"]),
    "openllmetry": _library("openllmetry", ["say Done"]),
    "openllmetry-refused": _library("openllmetry", ["401"]),
}


def load(name):
    return json.loads((FOLDER / f"{name}.json").read_text())


def record(name, home):
    outcome = SCENARIOS[name](home)
    files = (path for pattern in _KEPT_FILES for path in home.glob(pattern))
    return {
        "moves": [call["move"] for call in outcome.calls],
        "stdout": outcome.stdout.splitlines(),
        "stderr": outcome.stderr.splitlines(),
        "files": {str(path.relative_to(home)): _lines(path) for path in files},
        "tables": _tables(home / _DATABASE),
        "exports": [[path, _as_json(path, *rest)] for path, *rest in outcome.exports],
    }


def restore_files(recording, home):
    for name, lines in recording["files"].items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text("\n".join(lines) + "\n")
    for table, rows in recording["tables"].items():
        with closing(sqlite3.connect(home / _DATABASE)) as database, database:
            database.execute(f"CREATE TABLE {table} ({_COLUMNS[table]})")
            database.executemany(
                f"INSERT INTO {table} VALUES ({','.join('?' * len(rows[0]))})", rows
            )


def _lines(path):
    return [path.read_text()] if path.suffix == ".json" else path.read_text().splitlines()


def _tables(path):
    if not path.exists():
        return {}
    with closing(sqlite3.connect(path)) as database:
        queries = {table: f"SELECT {columns} FROM {table}" for table, columns in _COLUMNS.items()}
        return {table: list(map(list, database.execute(sql))) for table, sql in queries.items()}


def _as_json(path, media_type, hexadecimal):
    body = bytes.fromhex(hexadecimal)
    if "metrics" in path or "json" in media_type:
        return {} if "metrics" in path else json.loads(body)
    kind = ExportLogsServiceRequest if "logs" in path else ExportTraceServiceRequest

    def with_hex_ids(fields):
        ids = fields.keys() & {"traceId", "spanId", "parentSpanId"}
        return fields | {name: base64.b64decode(fields[name]).hex() for name in ids}

    return json.loads(json.dumps(MessageToDict(kind.FromString(body))), object_hook=with_hex_ids)


def _trimmed(value):
    """Without the agents' long prompts and lists of tools, also inside a line of JSON."""
    if isinstance(value, dict):
        for key in value.keys() & {"spans", "logRecords"}:
            value[key] = [r for n, r in enumerate(value[key]) if n < 9 or _TELLING.search(_name(r))]
        if value.get("key") in _AGENTS_OWN_TEXT:
            return {"key": value["key"], "value": {"stringValue": ""}}
        return {key: _trimmed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_trimmed(item) for item in value]
    if not isinstance(value, str) or len(value) <= _MOST_CHARS:
        return value
    try:
        parsed = json.loads(value)
    except ValueError:
        return value if "stream error" in value or "Retrying" in value else value[:_MOST_CHARS]
    is_bulky = len(short := json.dumps(_trimmed(parsed), separators=(",", ":"))) > 4000
    return "{}" if is_bulky and "usage" not in short else short


def _name(record):
    names = (each["value"] for each in record.get("attributes", ()) if each["key"] == "event.name")
    return record.get("name") or next(names, {}).get("stringValue", "")


def main(names):
    FOLDER.mkdir(exist_ok=True)
    for name in names or SCENARIOS:
        with tempfile.TemporaryDirectory() as home:
            recording = _trimmed(record(name, Path(home)))
        if recording["exports"]:
            exports = enumerate(recording["exports"])
            recording["exports"] = [e for n, e in exports if n < 4 or _TELLING_TEXT.search(str(e))]
            kept = recording["files"] if name == "otlp-claude" else {}
            recording |= {"stdout": [], "stderr": [], "files": kept, "tables": {}}
        text = json.dumps(recording, separators=(",", ":"))
        for own in (INSTALLED, ROOT, sys.base_prefix):
            text = text.replace(str(own), "/opt")
        (FOLDER / f"{name}.json").write_text(
            text.replace(f'"{socket.gethostname()}"', '"ci"') + "\n"
        )


if __name__ == "__main__":
    main(sys.argv[1:])
