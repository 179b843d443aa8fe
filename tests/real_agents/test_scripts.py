"""Real agents inside a script, where Nexus has to find them among the command's descendants."""

import json
import shlex
import subprocess

import pytest

from tests.real_agents import cases
from tests.real_agents.isolation import COMMANDS, HOME, INSTALLED, MODES, run_isolated
from tests.support.manual import example

pytestmark = pytest.mark.agents

CLAUDE = shlex.join(COMMANDS["claude"])
JSON = f"{CLAUDE} --output-format json"
ONE_TOOL = ["run echo hi", "say Done"]
# 1,000 fresh, 200 cached and 50 output tokens, at $3, $0.30 and $15 a million.
CALL_USD = 0.00381
SDK_PROGRAM = """
import asyncio
from claude_agent_sdk import ClaudeAgentOptions, query

async def main():
    options = ClaudeAgentOptions(model="claude-sonnet-4-5", allowed_tools=["Bash"])
    async for _ in query(prompt="Fix the failing tests", options=options):
        pass

asyncio.run(main())
"""


def scripted(home, lines, script, *options, **settings):
    files = {"nightly.sh": lines} | settings.pop("files", {})
    argv = ["nexus", "run", *options, "--", "sh", "../nightly.sh"]
    outcome = run_isolated(home, argv, script, files=files, **settings)
    return outcome, outcome.reports[-1], last_attempt(outcome)


def last_attempt(outcome):
    return [each for report in outcome.reports for each in report.get("attempts", ())][-1]


def assert_counted(outcome, attempt):
    cases.assert_usage_is_what_was_served([attempt], [call["move"] for call in outcome.calls])


@pytest.mark.parametrize(
    "line",
    [
        pytest.param(f"{CLAUDE}; echo over", marks=pytest.mark.core),
        f"echo Fix | timeout --signal KILL 60 {INSTALLED}/node_modules/.bin/claude -p >/dev/null",
        f"mkdir sub; cd sub; CLAUDE_CONFIG_DIR=~/other {CLAUDE} >log 2>&1",
        "ln -s $(command -v claude) ~/helper; ( (~/helper -p Fix; touch over) & ) | cat",
        f"npx --offline --prefix {INSTALLED} {CLAUDE}",
    ],
    ids=["text", "stdin", "elsewhere", "orphan", "npx"],
)
def test_an_agent_in_text_mode_has_its_steps_and_cost(tmp_path, line):
    outcome, run, attempt = scripted(tmp_path, line, ONE_TOOL)

    assert (outcome.exit_code, run["status"], run["warnings"]) == (0, "succeeded", [])
    assert (run["agent"], [step["type"] for step in attempt["steps"]]) == (
        ("claude", ["model", "tool", "model"])
    )
    assert attempt["cost_usd"] > 0
    assert_counted(outcome, attempt)


@pytest.mark.parametrize(
    "line",
    [pytest.param(f"{CLAUDE} || true", marks=pytest.mark.core), f"{JSON} | tee log"],
    ids=["true", "tee"],
)
def test_a_failure_that_the_script_hides_fails_the_run_and_keeps_the_exit_code(tmp_path, line):
    outcome, run, attempt = scripted(tmp_path, line, ["401"])

    assert (outcome.exit_code, run["status"], attempt["error"]["class"]) == (0, "failed", "auth")


def test_a_script_whose_work_was_not_checked_does_not_exit_with_0(tmp_path):
    outcome, _, attempt = scripted(tmp_path, f"{CLAUDE} || true", ["401"], "--verify=false")

    assert (outcome.exit_code, attempt["error"]["class"]) == (1, "auth")


@pytest.mark.parametrize("agent", [a for a in MODES if a not in ("claude", "aider", "mini")])
def test_each_agent_is_followed_in_text_mode_to_its_failure(tmp_path, agent):
    line = f"{shlex.join(COMMANDS[agent])} >/dev/null || true"
    outcome, run, attempt = scripted(tmp_path, line, ["run echo hi", "401"])

    assert (outcome.exit_code, run["agent"], attempt["error"]["class"]) == (0, agent, "auth")
    assert_counted(outcome, attempt)


@pytest.mark.parametrize(
    ("lines", "is_estimate"),
    [
        pytest.param(f"{JSON}; {JSON}", None, marks=pytest.mark.core),
        (f"{JSON}; {CLAUDE}", True),
        (f"{JSON}; {CLAUDE} --continue", True),
    ],
    ids=["json", "mixed", "continued"],
)
def test_two_calls_add_up(tmp_path, lines, is_estimate):
    outcome, run, attempt = scripted(tmp_path, lines, ONE_TOOL * 2)

    assert (run["warnings"], attempt.get("cost_estimated")) == ([], is_estimate)
    assert attempt["cost_usd"] == pytest.approx(4 * CALL_USD)
    assert_counted(outcome, attempt)
    if "--continue" not in lines:
        costs = [each["cost_usd"] for each in attempt["details"]["sessions"]]
        assert costs == pytest.approx([2 * CALL_USD] * 2)


