"""Each command is run bare and wrapped, and must do the same, with and without a terminal."""

import fcntl
import os
import pty
import shlex
import signal
import subprocess
import termios
from contextlib import ExitStack, suppress

import pytest

from tests.support.commands import NEXUS, Workspace, is_running, python
from tests.support.site import wait_for

IDLE = "echo $$ > ready; while :; do sleep 0.05; done"
COUNTS = """
    import os, pathlib, signal, time
    seen = []
    signal.signal(signal.SIGINT, lambda *_: seen.append(1))
    pathlib.Path("ready").write_text(f"{os.getpid()}\\n")
    while not seen:
        time.sleep(0.01)
    time.sleep(0.4)
    print("interrupts", len(seen))
"""


def bash(script):
    return shlex.join(["bash", "-c", script])


def to_process(number):
    return lambda job, keyboard: job.send_signal(number)


def to_group(number):
    return lambda job, keyboard: os.killpg(job.pid, number)


def ctrl_c(job, keyboard):
    os.write(keyboard, b"\x03") if keyboard else os.killpg(job.pid, signal.SIGINT)


def trapping(name, action):
    return "exec @ " + bash(f"trap {shlex.quote(action)} {name}; {IDLE}")


# A line for bash, in which @ stands for the wrapper, and what is done once `ready` exists.
CASES = {
    "streams and exit code": ("@ " + bash("echo out; echo err >&2; exit 7"), None),
    "bytes": (r"@ printf '\377\0\r\n\033[31m'", None),
    "input": ("printf 'a\\nb' | @ cat", None),
    "input of a loop": ("printf 'a\\nb\\n' | while read -r x; do @ echo $x; done", None),
    "a crash": ("{ @ " + bash("kill -KILL $$") + "; } 2>/dev/null; echo $?", None),
    "a reader that leaves": ("@ yes | head -n 1; echo ${PIPESTATUS[0]}", None),
    "late output": ("@ " + bash("exec > >(sleep 1.5; cat); echo result"), None),
    "a background job": ("@ " + bash("(sleep 1.2; touch late) >&- 2>&- &") + "; sleep 1.5", None),
    "the terminal": ("@ " + bash("echo -n > /dev/tty && echo has one") + " 2>/dev/null", None),
    "Ctrl-C in a loop": (f"for i in 1 2; do @ {bash(IDLE)}; touch went-on; done", ctrl_c),
    "Ctrl-C that is handled": (f"@ {shlex.join(python(COUNTS))}; echo next $?", ctrl_c),
    "SIGINT to the process": (f"exec @ {shlex.join(python(COUNTS))}", to_process(signal.SIGINT)),
    "SIGKILL to the group": (f"@ {bash(IDLE)}; true", to_group(signal.SIGKILL)),
    "SIGKILL to the process": (f"exec @ {bash(IDLE)}", to_process(signal.SIGKILL)),
    "a slow clean-up": (
        trapping("TERM", "sleep 3.5; touch tidy; exit 5"),
        to_process(signal.SIGTERM),
    ),
    "SIGTERM to the group": (
        trapping("TERM", "echo once; sleep 0.4; exit"),
        to_group(signal.SIGTERM),
    ),
    **{
        name: (trapping(name, f"echo {name}; exit 0"), to_process(getattr(signal, f"SIG{name}")))
        for name in ("HUP", "USR1", "USR2", "QUIT", "ALRM", "WINCH")
    },
}


def observed(folder, line, act, *, with_terminal):
    """All that the job's caller can see: its status, its output and its files."""
    folder.mkdir()
    env = Workspace(folder.parent).env | {"NEXUS_EVIDENCE_DIR": str(folder.parent / "evidence")}

    def prepare():
        # Tests that run in the background or under nohup inherit these as ignored.
        for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)
        if with_terminal:
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)

    with ExitStack() as stack:
        keyboard, stdin = pty.openpty() if with_terminal else (None, subprocess.DEVNULL)
        for fd in (keyboard, stdin) if with_terminal else ():
            stack.callback(os.close, fd)
        pipes = {"stdin": stdin, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        options = {"cwd": folder, "env": env, "start_new_session": True, "preexec_fn": prepare}
        job = stack.enter_context(subprocess.Popen(["bash", "-c", line], **pipes, **options))
        stack.callback(kill_group, job)
        if act:
            ready = folder / "ready"
            pid = int(wait_for(lambda: ready.exists() and ready.read_text()))
            act(job, keyboard)
        out, err = job.communicate(timeout=30)
        if act:
            wait_for(lambda: not is_running(pid), timeout_s=10)
    lines = [line for line in err.splitlines() if not line.startswith((b"nexus: ", b"Terminated"))]
    return job.returncode, out, lines, sorted(path.name for path in folder.iterdir())


def kill_group(job):
    with suppress(ProcessLookupError):
        os.killpg(job.pid, signal.SIGKILL)


@pytest.mark.parametrize("with_terminal", [False, True], ids=["no terminal", "terminal"])
@pytest.mark.parametrize("case", CASES)
def test_a_wrapped_command_does_what_the_bare_one_does(tmp_path, case, with_terminal):
    line, act = CASES[case]
    # A timeout changes how Nexus follows the command, and the terminal is where that showed.
    wrapper = f"{NEXUS} run {'--timeout=60' if with_terminal else ''} --"
    bare, wrapped = (
        observed(
            tmp_path / name, line.replace("@ ", f"{prefix} "), act, with_terminal=with_terminal
        )
        for name, prefix in (("bare", ""), ("wrapped", wrapper))
    )
    assert wrapped == bare
