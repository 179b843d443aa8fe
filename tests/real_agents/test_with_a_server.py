"""Real Claude Code and a real Nexus server, both inside the agent's namespace."""

import json
import shlex

import pytest

from tests.real_agents.isolation import COMMANDS, HOME, run_isolated
from tests.support.manual import example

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
    files = {".claude/settings.json": example("docs/agents.md", "SessionEnd").text}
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


CALC = {"file_path": f"{HOME}/work/calc.py"}
FIX = [
    f"call Read {json.dumps(CALC)}",
    f"call Edit {json.dumps(CALC | {'old_string': 'a - b', 'new_string': 'a + b'})}",
]
BROKEN = {
    "work/calc.py": "def add(a, b):\n    return a - b\n",
    "work/test_calc.py": "from calc import add\ndef test_add():\n    assert add(2, 3) == 5\n",
}


@pytest.mark.core
def test_the_readmes_checked_run_works_as_printed(tmp_path):
    lines, script = example("README.md", "--verify").text, [*FIX, "run pytest -q", "say Done"]
    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    outcome, [run] = with_server(tmp_path, lines, script, files=BROKEN, env=env)
    assert (run["outcome"], run["verified"], run["warnings"]) == ("succeeded", True, []), (
        outcome.stderr
    )
    assert run["change"]["paths"] == ["calc.py"]


@pytest.mark.core
def test_the_readme_leads_from_a_nightly_script_to_a_merged_change(tmp_path):
    nightly = """#!/bin/sh -e
    git switch -qc nightly
    claude -p "Fix the failing tests" --permission-mode acceptEdits
    git commit -qam Fix; git push -q origin nightly; git switch -q -
    """
    wrap, sync = example("README.md", "./nightly.sh", "sh"), example("README.md", "sync", "sh")
    lines = f"""
    chmod +x nightly.sh; git add -A; git commit -qm calc; ln -s ~/work ~/shop
    git clone -q --bare . ~/origin; git remote add origin ~/origin
    export NEXUS_TOKEN=$(nexusweb createtoken demo)
    {wrap.text}
    git clone -q ~/origin ~/reviewer
    (cd ~/reviewer; git merge --squash origin/nightly; git commit -qm Merged; git push -q)
    {sync.text}
    """
    files = BROKEN | {"work/nightly.sh": nightly}
    outcome, [run] = with_server(tmp_path, lines, [*FIX, "say Done"], files=files)
    found = (run["task"], run["agent"], run["output_tokens"], run["change"]["state"])
    assert found == ("nightly", "claude", 150, "merged"), outcome.stderr
