"""Whether the work was done, and the limits on a run, with plain commands."""

import json
import shlex
import subprocess
import sys

import pytest

from nexuscore.agents.listener import readers
from nexuscore.agents.program import program_index
from tests.support.commands import Workspace, sh

RESULT = {"type": "result", "subtype": "success", "is_error": False, "session_id": "s"}


@pytest.fixture
def work(tmp_path, site):
    work = Workspace(tmp_path)
    work.env |= {"NEXUS_URL": site.url, "NEXUS_TOKEN": site.token("checks")}

    def stored():
        run_id = site.get("/api/v1/runs", work.env["NEXUS_TOKEN"]).json()["items"][0]["run_id"]
        return site.get(f"/api/v1/runs/{run_id}", work.env["NEXUS_TOKEN"]).json()

    work.stored = stored
    return work


def claude_saying(**result):
    return ["--agent=claude", "--", "echo", json.dumps(RESULT | result)]


def test_a_result_with_no_turn_and_no_answer_has_failed(work):
    done = work.run(*claude_saying(num_turns=0, result=""))
    assert (done.returncode, work.stored()["failure_class"]) == (1, "not_done")


@pytest.mark.parametrize(
    ("result", "warning"),
    [
        ({"result": "No", "permission_denials": [{"tool_name": "Edit"}]}, "tools_denied"),
        ({"result": " "}, "empty_answer"),
        ({"result": "Wait", "stop_reason": "tool_use"}, "unfinished"),
    ],
)
def test_a_doubtful_success_warns_and_keeps_its_exit_code(work, result, warning):
    done = work.run(*claude_saying(num_turns=2, **result))
    assert (done.returncode, work.stored()["warnings"]) == (0, [warning])
    assert "nexus: warning: " in done.stderr
    assert len(work.stored()["attempts"][0]["log_refs"]) == 2


def test_a_passing_check_ends_the_doubt_and_so_no_output_is_uploaded(work):
    work.run("--verify=echo fine", *claude_saying(num_turns=2, result=" "))
    assert [attempt["log_refs"] for attempt in work.stored()["attempts"]] == [[], []]


def test_a_check_has_no_limit_but_the_timeout(work):
    work.env["NEXUS_SANDBOX_TIMEOUT_SEC"] = "0.05"
    assert work.run("--verify=sleep 0.3", "true").returncode == 0


@pytest.mark.parametrize(
    ("check", "denied", "error_class", "starts"),
    [
        ("exit 1", [], "not_done", 3),
        ("echo 'sh: 1: helper: not found' >&2; seq 20; exit 1", [], "not_done", 3),
        ("sleep 60", [], "timeout", 1),
        ("pytets -q", [], "setup", 1),
        ("pytets -q | cat; exit 1", [], "setup", 1),
        ("./missing.sh", [], "setup", 1),
        ("test 'a", [], "setup", 1),
        (f"{sys.executable} -S -m pytets", [], "setup", 1),
        ("exit 1", [{"tool_name": "Edit"}], "tool_denied", 1),
    ],
)
def test_a_round_is_paid_for_only_if_the_agent_can_mend_the_check(
    work, check, denied, error_class, starts
):
    said = RESULT | {"num_turns": 2, "result": "Done", "permission_denials": denied}
    agent = work.folder / "claude"
    agent.write_text(f"#!/bin/sh\necho x >> starts; echo '{json.dumps(said)}'")
    agent.chmod(0o755)
    timeout = f"--timeout={1 if error_class == 'timeout' else 60}"
    done = work.run("--verify", check, "--verify-rounds=2", timeout, str(agent), "-p", "Fix")
    assert done.returncode == (124 if error_class == "timeout" else 1)
    assert work.stored()["failure_class"] == error_class
    assert (work.folder / "starts").read_text() == "x\n" * starts


def test_a_check_that_passes_verifies_the_run_and_never_sees_the_token(work):
    done = work.run("--verify", 'test -z "$NEXUS_TOKEN" && test -e made', "--", "touch", "made")
    assert (done.returncode, work.stored()["verified"]) == (0, True)


def test_a_failed_check_gives_the_line_that_explains_it(work):
    lines = "collected 2 items\nFAILED tests/test_a.py::test_sum - assert 2 == 3\n1 failed in 0.1s"
    done = work.run("--verify", f"echo {shlex.quote(lines)}; exit 4", "--", "echo", "answer")
    run = work.stored()
    assert (done.returncode, done.stdout) == (1, b"answer\n")
    assert (run["failure_class"], run["verified"]) == ("not_done", False)
    assert "test_a.py::test_sum" in run["cause"]
    assert run["attempts"][1]["log_refs"]


@pytest.mark.parametrize(("script", "code"), [("true", 1), ("touch new", 0)])
def test_changes_can_be_expected_and_verify_nothing(work, tmp_path, script, code):
    subprocess.run(["git", "init", "-q", tmp_path / "repo"], check=True)
    work.folder = tmp_path / "repo"
    done = work.run("--expect-changes", "--", *sh(script))
    assert done.returncode == code
    assert not work.stored()["verified"]


def test_a_stalled_command_is_ended(work):
    done = work.run("--stall-timeout=1", "--", "sleep", "60")
    assert (done.returncode, work.stored()["failure_class"]) == (124, "timeout")


def test_a_cost_limit_that_cannot_be_followed_is_refused(work):
    done = work.run("--max-cost=1", "--", "claude", "-p", "Fix", "--no-session-persistence")
    assert (done.returncode, done.stdout) == (2, b"")


def test_a_cost_limit_on_a_script_that_starts_no_agent_says_so(work):
    done = work.run("--max-cost=1", "--", "echo", "ran")
    assert (done.returncode, done.stdout) == (0, b"ran\n")
    assert "--max-cost did not apply" in str(done.stderr)


@pytest.mark.parametrize(
    ("line", "resumed"),
    [
        ("npx claude -p Fix --model m --resume old", "npx claude -p Go --resume new --model m"),
        ("env A=1 codex exec -m m Fix", "env A=1 codex exec -m m resume new Go"),
        ("codex exec resume --last Fix", "codex exec resume new Go"),
        ("codex exec --worktree --json Fix", "codex exec --json resume new Go"),
        ("codex exec --later 'Fix it'", "codex exec --later resume new Go"),
        ("codex exec --later 'a b' 'Fix it'", "codex exec --later 'a b' resume new Go"),
        ("claude -p --later 'Fix it'", "claude -p Go --resume new --later"),
        ("claude -p --later 5 --name 'a b'", "claude -p Go --resume new --later 5 --name 'a b'"),
        ("claude -p Fix -w x -r old --resume-session-at m1", "claude -p Go --resume new"),
        ("bun x claude -p Fix", "bun x claude -p Go --resume new"),
        ("timeout --signal KILL 9 pi -p Fix", "timeout --signal KILL 9 pi --session new -p Go"),
        ("gemini -e none Fix --session-file f", "gemini -p Go --resume new -e none"),
        ("copilot -p Fix --allow-tool a b", "copilot -p Go --resume=new --allow-tool a b"),
        ("qwen Fix --yolo -c", "qwen -p Go --resume new --yolo"),
        ("gemini --yolo Fix", "gemini -p Go --resume new --yolo"),
        ("opencode run -c -m m Fix", "opencode run -m m --session new Go"),
    ],
)
def test_a_session_is_resumed_with_the_users_own_options(line, resumed):
    argv = shlex.split(line)
    place = program_index(argv)
    arguments = readers()[argv[place]].resume(argv[place + 1 :], "new", "Go")
    assert [*argv[: place + 1], *arguments] == shlex.split(resumed)
