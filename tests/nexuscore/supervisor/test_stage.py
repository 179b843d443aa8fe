import os
import stat

import pytest

from nexuscore.core.retry.policy import default_timeout_s
from nexuscore.diagnosis import Diagnosis
from nexuscore.process import run
from nexuscore.process.stdin import repeating
from tests.support import secrets
from tests.support.commands import THROTTLED, THROTTLED_ONCE, Workspace, is_running, python, sh
from tests.support.site import wait_for


@pytest.fixture
def work(tmp_path, monkeypatch):
    monkeypatch.setattr(run, "LINGER_S", 0.2)
    return Workspace(tmp_path)


def actions(work):
    return [(a["call"], a["number"], a["action"]) for a in work.index["attempts"]]


def test_a_throttle_is_retried_and_only_the_failure_leaves_evidence(work):
    result = work.stage(sh(f"echo $NEXUS_RUN_ID $NEXUS_ATTEMPT; {THROTTLED_ONCE}; true"))
    assert (result.status, result.exit_code, result.last.stdout.text) == ("succeeded", 0, "r1 2\n")
    assert actions(work) == [(1, 1, "retry")]
    assert work.log("agent-attempt-1.stdout") == "r1 1\n"
    assert work.log("agent-attempt-1.stderr") == f"{THROTTLED}\n"


@pytest.mark.parametrize(
    ("argv", "code"),
    [(sh("exit 3"), 3), (sh("kill -KILL $$"), 137), (["no-such-program"], 127), (["/"], 126)],
)
def test_exit_codes_follow_the_shell(work, argv, code):
    result = work.stage(argv)
    assert (result.status, result.exit_code) == ("failed", code)
    assert actions(work) == [(1, 1, "abort")]


def test_a_script_without_an_interpreter_line_runs_as_in_the_shell(work):
    (work.folder / "script").write_text('echo "$1"')
    (work.folder / "script").chmod(0o700)
    assert work.stage(["./script", "a b"]).last.stdout.text == "a b\n"


def test_a_script_whose_interpreter_is_missing_is_not_said_to_be_missing_itself(work):
    (work.folder / "script").write_bytes(b"#!/bin/sh\r\ntrue\r\n")
    (work.folder / "script").chmod(0o700)
    result = work.stage(["./script"])
    assert result.exit_code == 127
    assert result.diagnosis.cause.startswith("./script: its interpreter was not found")


def test_prose_is_retried_then_failed_over_and_all_six_streams_are_kept(work):
    result = work.stage(sh("echo Sure, here it is"), sh("echo {}"), expect_json=True)
    assert result.status == "succeeded"
    assert actions(work) == [(1, 1, "retry"), (1, 2, "retry"), (1, 3, "failover")]
    assert len(work.index["log_refs"]) == 6
    assert work.index["attempts"][0]["error"]["class"] == "invalid_output"
    assert "Sure, here it is" in work.index["attempts"][0]["error"]["message"]


@pytest.mark.parametrize(
    ("output", "status"),
    [
        (b'\xef\xbb\xbf{"a": 1}\r\n', "succeeded"),
        (b"9" * 5000, "succeeded"),
        (b"", "failed"),
        (b"NaN", "failed"),
        (b"{} {}", "failed"),
        (b'"\xff"', "failed"),
        (b"[" * 100_000, "failed"),
    ],
    ids=["bom", "long number", "empty", "nan", "two", "not UTF-8", "deep"],
)
def test_what_counts_as_json(work, output, status):
    (work.folder / "out").write_bytes(output)
    result = work.stage(["cat", "out"], expect_json=True, max_retries=0)
    assert (result.status, result.exit_code) == (status, int(status == "failed"))


def test_an_optional_stage_is_skipped(work):
    assert work.stage(["false"], optional=True).decision.action == "skip"


def test_a_review_can_fail_an_attempt_that_exited_with_0(work):
    def review(result, found):
        return Diagnosis("sandbox_security", result.stdout.text.strip(), "policy")

    result = work.stage(sh("echo forbidden"), ["true"], review=review, optional=True)
    assert (result.exit_code, result.decision.action, result.diagnosis.line) == (1, "abort", 1)


def test_a_stage_that_fails_again_replaces_only_its_own_evidence(work):
    work.stage(["false"], name="executor")
    work.stage(sh(f"echo {THROTTLED} >&2; false"), name="reporter")
    work.stage(["false"], ["false"], name="reporter")
    stems = ["executor-attempt-1", "reporter-attempt-1", "reporter-call-2-attempt-1"]
    expected = {f"{stem}.{stream}.log" for stem in stems for stream in ("stdout", "stderr")}
    assert {ref["path"] for ref in work.index["log_refs"]} == expected
    assert {path.name for path in work.evidence.iterdir()} == expected | {"evidence.json"}


def test_the_accepted_stdout_is_saved_whole_private_and_unchanged(work):
    key, saved = secrets.anthropic_key(), work.folder / "saved"
    work.stage(sh(f"seq 300000; echo {key}; {THROTTLED_ONCE}; true"), save_stdout_to=saved)
    *numbers, last = saved.read_text().splitlines()
    assert numbers == [str(number) for number in range(1, 300_001)]
    assert last == key
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600


