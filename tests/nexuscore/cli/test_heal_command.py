import json
import signal

import pytest

from tests.support.commands import Workspace
from tests.support.healing import GOOD_PATCH, UNITTEST, edit, git, needs_bubblewrap, repository
from tests.support.provider import Provider, answer, hang, throttle
from tests.support.site import wait_for

pytestmark = needs_bubblewrap

HEAL = ("heal", "--test", UNITTEST, "--base-delay=0")


@pytest.fixture(scope="module")
def token(site):
    return site.token("healing")


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider


@pytest.fixture
def space(tmp_path, provider, site, token):
    space = Workspace(repository(tmp_path / "repo"))
    space.env = {k: v for k, v in space.env.items() if not k.startswith(("OPENAI", "ANTHROPIC"))}
    space.env |= {"NEXUS_URL": site.url, "NEXUS_TOKEN": token}
    space.env |= {"NEXUS_STATE_DIR": str(tmp_path / "state")}
    space.env |= {"OPENAI_BASE_URL": provider.openai_url, "OPENAI_API_KEY": "test"}
    space.env |= {"ANTHROPIC_BASE_URL": provider.url, "ANTHROPIC_API_KEY": "test"}
    return space


@pytest.fixture
def stored(space, site, token):
    def stored(run_id):
        space.nexus("flush")
        return site.get(f"/api/v1/runs/{run_id}", token).json()

    return stored


def test_two_throttles_and_a_good_patch_make_a_fixed_run(space, provider, stored, tmp_path):
    provider.script(throttle(), throttle(), answer(json.dumps({"patch": GOOD_PATCH})))
    space.env |= {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(tmp_path / "card")}
    done = space.nexus(*HEAL, "--model=gpt-4.1", "--run-id=good", "--detail=a=b", "--comment")
    assert (done.returncode, len(provider.requests)) == (0, 3)
    assert git(space.folder, "status", "--porcelain") == ""
    git(space.folder, "apply", "--check", done.stdout.decode().strip())

    run = stored("good")
    assert (run["status"], run["files_changed"], run["model"]) == ("fixed", 1, "gpt-4.1")
    assert run["attempts"][0]["status"] == "expected_failure"
    details = run["details"]
    assert (details["retry_count"], details["last_error_class"]) == (2, "rate_limit")
    assert (len(details["error_summary"]), details["a"]) == (2, "b")
    assert details["cost_usd"] == pytest.approx(run["cost_usd"])
    card = (tmp_path / "card").read_text()
    assert all(row in card for row in ("Retry | 2", "Files Changed | 1", "Error | rate_limit"))


def test_run_id_that_is_used_again_costs_both_healings(space, provider, stored):
    provider.script(answer(json.dumps(edit(old="absent"))))
    for _ in range(2):
        space.nexus(*HEAL, "--model=gpt-4.1", "--run-id=again", "--max-rounds=1")
    run = stored("again")
    # Twice 10 input and 5 output tokens, at $2 and $8 a million.
    assert (run["input_tokens"], run["cost_usd"]) == (20, pytest.approx(0.00012))


def test_wrong_patch_is_not_fixed(space, provider, stored):
    provider.script(answer(json.dumps(edit(new="a * b"))))
    done = space.nexus(*HEAL, "--model=claude-sonnet-4-5", "--run-id=wrong", "--apply")
    assert (done.returncode, done.stdout) == (1, b"")
    assert [request.is_anthropic for request in provider.requests] == [True] * 3
    assert git(space.folder, "status", "--porcelain") == ""
    run = stored("wrong")
    assert (run["status"], run["failure_class"], run["retry_count"]) == ("not_fixed", "sandbox", 0)


def test_signal_during_a_model_call_still_reports_the_tally(space, provider, stored):
    provider.script(throttle(), hang(60))
    with space.start(*HEAL, "--model=gpt-4.1", "--run-id=stopped") as process:
        wait_for(lambda: len(provider.requests) == 2)
        process.send_signal(signal.SIGTERM)
        process.communicate(timeout=30)
    run = stored("stopped")
    assert (process.returncode, run["outcome"], run["retry_count"]) == (143, "failed", 1)
    assert "SIGTERM" in run["details"]["error_summary"][-1]
