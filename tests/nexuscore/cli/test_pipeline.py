import json
import signal
import stat

import pytest

from tests.support.commands import THROTTLED, Workspace, sh
from tests.support.healing import git, repository
from tests.support.secrets import openai_key
from tests.support.site import wait_for


@pytest.fixture
def space(tmp_path):
    space = Workspace(repository(tmp_path / "repo"))
    space.env |= {"NEXUS_STATE_DIR": str(tmp_path / "state"), "MARKS": str(tmp_path)}
    return space


@pytest.fixture(scope="module")
def token(site):
    return site.token("pipelines")


@pytest.fixture
def stored(space, site, token):
    space.env |= {"NEXUS_URL": site.url, "NEXUS_TOKEN": token}

    def stored(run_id):
        space.nexus("flush")
        return site.get(f"/api/v1/runs/{run_id}", token).json()

    return stored


def stage(name, script, **keys):
    keys = {"name": name, "command": sh(script), "base_delay": 0, "max_retries": 2} | keys
    return "[[stage]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())


def pipeline(space, *stages, flags=()):
    (space.folder / "p.toml").write_text("".join(stages))
    return space.nexus("pipeline", "p.toml", *flags)


def test_reporter_that_answers_in_prose_keeps_six_streams_and_fails_over(space, stored):
    done = pipeline(
        space,
        stage("executor", "echo 42"),
        stage("lint", "exit 3", optional=True),
        stage(
            "reporter",
            'echo "All went well, $NEXUS_ATTEMPT"; echo "thinking $NEXUS_ATTEMPT" >&2',
            expect_json=True,
            input="executor",
            fallback=[sh('echo "[$(cat), $(cat "$NEXUS_OUTPUTS/executor")]"')],
        ),
        flags=["--run-id=prose"],
    )
    assert (done.returncode, done.stdout) == (0, b"42\n[42, 42]\n")
    for n in (1, 2, 3):
        assert space.log(f"reporter-attempt-{n}.stdout") == f"All went well, {n}\n"
        assert space.log(f"reporter-attempt-{n}.stderr") == f"thinking {n}\n"
    run = stored("prose")
    assert (run["outcome"], run["retry_count"]) == ("succeeded", 2)
    actions = [attempt.get("action") for attempt in run["attempts"]]
    assert actions == [None, "skip", "retry", "retry", "failover", None]
    assert [len(attempt["log_refs"]) for attempt in run["attempts"][2:5]] == [2, 2, 2]


def test_every_mistake_is_named_before_anything_runs(space):
    done = pipeline(space, stage("a", "touch ran"), stage("b", ":", timout=1), stage("a", ":"))
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 2)
    assert not (space.folder / "ran").exists()


def test_violation_is_neither_retried_failed_over_nor_skipped(space):
    script = "echo 'SandboxSecurityError: forbidden module os' >&2; exit 7"
    first = stage("a", script, optional=True, fallback=[sh("touch ran")])
    assert pipeline(space, first, stage("b", "touch ran")).returncode == 7
    assert not (space.folder / "ran").exists()


@pytest.mark.parametrize("where", [[], ["--worktree"]], ids=["in place", "in a worktree"])
def test_resume_goes_on_from_the_failed_stage_and_replaces_its_evidence(space, stored, where):
    run_id, marks, key = f"resumed{len(where)}", space.folder.parent, openai_key()
    space.env["LEAK"] = key
    first = stage("make", 'echo x >> "$MARKS/made"; touch built; echo "$LEAK"; seq 50000')
    flags = [f"--run-id={run_id}", *where]

    throttled = stage("use", f"echo '{THROTTLED}' >&2; exit 1")
    assert pipeline(space, first, throttled, flags=flags).returncode == 1
    assert len(space.index["log_refs"]) == 6
    (kept,) = marks.glob("state/pipelines/**/outputs/make")
    assert stat.S_IMODE(kept.stat().st_mode) == 0o600
    assert stat.S_IMODE(kept.parent.stat().st_mode) == 0o700
    assert kept.read_text().startswith(f"{key}\n")

    again = pipeline(space, first, stage("use", "echo again >&2; exit 4"), flags=["--resume"])
    assert again.returncode == 4
    names = [f"use-attempt-1.{stream}.log" for stream in ("stderr", "stdout")]
    assert sorted(file.name for file in space.evidence.glob("*.log")) == names

    mended = stage("use", "test -f built && touch built used && wc -l", input="make")
    done = pipeline(space, first, mended, flags=["--resume", *flags])
    assert (done.returncode, done.stdout.strip()) == (0, b"50001")
    assert (marks / "made").read_text() == "x\n"
    assert not kept.exists()
    assert space.log("use-attempt-1.stderr") == "again\n"
    run = stored(run_id)
    assert (run["outcome"], run["retry_count"], run["files_changed"]) == ("succeeded", 2, 2)
    assert [attempt["call"] for attempt in run["attempts"][1:]] == [1, 1, 1, 2, 3]
    assert (space.folder / "built").exists() == (not where)
    if where:
        branch = done.stderr.partition("on the branch ")[2].split()[0]
        assert git(space.folder, "diff", "--name-only", "HEAD", branch) == "built\nused"
        assert len(git(space.folder, "worktree", "list").splitlines()) == 1


def test_nothing_to_resume_is_said(space):
    done = pipeline(space, stage("a", "touch ran"), flags=["--resume"])
    assert (done.returncode, "nothing to resume" in done.stderr) == (2, True)


def test_run_under_way_is_not_resumed_and_a_signal_is_not_skipped(space):
    stages = stage("a", "touch began; sleep 60", optional=True) + stage("b", "touch ran")
    (space.folder / "p.toml").write_text(stages)
    with space.start("pipeline", "p.toml") as first:
        wait_for((space.folder / "began").exists)
        second = space.nexus("pipeline", "p.toml", "--resume")
        first.send_signal(signal.SIGTERM)
        first.communicate()
    assert "still going on" in second.stderr
    assert (first.returncode, (space.folder / "ran").exists()) == (143, False)