def test_a_cause_in_the_middle_is_stored_at_the_line_that_is_named(work):
    flood = "seq 100001 400000"
    result = work.stage(
        sh(f"({flood}; echo {THROTTLED}; {flood}) >&2; false"),
        max_retries=0,
    )
    lines = work.log("agent-attempt-1.stderr").split("\n")
    assert (lines[0], lines[result.diagnosis.line - 1], lines[-2]) == (
        "100001",
        THROTTLED,
        "400000",
    )
    size = 2 * 300_000 * len("400000\n") + len(THROTTLED) + 1
    assert work.index["log_refs"][1]["original_bytes"] == size


def test_secrets_of_the_environment_are_in_no_evidence(work):
    work.env["DB_PASSWORD"] = password = secrets.password()
    work.stage(["sh", "-c", 'echo "signing in with $DB_PASSWORD" >&2; false', password])
    assert not any(secrets.leaks(password, path.read_text()) for path in work.evidence.iterdir())


def test_an_unwritable_evidence_folder_fails_nothing(work):
    (work.folder / "file").touch()
    result = work.stage(sh(f"{THROTTLED_ONCE}; true"), evidence=work.folder / "file" / "below")
    assert (result.status, work.kept.has_attempts) == ("succeeded", False)
    assert work.kept.problem.startswith("could not keep evidence in ")


def test_a_timeout_ends_the_whole_group_politely_and_then_firmly(work):
    stubborn = "(trap '' TERM; exec sleep 60) & echo $!"
    result = work.stage(sh(f"trap 'echo bye >&2' TERM; {stubborn}; sleep 60; wait"), timeout_s=0.5)
    assert (result.exit_code, result.diagnosis.error_class) == (124, "timeout")
    assert "bye" in result.last.stderr.text
    assert actions(work) == [(1, 1, "abort")]
    wait_for(lambda: not is_running(int(result.last.stdout.text)))


def test_a_timeout_is_retried_on_request(work):
    script = sh('[ "$NEXUS_ATTEMPT" = 1 ] && exec sleep 60; true')
    assert work.stage(script, timeout_s=0.3, retry_timeouts=True).status == "succeeded"


def test_a_timeout_of_tests_is_a_sandbox_error(work):
    result = work.stage(["sleep", "60"], timeout_s=0.05, kind="sandbox")
    assert result.diagnosis.error_class == "sandbox"


def test_a_process_left_in_the_background_neither_hangs_the_run_nor_dies(work):
    waiting = "for i in $(seq 600); do [ -e go ] && break; sleep 0.05; done"
    result = work.stage(sh(f"({waiting}; echo late && touch alive) & echo started"))
    assert (result.status, result.last.stdout.text) == ("succeeded", "started\n")
    (work.folder / "go").touch()
    wait_for((work.folder / "alive").exists)


def test_bytes_and_files_are_read_from_their_start_by_each_attempt(work):
    (work.folder / "in").write_bytes(b"x" * 300_000)
    with (work.folder / "in").open("rb") as file:
        for source in (file.fileno(), b"x" * 300_000):
            with repeating(source) as stdin:
                result = work.stage(sh(f"wc -c; {THROTTLED_ONCE}; true"), stdin=stdin)
            assert int(result.last.stdout.text) == 300_000


def test_a_retry_gets_what_the_first_attempt_read_of_a_pipe_and_the_rest(work):
    code = f"""
        import os, sys
        if os.environ["NEXUS_ATTEMPT"] == "1":
            os.read(0, 2)
            sys.exit({THROTTLED!r})
        print(sys.stdin.read())
    """
    source, writer = os.pipe()
    os.write(writer, b"the prompt")
    os.close(writer)
    with repeating(source) as stdin:
        assert work.stage(python(code), stdin=stdin).last.stdout.text == "the prompt\n"
    os.close(source)


@pytest.mark.parametrize("waiting", [b"", b"next line\n"])
def test_an_open_pipe_blocks_nothing_and_unread_input_stays_in_it(work, waiting):
    source, writer = os.pipe()
    os.write(writer, waiting)
    with repeating(source) as stdin:
        assert work.stage(["sleep", "0.1"], stdin=stdin).status == "succeeded"
    os.close(writer)
    assert os.read(source, 100) == (waiting if os.uname().sysname == "Linux" else b"")
    os.close(source)


def test_default_timeouts_come_from_the_environment(monkeypatch):
    monkeypatch.delenv("NEXUS_SANDBOX_TIMEOUT_SEC", raising=False)
    monkeypatch.setenv("NEXUS_LLM_TIMEOUT_SEC", "")
    assert [default_timeout_s(kind) for kind in ("agent", "sandbox", "patch")] == [None, 300, None]
    monkeypatch.setenv("NEXUS_LLM_TIMEOUT_SEC", "2.5")
    assert default_timeout_s("llm") == 2.5
    monkeypatch.setenv("NEXUS_LLM_TIMEOUT_SEC", "5m")
    with pytest.raises(ValueError, match="NEXUS_LLM_TIMEOUT_SEC must be a number"):
        default_timeout_s("agent")
