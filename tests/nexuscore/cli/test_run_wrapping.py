import json
import random
import subprocess
from pathlib import Path

import pytest

from tests.support import secrets
from tests.support.commands import NEXUS, THROTTLED, THROTTLED_ONCE, Workspace, python, sh


@pytest.fixture
def work(tmp_path):
    return Workspace(tmp_path)


def test_input_and_output_pass_byte_for_byte_and_nexus_adds_nothing(work):
    data = random.Random(0).randbytes(300_000) + b"\x1b[31m\r\n\x00"
    done = work.run("--", *sh("cat; printf warning >&2"), input=data)
    assert (done.returncode, done.stdout, done.stderr) == (0, data, "warning")
    assert not (work.folder / ".nexus").exists()


def test_output_arrives_while_the_command_runs(work):
    with work.start("run", *sh("printf ready; read reply"), stdin=subprocess.PIPE) as process:
        assert process.stdout.read(5) == b"ready"
        process.communicate(b"go\n")
    assert process.returncode == 0


def test_options_after_the_commands_name_are_the_commands(work):
    done = work.run("printf", "%s ", "--task", "x", "--", "--help")
    assert done.stdout == b"--task x -- --help "


def test_only_the_accepted_attempt_reaches_stdout_with_its_input_replayed(work):
    script = sh('[ "$NEXUS_ATTEMPT" = 1 ] && echo "Here you are:"; cat')
    done = work.run("--expect-json", "--", *script, input=b'{"ok": true}')
    assert (done.returncode, json.loads(done.stdout)) == (0, {"ok": True})
    assert "attempt 1 failed (invalid_output), retrying in 0.0 s" in done.stderr
    assert work.log("agent-attempt-1.stdout") == 'Here you are:\n{"ok": true}'


def test_a_failure_is_explained_on_lines_of_its_own(work):
    command = sh(f"printf '{THROTTLED}' >&2; exit 3")
    done = work.run("--run-id=r1", "--task=fix", "--max-retries=0", *command)
    assert done.returncode == 3
    assert done.stderr.splitlines() == [
        THROTTLED,
        f"nexus: failed (rate_limit): {THROTTLED}",
        "nexus: not tried again, as no retries are left",
        "nexus: evidence in .nexus/evidence/fix/r1",
    ]


def test_redact_output_masks_split_keys_and_the_token_and_keeps_other_bytes(work):
    key = secrets.anthropic_key()
    work.env["NEXUS_TOKEN"] = token = secrets.password()
    code = f"""
        import os, time
        os.write(1, b"\\xff a " + {key[:30]!r}.encode())
        time.sleep(0.1)
        os.write(1, {key[30:]!r}.encode())
        os.write(2, b"using " + os.environb[b"NEXUS_TOKEN"])
    """
    done = work.run("--redact-output", "--", *python(code))
    assert done.stdout.startswith(b"\xff a [")
    assert done.stderr.startswith("using [")
    assert not secrets.leaks(key, done.stdout.decode("latin-1"))
    assert not secrets.leaks(token, done.stderr)


def test_a_reader_that_leaves_ends_the_command_quietly(work):
    with work.start("run", "yes") as process:
        assert process.stdout.read(2) == b"y\n"
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 141


def test_a_reader_that_is_stuck_does_not_stop_the_timeout(work):
    with work.start("run", "--timeout=0.2", "yes") as process:
        assert process.wait(60) == 124


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("options", [[], ["--expect-json"]])
def test_output_that_could_not_be_written_is_a_failure(work, options):
    with Path("/dev/full").open("wb") as full:
        done = work.run(*options, "echo", "{}", stdout=full)
    assert done.returncode == 1
    assert "Could not write the output: No space left on device" in done.stderr


def test_other_open_descriptors_reach_the_command(work):
    (work.folder / "extra").write_text("inherited")
    with (work.folder / "extra").open() as file:
        done = work.run("cat", f"/dev/fd/{file.fileno()}", pass_fds=[file.fileno()])
    assert done.stdout == b"inherited"


@pytest.mark.skipif(not Path("/proc/self/environ").exists(), reason="needs /proc")
def test_the_environment_gains_only_the_run_id_and_the_attempt(work):
    work.env = {name: work.env[name] for name in ("PATH", "NEXUS_STATE_DIR")}
    names = {line.partition("=")[0] for line in work.run("env").stdout.decode().splitlines()}
    assert names == {*work.env, "NEXUS_RUN_ID", "NEXUS_ATTEMPT"}


def test_the_command_runs_in_a_folder_that_was_removed(work):
    script = sh('mkdir gone; cd gone; rmdir ../gone; "$0" run sh -c "exit 3"')
    done = subprocess.run(
        [*script, NEXUS], cwd=work.folder, env=work.env, input="", capture_output=True, text=True
    )
    assert done.returncode == 3
    assert "could not keep evidence" in done.stderr


def test_a_nested_run_has_an_id_of_its_own(work):
    work.env["NEXUS_RUN_ID"] = "parent"
    done = work.run(*sh(f"echo $NEXUS_RUN_ID; {THROTTLED_ONCE}; true"))
    assert done.stdout.decode().split() == [work.index["run_id"]] * 2
    assert work.index["run_id"] != "parent"


@pytest.mark.parametrize(
    ("option", "named"),
    [
        ("--timeout=nan", "--timeout"),
        ("--label=prompt", "--label takes KEY=VALUE"),
        ("--stage= ", "the stage must be"),
        ("--pr-number=-1", "pr_number"),
        ("--rules=missing.toml", "missing.toml"),
    ],
)
def test_a_bad_option_is_refused_before_anything_runs(work, option, named):
    done = work.run(option, "touch", "ran")
    assert done.returncode == 2
    assert named in done.stderr
    assert not (work.folder / "ran").exists()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("NEXUS_PR_NUMBER", "false"),
        ("NEXUS_PR_NUMBER", "-1"),
        ("NEXUS_PR_NUMBER", "9" * 30),
        ("NEXUS_LABELS", "nightly,a=1"),
        ("NEXUS_LABELS", ",".join(f"k{n}=v" for n in range(40))),
    ],
)
def test_bad_metadata_in_the_environment_is_only_a_warning(work, name, value):
    work.env[name] = value
    done = work.run("echo", "ran")
    assert (done.returncode, done.stdout) == (0, b"ran\n")
    assert name in done.stderr


def test_late_output_is_redacted_too(work):
    work.env["SERVICE_TOKEN"] = secrets.password()
    script = ["bash", "-c", "exec > >(sleep 1.5; cat); echo late $SERVICE_TOKEN"]
    assert work.run("--redact-output", *script).stdout == b"late [REDACTED:known_secret]\n"


def test_without_retries_input_is_read_no_further_than_the_command_reads_it(work):
    script = sh("printf 'a\\nb\\n' | { \"$0\" run --max-retries=0 sh -c 'read x'; cat; }")
    assert subprocess.check_output([*script, NEXUS], cwd=work.folder, env=work.env) == b"b\n"
