"""The matrix of agent, output mode and fault, and what each cell must report."""

from nexuscore.reporting.wire import Report
from tests.real_agents.isolation import COMMANDS, MODES, run_isolated
from tests.real_agents.provider import CACHED, FRESH, OUTPUT

CLIS = ("claude", "codex", "gemini", "opencode")
RESUMABLE = (*CLIS, "copilot", "pi", "qwen")
CELLS = [(agent, mode) for agent in MODES for mode in MODES[agent]]
WORK = ["run echo hi", "run ls /no/such/dir"]


def recovering_script(agent):
    if agent == "aider":
        return ["500", "500", "500", "say Done."]
    if agent == "mini":
        return [*WORK, "run echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"]
    # Codex gives up at once on a 429.
    return ["500", WORK[0], "500" if agent == "codex" else "429", WORK[1], "say Done."]


def wrapped(home, agent, mode, script, *options, prefix=(), argv=None, **settings):
    """Run an agent under `nexus run`. Gives the outcome, the run and its attempts."""
    command = [*prefix, *(argv or COMMANDS[agent]), *MODES[agent][mode]]
    nexus = ["nexus", "run", "--base-delay", "0.1", *options, "--"]
    outcome = run_isolated(home, [*nexus, *command], script, **settings)
    assert outcome.reports, outcome.stderr
    attempts = {}
    for report in outcome.reports:
        Report.model_validate(report)
        attempts |= {(a["stage"], a["call"], a["number"]): a for a in report.get("attempts", ())}
    return outcome, outcome.reports[-1], list(attempts.values())


def assert_usage_is_what_was_served(attempts, moves):
    answered = sum(move.split()[0] in ("say", "run", "call") for move in moves)
    totals = [sum(a.get(name) or 0 for a in attempts) for name in ("input_tokens", "output_tokens")]
    assert totals == [answered * (FRESH + CACHED), answered * OUTPUT]
    steps = [(step["type"], step["status"]) for a in attempts for step in a.get("steps", ())]
    assert steps.count(("model", "succeeded")) == answered
    # Claude Code counts the call that it failed on as a turn.
    assert 0 <= sum(a.get("turns") or 0 for a in attempts) - answered <= 1


def assert_steps_are_what_was_served(agent, attempt, moves, *, mode=None, commands=True):
    # Of each three failures, aider shows one.
    steps, moves = attempt["steps"], moves[2:] if agent == "aider" else moves
    if hides_retries := (agent, mode) == ("copilot", "text"):
        moves = [move for move in moves if not move.isdigit()]
    calls = [step["status"] for step in steps if step["type"] == "model"]
    assert calls == ["failed" if move.isdigit() else "succeeded" for move in moves]
    if agent != "mini" and not hides_retries:
        assert attempt["internal_retries"] == sum(map(str.isdigit, moves))
    if agent != "aider":
        tools = [step for step in steps if step["type"] == "tool"]
        assert [tool["status"] for tool in tools] == ["succeeded", "failed"]
        summaries = ["echo hi", "ls /no/such/dir"] if commands else [None, None]
        assert [tool.get("summary") for tool in tools] == summaries
    assert_usage_is_what_was_served([attempt], moves)
    assert attempt["cost_usd"] > 0