def test_an_earlier_failure_is_a_warning(tmp_path):
    lines = f"{CLAUDE} || {shlex.join(COMMANDS['codex'])}"
    outcome, run, attempt = scripted(tmp_path, lines, ["401", *ONE_TOOL])

    assert (outcome.exit_code, run["status"], run["warnings"]) == (0, "succeeded", ["agent_failed"])
    sessions = [(each["agent"], each.get("error_class")) for each in attempt["details"]["sessions"]]
    assert sessions == [("claude", "auth"), ("codex", None)]


def test_a_failure_that_the_script_resumes_from_is_a_warning_too(tmp_path):
    lines = f"{JSON} || {CLAUDE} --continue"
    outcome, run, attempt = scripted(tmp_path, lines, ["run echo hi", "500", "say Done"])

    assert (run["status"], run["warnings"]) == ("succeeded", ["agent_failed"])
    assert_counted(outcome, attempt)


def test_a_script_that_fails_after_its_agent_has_its_own_cause(tmp_path):
    lines = f"{CLAUDE}; echo 'cp: No space left on device' >&2; exit 3"
    outcome, _, attempt = scripted(tmp_path, lines, ONE_TOOL)

    assert (outcome.exit_code, attempt["error"]["class"]) == (3, "resources")
    assert_counted(outcome, attempt)


def test_a_program_on_the_agent_sdk_is_followed(tmp_path):
    line, files = f"exec {INSTALLED}/sdk/bin/python ../job.py", {"job.py": SDK_PROGRAM}
    _, run, attempt = scripted(tmp_path, line, ONE_TOOL, files=files)

    assert (run["agent"], run["status"], run["warnings"]) == ("claude", "succeeded", [])
    assert attempt["cost_usd"] == pytest.approx(2 * CALL_USD)


@pytest.mark.parametrize("agent", ["claude", "codex", "gemini", "pi"])
def test_someone_elses_session_with_the_same_prompt_is_never_taken(tmp_path, agent):
    ours = shlex.join(COMMANDS[agent])
    # Ours waits for its input all the while, and so has no session.
    streams = "--input-format stream-json --output-format stream-json --verbose"
    # Gemini waits only once its input has begun.
    slow_input = "(printf ' '; sleep 9)" if agent == "gemini" else "sleep 8"
    idle = f"{slow_input} | timeout 8 {ours} {streams * (agent == 'claude')}"
    line = f"{ours} >/dev/null & nexus run -- sh -c {shlex.quote(idle)}; wait"
    outcome = run_isolated(tmp_path, ["sh", "-c", line], ["run sleep 3", "say Done"])

    assert outcome.count("run", "say") == 2
    assert not last_attempt(outcome).get("steps")


def test_the_cost_limit_covers_all_of_a_scripts_sessions(tmp_path):
    lines = f"while :; do {CLAUDE}; done"
    outcome, _, attempt = scripted(tmp_path, lines, ["say Done"], "--max-cost=0.01")

    assert (outcome.exit_code, attempt["error"]["class"]) == (1, "agent_limit")
    assert attempt["cost_usd"] == pytest.approx(3 * CALL_USD)


def test_a_stall_is_seen_through_a_script_and_its_quiet_work_is_none(tmp_path):
    lines = f"{CLAUDE}; timeout 8 sh -c 'while :; do sleep 0.5; done'; {CLAUDE}"
    outcome, _, attempt = scripted(tmp_path, lines, ["say Done", "hang"], "--stall-timeout=6")

    assert (outcome.exit_code, len(outcome.calls)) == (124, 2)
    assert attempt["error"]["message"] == "No activity for 6 s, waiting for the model"


@pytest.mark.core
def test_the_manuals_recipe_works_as_printed(tmp_path):
    files = {
        "recipe.sh": example("docs/ci.md", "gh pr create").text,
        "bin/gh": '#!/bin/sh\necho "$@" >~/gh.log',
        "work/.gitignore": "__pycache__\n",
        "work/calc.py": "def add(a, b):\n    return a - b\n",
        "work/test_calc.py": "from calc import add\ndef test_add():\n    assert add(2, 3) == 5\n",
    }
    lines = """
    git add -A; git commit -qm calc; git clone -q --bare . ~/origin; git remote add origin ~/origin
    chmod +x ~/bin/gh ~/recipe.sh; PATH=~/bin:$PATH ~/recipe.sh
    """
    calc = {"file_path": f"{HOME}/work/calc.py"}
    edit = calc | {"old_string": "a - b", "new_string": "a + b"}
    script = [
        f"call Read {json.dumps(calc)}",
        "say Done",
        f"call Edit {json.dumps(edit)}",
        "say OK",
    ]
    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    outcome = run_isolated(tmp_path, ["sh", "-ec", lines], script, files=files, env=env)

    assert outcome.exit_code == 0, outcome.stderr
    assert "round 1 of 2" in outcome.stderr
    run = outcome.reports[-1]
    assert (run["status"], run["verified"], run["warnings"]) == ("succeeded", True, [])
    show = ["git", "show", "--format=", "--name-only", run["branch"]]
    assert subprocess.check_output(show, cwd=tmp_path / "origin", text=True) == "calc.py\n"
    assert (tmp_path / "gh.log").read_text() == "pr create --fill\n"
