"""A command starts again only if that is harmless or asked for, and keeps its first cause."""

import json

import pytest

from tests.support.agent_output import claude_result
from tests.support.commands import THROTTLED, THROTTLED_ONCE, Workspace, sh
from tests.support.healing import git, repository

FAILS = f"echo x >> ../attempts; echo '{THROTTLED}' >&2; exit 1"
COMMIT = "git commit -q --allow-empty -m work"


@pytest.fixture
def work(tmp_path):
    """A clone, whose origin has since gained a commit, a branch and a tag."""
    origin = repository(tmp_path / "origin")
    git(tmp_path, "clone", "-q", "origin", "clone")
    git(tmp_path / "clone", "branch", "old")
    git(origin, "commit", "-q", "--allow-empty", "-m", "Later")
    git(origin, "tag", "v2")
    git(origin, "branch", "feature")
    work = Workspace(tmp_path / "clone")
    work.env["NEXUS_STATE_DIR"] = str(tmp_path / "state")
    for role in ("AUTHOR", "COMMITTER"):
        work.env |= {f"GIT_{role}_NAME": "Test", f"GIT_{role}_EMAIL": "test@example.com"}
    return work


def attempts(work):
    return len((work.folder.parent / "attempts").read_text().split())


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        (f"{COMMIT}; git push -q origin HEAD:refs/heads/fix", "pushed"),
        ("git push -q origin HEAD:refs/heads/fix; git fetch -q", "pushed"),
        ("git push ../origin HEAD:refs/heads/fix", "pushed"),
        (COMMIT, "made a commit"),
        (f"git checkout -q --detach; {COMMIT}", "made a commit"),
        (f"git pull -q --ff-only; {COMMIT}", "made a commit"),
        ("git branch fix", "made a branch"),
        ("git fetch -q; git tag mine", "made a tag"),
    ],
)
def test_what_cannot_be_undone_is_not_repeated(work, script, reason):
    done = work.run("--", *sh(f"{script}; {FAILS}"))
    assert (done.returncode, attempts(work)) == (1, 1)
    assert f"not tried again, as it has {reason}, " in done.stderr
    assert "--retry-mode rerun" in done.stderr


@pytest.mark.parametrize(
    "script",
    [
        "git fetch -q",
        "git pull -q --ff-only",
        "git fetch -q origin feature:feature",
        "git checkout -q old",
    ],
)
def test_a_fetch_or_a_checkout_stops_no_retry(work, script):
    work.run("--max-retries=1", "--", *sh(f"{script}; {FAILS}"))
    assert attempts(work) == 2


def test_a_script_is_not_started_again_unasked(work):
    done = work.nexus("run", "--base-delay=0", *sh(FAILS))
    assert (done.returncode, attempts(work)) == (1, 1)
    assert "The error is temporary: if that is harmless, give --max-retries" in done.stderr


@pytest.mark.parametrize(
    ("option", "expected"),
    [
        ("--max-retries=1", 2),
        ("--class-limit=rate_limit=3", 4),
        ("--class-limit=timeout=0", 1),
        ("--retry-timeouts", 1),
        ("--retry-mode=rerun", 3),
        ("--kind=llm", 3),
    ],
)
def test_a_script_is_started_again_for_the_failures_that_were_named(work, option, expected):
    work.nexus("run", "--base-delay=0", option, *sh(FAILS))
    assert attempts(work) == expected


def test_a_pipeline_starts_nothing_again_unasked(work):
    stage = f"[[stage]]\nname = 'a'\nbase_delay = 0\ncommand = {json.dumps(sh(FAILS))}"
    (work.folder.parent / "p.toml").write_text(stage)
    work.nexus("pipeline", "../p.toml")
    assert attempts(work) == 1


@pytest.mark.parametrize(
    ("turns", "inside_a_script", "expected"), [(1, False, 3), (1, True, 1), (4, False, 1)]
)
def test_an_agent_starts_again_only_if_it_is_known_to_have_called_no_tool(
    work, turns, inside_a_script, expected
):
    failure = {"is_error": True, "result": "API Error: 429 Too Many Requests", "num_turns": turns}
    said = {"type": "result", "subtype": "success", "session_id": "s"} | failure
    agent = work.folder.parent / "claude"
    agent.write_text(f"#!/bin/sh\necho x >> ../attempts; echo '{json.dumps(said)}'")
    agent.chmod(0o755)
    argv = [str(agent), "-p", "hi", "--no-session-persistence"]
    work.nexus("run", "--base-delay=0", *(sh(" ".join(argv)) if inside_a_script else argv))
    assert attempts(work) == expected


def test_rerun_starts_again_whatever_was_done(work):
    work.run("--retry-mode=rerun", "--", *sh(f"{COMMIT}; {FAILS}"))
    assert attempts(work) == 3


@pytest.mark.parametrize(("mode", "expected"), [("auto", 1), ("rerun", 3)])
def test_a_pipeline_follows_the_same_rules(work, mode, expected):
    command = json.dumps(sh(f"{COMMIT}; {FAILS}"))
    stage = "[[stage]]\nname = 'a'\nbase_delay = 0\nmax_retries = 2\n"
    stage += f"retry_mode = '{mode}'\ncommand = {command}"
    (work.folder.parent / "p.toml").write_text(stage)
    done = work.nexus("pipeline", "../p.toml")
    assert (attempts(work), "made a commit" in done.stderr) == (expected, mode == "auto")


def test_a_retry_on_changed_files_says_so(work):
    with (work.folder / "job.log").open("w") as log:
        done = work.run(
            "--", *sh(f"echo hi; echo x >> calc.py; {THROTTLED_ONCE}; true"), stdout=log
        )
    assert done.returncode == 0
    assert "retrying in 0.0 s, on 1 changed file: " in done.stderr


def test_a_retry_that_trips_over_leftovers_keeps_the_first_cause(work, site):
    token = site.token("leftovers")
    work.env |= {"NEXUS_URL": site.url, "NEXUS_TOKEN": token}
    done = work.run("--run-id=r", "--", *sh(f"mkdir build || exit 4; {FAILS}"))
    assert done.returncode == 4
    assert f"nexus: failed (rate_limit): {THROTTLED}" in done.stderr
    assert "the retry then failed on what was left behind: mkdir" in done.stderr
    run = site.get("/api/v1/runs/r", token).json()
    assert (run["failure_class"], run["cause"]) == ("rate_limit", THROTTLED)
    assert [attempt["caused_by"] for attempt in run["attempts"]] == [None, 1]


@pytest.mark.parametrize("inside_a_script", [False, True])
@pytest.mark.parametrize("recovers", [False, True])
def test_stdout_gets_only_the_last_document_of_an_agent(work, inside_a_script, recovers):
    throttled = json.dumps(claude_result(is_error=True, result="API Error: 429 Too Many Requests"))
    last = json.dumps(claude_result(num_turns=9)) if recovers else throttled
    agent = work.folder.parent / "claude"
    agent.write_text(f"#!/bin/sh\n[ $NEXUS_ATTEMPT = 1 ] && echo '{throttled}' || echo '{last}'")
    agent.chmod(0o755)
    argv = [str(agent), "-p", "hi", "--output-format", "json"]
    done = work.run("--", *(sh(" ".join(argv)) if inside_a_script else argv))
    assert "attempt 1 failed" in done.stderr
    assert done.stdout.decode() == f"{last}\n"
