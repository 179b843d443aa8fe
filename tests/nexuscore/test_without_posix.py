"""Windows, imitated by hiding the modules and functions that only POSIX systems have."""

import subprocess
import sys

import pytest

from tests.support.commands import THROTTLED, Workspace

HIDE = """
import os, select, signal, subprocess, sys, time
sys.modules.update(dict.fromkeys(["fcntl", "termios", "pwd", "grp", "resource", "pty", "tty"]))
for module, names in {
    os: "fork killpg getuid geteuid getpgid getpgrp setsid waitid O_NONBLOCK",
    signal: "SIGHUP SIGQUIT SIGKILL SIGUSR1 SIGUSR2 SIGALRM SIGWINCH SIGTSTP SIGPIPE SIGCONT",
    select: "poll",
    time: "CLOCK_BOOTTIME",
}.items():
    for name in names.split():
        delattr(module, name)
"""
RECORDS = """
import nexuscore
for name in nexuscore.__all__:
    getattr(nexuscore, name)
with nexuscore.record_run("windows", run_id="w1"):
    assert nexuscore.BaseAgent(lambda prompt: "hi").execute_llm_task("hello") == "hi"
try:
    nexuscore.run_in_sandbox("true")
except OSError as error:
    print(error)
"""


@pytest.fixture
def run(tmp_path, site):
    env = Workspace(tmp_path).env | {"NEXUS_URL": site.url, "NEXUS_TOKEN": site.token("windows")}

    def run(*args, code="from nexuscore.cli.main import main; main()"):
        command = [sys.executable, "-c", HIDE + code, *args]
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    return run


def test_python_code_is_recorded_and_the_sandbox_says_what_it_needs(run):
    done = run(code=RECORDS)
    assert (done.returncode, done.stderr) == (0, "")
    assert "needs Linux or macOS" in done.stdout
    assert "w1" in run("status").stdout


def test_commands_that_start_no_process_work(run, tmp_path):
    (tmp_path / "job.log").write_text(THROTTLED)
    (tmp_path / "runs.csv").write_text("run_id,status\nw2,failed\n")
    for line in ("--version", "explain job.log", "import runs.csv", "redact job.log", "flush"):
        done = run(*line.split())
        assert (done.returncode, bool(done.stdout)) == (0, True), done.stderr


@pytest.mark.parametrize("line", ["run true", "pipeline p.toml", "heal --test=true --model=m"])
def test_the_others_say_that_they_need_linux_or_macos(run, line):
    done = run(*line.split())
    assert done.returncode == 2
    assert "needs Linux or macOS" in done.stderr
