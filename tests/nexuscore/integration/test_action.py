import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.action import ACTION, ROOT, use_action
from tests.support.commands import NEXUS, Workspace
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
    return lambda **inputs: use_action(tmp_path, env, given | inputs)


def test_no_script_holds_an_expression():
    assert [step["name"] for step in ACTION["runs"]["steps"] if "${{" in step["run"]] == []


@pytest.mark.skipif(not shutil.which("actionlint"), reason="Needs `actionlint` on PATH")
def test_actionlint_accepts_the_steps_and_the_documented_workflow(tmp_path, shell):
    """actionlint reads only workflows, so the action's steps are given to it as one."""
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"]}
    steps = {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"steps": job}}
    recipe = re.search("```yaml\n(.*?)```", (ROOT / "docs/ci.md").read_text(), re.DOTALL)[1]
    (workflows := tmp_path / ".github/workflows").mkdir(parents=True)
    (workflows / "steps.yml").write_text(json.dumps(steps))
    (workflows / "recipe.yml").write_text(recipe.replace("OWNER/nexus@COMMIT", "./"))
    shutil.copy(ROOT / "action.yml", tmp_path)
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
