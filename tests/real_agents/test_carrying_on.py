import json
import subprocess

import pytest

from tests.real_agents.cases import CLIS, RESUMABLE, assert_usage_is_what_was_served, wrapped
from tests.real_agents.isolation import COMMANDS, PROMPT, run_isolated

pytestmark = pytest.mark.agents

COMMIT = "run git commit -q --allow-empty -m work; echo marker-$((40+2))"


def commits(home):
    return int(subprocess.check_output(["git", "rev-list", "--count", "HEAD"], cwd=home / "work"))


def assert_resumed_once(outcome, attempts):
    assert outcome.exit_code == 0, outcome.stderr
    assert [attempt.get("resumed") for attempt in attempts] == [None, True]
    assert commits(outcome.home) == 2
    assert "marker-42" in outcome.calls[-1]["request"]
    assert_usage_is_what_was_served(attempts, [call["move"] for call in outcome.calls])
    assert attempts[0]["cost_usd"] == pytest.approx(attempts[1]["cost_usd"])


@pytest.mark.core
@pytest.mark.parametrize("agent", CLIS[:3])
def test_after_a_commit_and_a_500_the_session_is_resumed(tmp_path, agent):
    outcome, _, attempts = wrapped(tmp_path, agent, "json", [COMMIT, "500", "say Done"])

    assert_resumed_once(outcome, attempts)


def test_gemini_forgets_its_work_when_it_is_ended_and_so_is_not_resumed(tmp_path):
    options = ("--stall-timeout", "9", "--retry-timeouts")
    outcome, _, attempts = wrapped(tmp_path, "gemini", "text", [COMMIT, "hang"], *options)

    assert (len(attempts), commits(tmp_path)) == (1, 2)
    assert "it has made a commit" in outcome.stderr


@pytest.mark.parametrize("agent", [*CLIS[:2], pytest.param("opencode", marks=pytest.mark.core)])
def test_a_stalled_agent_is_ended_and_resumed(tmp_path, agent):
    options = ("--stall-timeout", "7", "--retry-timeouts")
    outcome, _, attempts = wrapped(tmp_path, agent, "text", [COMMIT, "hang", "say Done"], *options)

    assert attempts[0]["error"]["message"] == "No activity for 7 s, waiting for the model"
    assert_resumed_once(outcome, attempts)


def test_a_prompt_on_stdin_behind_env_is_resumed(tmp_path):
    argv = [word for word in COMMANDS["claude"] if word != PROMPT]
    script, given = [COMMIT, "500", "say Done"], {"argv": argv, "stdin": PROMPT}
    outcome, _, attempts = wrapped(
        tmp_path, "claude", "json", script, prefix=["env", "A=1"], **given
    )

    assert_resumed_once(outcome, attempts)
    assert json.loads(outcome.stdout)["result"] == "Done"


def test_a_resume_that_cannot_start_keeps_the_first_cause(tmp_path):
    forget = "(until grep -q resuming ~/said; do sleep 0.1; done; rm -r ~/.claude/projects)"
    line = f'{forget} >/dev/null 2>&1 & nexus run --base-delay 3 -- "$@" 2>&1 | tee ~/said >&2'
    argv = ["sh", "-c", line, "sh", *COMMANDS["claude"]]
    outcome = run_isolated(tmp_path, argv, [COMMIT, "500", "say Done"])

    last = outcome.reports[-1]["attempts"][-1]
    assert (last["number"], last["error"]["class"]) == (2, "server_error")
    assert "could not resume" in outcome.stderr
    assert commits(tmp_path) == 2


@pytest.mark.parametrize("agent", [pytest.param("claude", marks=pytest.mark.core), *RESUMABLE[1:]])
def test_a_failed_check_goes_back_to_the_agent_in_its_session(tmp_path, agent):
    check = 'test -e done || { echo "FAILED tests/test_a.py::test_it - no file"; exit 1; }'
    script = [COMMIT, "say Done", "run touch done", "say Done now"]
    options = ("--verify", check, "--verify-rounds", "2")
    outcome, run, attempts = wrapped(tmp_path, agent, "json", script, *options)

    assert (outcome.exit_code, run["verified"], run["details"]["retry_count"]) == (0, True, 0)
    assert [(a["stage"], a["call"], a["status"]) for a in attempts] == [
        ("agent", 1, "succeeded"),
        ("verify", 1, "failed"),
        ("agent", 2, "succeeded"),
        ("verify", 2, "succeeded"),
    ]
    assert all(text in outcome.calls[2]["request"] for text in ("marker-42", "test_a.py::test_it"))
    assert_usage_is_what_was_served(attempts, script)
    if agent in ("claude", "gemini"):
        assert "Done now" in json.loads(outcome.stdout).values()


@pytest.mark.core
@pytest.mark.parametrize("options", [(), ("--expect-changes",)])
def test_denied_tools_make_a_success_doubtful_and_explain_a_failed_check(tmp_path, options):
    argv, script = COMMANDS["claude"][:-2], ["run touch new", "say I could not."]
    outcome, run, [attempt] = wrapped(tmp_path, "claude", "text", script, *options, argv=argv)

    if options:
        assert (outcome.exit_code, attempt["error"]["class"]) == (1, "tool_denied")
    else:
        assert (outcome.exit_code, run["warnings"]) == (0, ["tools_denied", "tools_failed"])
        assert "nexus: warning: the agent was denied Bash" in outcome.stderr


def test_a_silent_tool_that_is_working_is_not_a_stall(tmp_path):
    script = ["run timeout 7 sh -c 'while :; do :; done'", "say Done"]
    outcome, _, _ = wrapped(tmp_path, "claude", "json", script, "--stall-timeout", "4")

    assert outcome.exit_code == 0


def test_a_tool_that_hangs_is_named(tmp_path):
    _, _, [attempt] = wrapped(
        tmp_path, "claude", "json", ["run tail -f /dev/null"], "--stall-timeout=4"
    )

    assert attempt["error"]["message"].endswith("waiting for the tool Bash")


@pytest.mark.parametrize("agent", CLIS)
def test_a_run_stops_soon_after_its_cost_limit(tmp_path, agent):
    limit = 0.002 if agent == "gemini" else 0.01
    script = ["run sleep 0.5; echo {n}"]
    outcome, _, [attempt] = wrapped(tmp_path, agent, "text", script, "--max-cost", str(limit))

    assert (outcome.exit_code, attempt["error"]["class"]) == (1, "agent_limit")
    assert limit <= attempt["cost_usd"] < limit * 1.7


def test_a_plan_limit_that_resets_soon_is_waited_for(tmp_path):
    script = [COMMIT, "limit", "say Done"]
    outcome, _, attempts = wrapped(tmp_path, "codex", "json", script, "--wait-for-reset", "120")

    assert attempts[0]["error"]["class"] == "quota"
    assert_resumed_once(outcome, attempts)
