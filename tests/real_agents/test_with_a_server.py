"""Real Claude Code and a real Nexus server, both inside the agent's namespace."""

import json
import re
import shlex

import pytest

from tests.real_agents.isolation import COMMANDS, HOME, ROOT, run_isolated

pytestmark = pytest.mark.agents

SERVER = """
export NEXUS_DATA_DIR=~/data NEXUS_URL=http://127.0.0.1:8198
nexusweb serve --bind 127.0.0.1:8198 >~/server.log 2>&1 &
until curl -sf $NEXUS_URL/healthz >/dev/null; do sleep 0.3; done
export NEXUS_TOKEN=$(nexusweb createtoken demo --scope ingest --scope read --scope logs)
"""
CLAUDE = shlex.join(COMMANDS["claude"])
RUNS = 'curl -s -H "Authorization: Bearer $NEXUS_TOKEN" $NEXUS_URL/api/v1/runs >~/runs.json'


def with_server(home, lines, script, **options):
    outcome = run_isolated(home, ["sh", "-c", f"{SERVER}\n{lines}\n{RUNS}"], script, **options)
    return outcome, json.loads((home / "runs.json").read_text())["items"]


def test_claude_code_learns_why_a_run_failed_through_mcp(tmp_path):
    lines = f"""
    nexus run --run-id night -- sh -c 'echo "fatal: No space left on device" >&2; exit 1'
    claude mcp add nexus -- nexus mcp
    {CLAUDE} mcp__nexus
    """
    script = [
        "call mcp__nexus__failures {}",
        'call mcp__nexus__log {"run_id": "night"}',
        "say Disk",
    ]
    outcome, _ = with_server(tmp_path, lines, script)
    assert "failed_runs" in outcome.calls[1]["request"]
    assert "cause_line" in outcome.calls[2]["request"]
    assert "No space left on device" in outcome.calls[2]["request"]


def test_the_documented_hook_reports_a_session_as_it_ends(tmp_path):
    docs = (ROOT / "docs/history.md").read_text()
    files = {".claude/settings.json": re.search("```json\n(.*?)```", docs, re.DOTALL)[1]}
    _, [run] = with_server(tmp_path, CLAUDE, ["run echo hi", "say Done"], files=files)
    assert (run["outcome"], run["output_tokens"], run["imported"]) == ("succeeded", 100, False)


def test_a_wrapped_session_with_telemetry_is_one_run(tmp_path):
    lines = f"""
    export CLAUDE_CODE_ENABLE_TELEMETRY=1 OTEL_LOGS_EXPORTER=otlp OTEL_METRICS_EXPORTER=otlp
    export OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf OTEL_EXPORTER_OTLP_ENDPOINT=$NEXUS_URL
    export OTEL_EXPORTER_OTLP_HEADERS=Authorization=Bearer%20$NEXUS_TOKEN
    nexus run --run-id wrapped -- {CLAUDE}
    {CLAUDE}
    """
    _, runs = with_server(tmp_path, lines, ["say Done"])
    found = [(run["run_id"][:7], run["outcome"], run["output_tokens"]) for run in runs]
    assert found == [("session", "succeeded", 50), ("wrapped", "succeeded", 50)]


def test_a_run_inside_a_wrapped_script_is_paid_for_once(tmp_path):
    script = f"nexus run --run-id inner -- {CLAUDE} --output-format json; {CLAUDE}"
    lines = f"nexus run --run-id outer -- sh -c {shlex.quote(script)}"
    _, runs = with_server(tmp_path, lines, ["run echo hi", "say Done"])
    found = {run["run_id"]: (run["output_tokens"], run["cost_usd"]) for run in runs}
    call_usd = 0.00381
    assert found == {
        "inner": (100, pytest.approx(2 * call_usd)),
        "outer": (50, pytest.approx(call_usd)),
    }


@pytest.mark.core
def test_the_readmes_first_example_works_as_printed(tmp_path):
    example = re.search("```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    files = {"work/calc.py": "def add(a, b):\n    return a - b\n"}
    files["work/test_calc.py"] = (
        "from calc import add\ndef test_add():\n    assert add(2, 3) == 5\n"
    )
    calc = {"file_path": f"{HOME}/work/calc.py"}
    edit = calc | {"old_string": "a - b", "new_string": "a + b"}
    script = [f"call Read {json.dumps(calc)}", f"call Edit {json.dumps(edit)}", "run pytest -q"]
    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    outcome, [run] = with_server(tmp_path, example, [*script, "say Done"], files=files, env=env)
    assert (run["outcome"], run["verified"], run["warnings"]) == ("succeeded", True, []), (
        outcome.stderr
    )
    assert run["change"]["paths"] == ["calc.py"]
