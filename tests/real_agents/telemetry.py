"""How each agent CLI is told to send its telemetry to the scripted provider."""

import json

from tests.real_agents.isolation import COMMANDS, INSTALLED, ROOT, URL, run_isolated, settings

ENDPOINT = f"{URL}/otlp"
_ENV = {
    "OTEL_EXPORTER_OTLP_ENDPOINT": ENDPOINT,
    "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
    "CLAUDE_CODE_ENABLE_TELEMETRY": "1",
    "CLAUDE_CODE_ENHANCED_TELEMETRY_BETA": "1",
    **{f"OTEL_{signal}_EXPORTER": "otlp" for signal in ("LOGS", "TRACES", "METRICS")},
}


# These two can exit without sending their last batch.
_AT_ONCE = {
    "opencode": {"OTEL_BSP_SCHEDULE_DELAY": "1"},
    "codex": {"OTEL_BLRP_SCHEDULE_DELAY": "1"},
}


def _files(retries):
    files = settings(retries)

    def add(name, more):
        files[name] = json.dumps(json.loads(files[name]) | more)

    telemetry = {"enabled": True, "otlpEndpoint": ENDPOINT, "otlpProtocol": "http", "traces": True}
    add(".gemini/settings.json", {"telemetry": telemetry})
    add(".config/opencode/opencode.json", {"experimental": {"openTelemetry": True}})
    files[".codex/config.toml"] += "[otel]\n" + "".join(
        f'{key} = {{ otlp-http = {{ endpoint = "{ENDPOINT}/v1/{path}", protocol = "binary" }} }}\n'
        for key, path in (("exporter", "logs"), ("trace_exporter", "traces"))
    )
    return files


def with_telemetry(home, agent, script, *arguments, retries=3):
    argv = [*COMMANDS[agent], *arguments]
    env = _ENV | _AT_ONCE.get(agent, {})
    return run_isolated(home, argv, script, retries=retries, env=env, files=_files(retries))


def with_library(home, name, script):
    argv = [str(INSTALLED / "senders/bin/python"), str(ROOT / "tests/real_agents/senders.py"), name]
    return run_isolated(home, argv, script, env=_ENV)
