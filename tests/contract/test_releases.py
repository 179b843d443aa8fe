"""Old runners deliver to new servers, and new runners to old ones."""

import json
from contextlib import closing

import pytest

from benchmarks.release import environment_of
from tests.real_agents.recordings import FOLDER
from tests.support.commands import THROTTLED_ONCE, Workspace, sh
from tests.support.site import Site

pytestmark = pytest.mark.releases


@pytest.fixture
def pair(tmp_path, request):
    runner_version, server_version = request.param
    env = environment_of(server_version) | {"DATABASE_URL": ""}
    with closing(Site(tmp_path / "site", env=env)) as site:
        token, runner = site.start().token(), Workspace(tmp_path)
        runner.env |= environment_of(runner_version) | {"NEXUS_URL": site.url, "NEXUS_TOKEN": token}

        def stored(run_id):
            return site.get(f"/api/v1/runs/{run_id}", token).raise_for_status().json()

        yield runner, stored


@pytest.mark.parametrize("pair", [("0.1", "today"), ("today", "0.1")], indirect=True, ids=str)
def test_a_retried_run_arrives_with_its_cause(pair):
    runner, stored = pair
    assert runner.run("--run-id=r", "--", *sh(f"{THROTTLED_ONCE}; true")).returncode == 0
    run = stored("r")
    assert (run["outcome"], run["retry_count"]) == ("succeeded", 1)
    assert run["attempts"][0]["error"]["class"] == "rate_limit"


@pytest.mark.parametrize("pair", [("today", "0.1")], indirect=True, ids=str)
def test_an_old_server_takes_steps_checks_and_new_classes(pair):
    runner, stored = pair
    lines = json.loads((FOLDER / "claude-stream.json").read_text())["stdout"]
    (runner.folder / "output").write_text("\n".join(lines) + "\n")
    options = ["--run-id=r", "--agent=claude", "--verify=echo FAILED test_tax; exit 1"]
    assert runner.run(*options, "--", "cat", "output").returncode == 1
    run = stored("r")
    assert [each["status"] for each in run["attempts"]] == ["succeeded", "failed"]
    assert (run["outcome"], bool(run["input_tokens"])) == ("failed", True)
