import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.real_agents import recordings
from tests.support.action import ACTION, use_action
from tests.support.commands import NEXUS, THROTTLED, Workspace
from tests.support.forge import GitHub


@pytest.fixture
def forge():
    with GitHub() as forge:
        yield forge


@pytest.fixture
def use(tmp_path, forge):
    """The action in a job that has used it before, and so has Nexus installed."""
    home = tmp_path / "temp/nexus"
    (home / "bin").mkdir(parents=True)
    (home / "bin/nexus").symlink_to(NEXUS)
    (home / "venv").symlink_to(Path(sys.prefix))
    env = Workspace(tmp_path).env | forge.env | {"GITHUB_STEP_SUMMARY": str(tmp_path / "summary")}
    given = {"github-token": env.pop("GITHUB_TOKEN"), "comment": "true"}

    def use(job_status="success", more_env=(), **inputs):
        return use_action(tmp_path, env | dict(more_env), given | inputs, job_status=job_status)

    return use


@pytest.fixture
def reported(use, site, tmp_path):
    """The run that the action reports after another step has run the agent."""
    token = site.token("agent-actions")

    def reported(job_status):
        inputs = {"url": site.url, "token": token, "report": "true", "comment": "false"}
        code, printed, outputs = use(job_status, {"HOME": str(tmp_path)}, **inputs)
        assert code == 0, printed
        run = site.get(f"/api/v1/runs/{outputs['run-id']}", token).json()
        assert (run["imported"], bool(run["repo"]), bool(run["pr_number"])) == (False, True, True)
        return run

    return reported


def test_claude_code_actions_execution_file_is_reported(reported, tmp_path):
    events = [json.loads(line) for line in recordings.load("claude-limited")["stdout"]]
    (tmp_path / "temp/claude-execution-output.json").write_text(json.dumps(events, indent=2))
    run = reported("success")
    assert (run["failure_class"], run["agent"], run["output_tokens"]) == (
        "agent_limit",
        "claude",
        100,
    )
    assert run["duration_s"] == pytest.approx(events[-1]["duration_ms"] / 1000, abs=0.002)


def test_codex_actions_session_is_reported_unless_it_is_an_earlier_jobs(reported, tmp_path):
    recordings.restore_files(recordings.load("codex-text"), tmp_path)
    run = reported("failure")
    assert (run["outcome"], run["agent"], run["turns"]) == ("succeeded", "codex", 3)
    os.utime(next(tmp_path.glob(".codex/sessions/**/*.jsonl")), (10**9, 10**9))
    assert reported("success")["outcome"] == "skipped"


def test_a_job_that_failed_before_its_agent_began_is_reported(reported):
    run = reported("failure")
    assert (run["failure_class"], run["cause"]) == (
        "setup",
        "The job failed before its agent began",
    )


def test_a_python_is_fetched_only_if_the_runners_are_too_old(use, tmp_path):
    (old := tmp_path / "old").mkdir()
    for name in ("python3", "python3.11", "python3.12", "python3.13", "python3.14"):
        (old / name).symlink_to(shutil.which("false"))
    env = {"PATH": f"{old}{os.pathsep}{os.environ['PATH']}"}
    assert "'update-environment': False" in use(more_env=env)[1]
    assert "setup-python" not in use(more_env=env, python=sys.executable)[1]


def test_no_script_holds_an_expression():
    assert [step["name"] for step in ACTION["runs"]["steps"] if "${{" in step.get("run", "")] == []


@pytest.mark.skipif(not shutil.which("actionlint"), reason="Needs `actionlint` on PATH")
def test_actionlint_accepts_the_steps(tmp_path, shell):
    """actionlint reads only workflows, so the action's steps are given to it as one."""
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"]}
    steps = {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"steps": job}}
    (workflows := tmp_path / ".github/workflows").mkdir(parents=True)
    (workflows / "steps.yml").write_text(json.dumps(steps))
    done = subprocess.run(["actionlint"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


def test_a_failed_command_is_reported_and_commented_on_with_its_inputs_as_text(
    use, site, forge, tmp_path
):
    token, odd = site.token("github-action"), "$(touch made); `touch made` \"'"
    script = """'echo "[$1] [$GITHUB_TOKEN]"; exit 3'"""
    code, printed, outputs = use(
        url=site.url,
        token=token,
        command=f"sh -c {script} \\\n  sh '$(touch made)'",
        task=odd,
        labels=f"a=1,2\nb={odd}\n",
        options="--stage 'the fix'",
    )
    run = site.get(f"/api/v1/runs/{outputs['run-id']}", token).json()
    assert (code, printed.splitlines()[0]) == (3, "[$(touch made)] []")
    assert (run["task"], run["labels"], run["pr_number"]) == (odd, {"a": "1,2", "b": odd}, 7)
    assert run["attempts"][0]["stage"] == "the fix"
    assert "(status: `failed`)" in forge.bodies[0]
    assert not (tmp_path / "made").exists()


def test_a_token_that_is_an_input_is_in_no_environment_that_the_command_can_read(use, site, forge):
    token = site.token("github-action")
    command = """sh -c 'env; tr "\\0" "\\n" < /proc/$PPID/environ'"""
    code, printed, outputs = use(url=site.url, token=token, command=command, comment="false")
    assert (code, "GITHUB_ACTIONS=true" in printed) == (0, True)
    assert token not in printed
    assert forge.env["GITHUB_TOKEN"] not in printed
    assert site.get(f"/api/v1/runs/{outputs['run-id']}", token).json()["outcome"] == "succeeded"


def test_a_stages_options_are_inputs(use, tmp_path):
    command = f"sh -c 'echo x >> starts; echo {THROTTLED} >&2; exit 1'"
    options = {"class-limit": "timeout=0\nrate_limit=1", "base-delay": "0", "expect-json": "true"}
    use(command=command, **options)
    assert (tmp_path / "starts").read_text() == "x\nx\n"


def test_on_a_fork_without_secrets_the_card_goes_to_the_job_summary(use, site, forge, tmp_path):
    code, _, _ = use(url=site.url, command="true")
    assert (code, forge.requests) == (0, [])
    assert "(status: `succeeded`)" in (tmp_path / "summary").read_text()


@pytest.mark.parametrize(
    ("inputs", "reason"),
    [
        ({"command": "echo 'a"}, "no closing quotation"),
        ({"command": "echo a | cat"}, "use sh -c"),
        ({"command": "true", "run-id": "a\nother=b"}, "one line"),
    ],
)
def test_an_input_that_cannot_mean_what_it_seems_to_is_refused(use, inputs, reason):
    code, printed, outputs = use(**inputs)
    assert (code, outputs) == (1, {})
    assert reason in printed
