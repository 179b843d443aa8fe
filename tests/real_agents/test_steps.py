import pytest

from tests.real_agents import cases
from tests.real_agents.cases import CELLS, CLIS, RESUMABLE, WORK, wrapped
from tests.real_agents.isolation import PROMPT

pytestmark = pytest.mark.agents


def cells(among, core):
    return [
        pytest.param(*cell, marks=[pytest.mark.core] * (cell in core))
        for cell in CELLS
        if cell[0] in among
    ]


def moves_of(outcome):
    return [call["move"] for call in outcome.calls]


@pytest.mark.parametrize(("agent", "mode"), cells(dict(CELLS), [(name, "text") for name in CLIS]))
def test_calls_retries_tools_and_tokens_are_those_that_were_served(tmp_path, agent, mode):
    outcome, run, [attempt] = wrapped(
        tmp_path, agent, mode, cases.recovering_script(agent), retries=3
    )

    assert (outcome.exit_code, run["status"], run["agent"]) == (0, "succeeded", agent)
    assert run["warnings"] == []
    cases.assert_steps_are_what_was_served(agent, attempt, moves_of(outcome), mode=mode)


@pytest.mark.parametrize(
    "argv",
    [
        ["claude", "-p", PROMPT, "--allowedTools", "Bash"],
        ["gemini", "-p", PROMPT, "--skip-trust", "--yolo"],
        ["opencode", "run", "--pure", "--title", "t", PROMPT],
    ],
    ids=lambda argv: argv[0],
)
def test_an_agents_default_model_is_named_and_priced(tmp_path, argv):
    """Codex runs with its default throughout. The others have none with a provider of our own."""
    outcome, run, [attempt] = wrapped(tmp_path, argv[0], "text", [*WORK, "say Done"], argv=argv)

    assert (run["status"], run["warnings"]) == ("succeeded", [])
    assert attempt["cost_usd"] > 0
    assert not attempt.get("cost_partial")
    assert [step["status"] for step in attempt["steps"] if step["type"] == "tool"] == (
        ["succeeded", "failed"]
    )
    assert attempt["turns"] >= outcome.count("run", "say")


@pytest.mark.parametrize(("agent", "mode"), cells(RESUMABLE, [("codex", "json")]))
def test_a_failed_run_has_its_class_and_its_usage(tmp_path, agent, mode):
    outcome, run, [attempt] = wrapped(tmp_path, agent, mode, ["run echo hi", "400"])

    assert (run["status"], attempt["error"]["class"]) == ("failed", "invalid_request")
    assert attempt["steps"][-1]["error"]["class"] == "invalid_request"
    assert not attempt.get("internal_retries")
    cases.assert_usage_is_what_was_served([attempt], moves_of(outcome))


@pytest.mark.parametrize(("agent", "mode"), cells(CLIS, [("claude", "json")]))
def test_a_timeout_has_the_class_of_the_error_that_the_agent_was_stuck_on(tmp_path, agent, mode):
    limit = "5" if agent == "claude" else "14"
    _, _, [attempt] = wrapped(tmp_path, agent, mode, ["500"], "--timeout", limit, retries=9)

    # In text mode, Codex does not say why it reconnects.
    expected = "timeout" if (agent, mode) == ("codex", "text") else "server_error"
    assert (attempt["exit_code"], attempt["error"]["class"]) == (124, expected)


def test_a_run_that_is_stuck_on_a_bad_key_is_not_retried(tmp_path):
    options = ("--timeout", "4", "--retry-timeouts")
    _, _, [attempt] = wrapped(tmp_path, "claude", "text", ["401"], *options, retries=9)

    assert attempt["error"]["class"] == "auth"


@pytest.mark.parametrize("agent", CLIS)
def test_an_agent_that_was_still_working_has_hit_a_limit(tmp_path, agent):
    script = ["run sleep 1; echo {n}"]
    outcome, _, [attempt] = wrapped(tmp_path, agent, "text", script, "--timeout", "14")

    assert attempt["error"]["class"] == "agent_limit"
    assert 0 <= len(outcome.calls) - attempt["turns"] <= 1
    assert any(r["status"] == "running" and "steps" in str(r) for r in outcome.reports)


@pytest.mark.core
def test_two_agents_in_one_folder_each_get_their_own_steps(tmp_path):
    claude = "claude --model claude-sonnet-4-5 -p"
    other = f"{claude} 'Fix the tests' >/dev/null & "
    line = f"{other}nexus run -- {claude} 'Fix the tests'; wait"
    outcome = cases.run_isolated(tmp_path, ["sh", "-c", line], ["run sleep 2"] * 2 + ["say Done"])

    [attempt] = [report["attempts"] for report in outcome.reports if "attempts" in report][-1]
    assert [step["type"] for step in attempt["steps"]] == ["model", "tool", "model"]


@pytest.mark.parametrize(
    ("agent", "mode", "limit", "script"),
    [
        ("qwen", "text", ["--max-session-turns", "1"], ["run echo {n}"]),
        ("copilot", "json", ["--autopilot", "--max-autopilot-continues", "1"], ["say Not yet"]),
    ],
)
def test_an_agents_own_limit_is_named(tmp_path, agent, mode, limit, script):
    argv = [*cases.COMMANDS[agent], *limit]
    _, run, [attempt] = wrapped(tmp_path, agent, mode, script, argv=argv)

    assert (run["status"], attempt["error"]["class"]) == ("failed", "agent_limit")
