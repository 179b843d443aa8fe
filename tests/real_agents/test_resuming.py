"""The command that resumes a session, held against each agent's own `--help`."""

import re

import pytest

from nexuscore.agents.listener import readers
from tests.real_agents.cases import RESUMABLE, assert_usage_is_what_was_served, wrapped
from tests.real_agents.isolation import COMMANDS, PROMPT, run_isolated

pytestmark = pytest.mark.agents

VERBS = {"codex": ["exec"], "opencode": ["run"]}
_ENTRY = re.compile(r"^ {2,6}(-[\w-]+(?:, +-[\w-]+)*)( [<\[]\S+)?(.*(?:\n {7,}.*)*)", re.M)


def listed_options(help_text):
    """Each option, with what it takes: `switches` nothing, `values` one word, `lists` several."""
    for names, placeholder, description in _ENTRY.findall(help_text):
        if "..." in placeholder or "[array]" in description:
            kind = "lists"
        elif placeholder or re.search(r"\[(string|number)\]", description):
            kind = "values"
        else:
            kind = "switches"
        yield from ((name.strip(), kind) for name in names.split(","))


@pytest.mark.parametrize("agent", RESUMABLE)
def test_every_option_in_the_agents_help_is_known_for_what_it_takes(tmp_path, agent):
    outcome = run_isolated(tmp_path, [agent, *VERBS.get(agent, ()), "--help"], ["say Done"])
    listed = dict(listed_options(outcome.stdout + outcome.stderr))
    if agent == "gemini":
        # It takes one word each time that such an option is given.
        listed = {name: kind.replace("lists", "values") for name, kind in listed.items()}
    options = readers()[agent].options
    kinds = ("switches", "values", "lists")
    known = {name: kind for kind in kinds for name in getattr(options, kind).split()}

    assert len(listed) > 20
    assert {name: known.get(name) for name in listed} == listed


GEMINI = [word for word in COMMANDS["gemini"] if word not in ("-p", PROMPT)]


@pytest.mark.parametrize(
    "argv",
    [
        [*COMMANDS["claude"], "--worktree"],
        [*COMMANDS["codex"], "--worktree"],
        [*GEMINI, "-e", "none", PROMPT],
        [*COMMANDS["copilot"], "--name", "nightly"],
    ],
    ids=lambda argv: argv[0],
)
def test_options_that_only_begin_a_session_do_not_stop_its_resumption(tmp_path, argv):
    here = "run pwd >>$HOME/folders"
    refusals = ["500"] * (6 if argv[0] == "copilot" else 1)
    outcome, _, attempts = wrapped(
        tmp_path, argv[0], "json", [here, *refusals, here, "say Done"], argv=argv
    )

    assert outcome.exit_code == 0, outcome.stderr
    assert [attempt.get("resumed") for attempt in attempts] == [None, True]
    first, second = (tmp_path / "folders").read_text().split()
    assert first == second
    assert_usage_is_what_was_served(attempts, [call["move"] for call in outcome.calls])


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_work_in_an_agents_own_worktree_is_checked_and_reported(tmp_path, agent):
    options = ("--expect-changes", "--verify", "test -f made", "--verify-rounds", "1")
    script = ["run echo a >other", "say Done", "run echo b >made", "say Done"]
    argv = [*COMMANDS[agent], "--worktree"]
    outcome, run, _ = wrapped(tmp_path, agent, "text", script, *options, argv=argv)

    assert (outcome.exit_code, run["verified"]) == (0, True), outcome.stderr
    assert run["change"]["paths"] == ["made", "other"]


def test_a_failed_agent_reports_what_it_left_in_its_worktree(tmp_path):
    argv = [*COMMANDS["claude"], "--worktree"]
    _, run, _ = wrapped(tmp_path, "claude", "json", ["run echo b >made", "401"], argv=argv)
    assert (run["status"], run["change"]["paths"]) == ("failed", ["made"])
