import fcntl
import os
import pty
import signal
import termios

import pytest

from tests.support.commands import THROTTLED, Workspace, is_running, python, sh
from tests.support.site import wait_for

COUNTS_INTERRUPTS = """
    import signal, sys, time
    seen = []
    signal.signal(signal.SIGINT, lambda *_: seen.append(1))
    print("ready", flush=True)
    print("read", open(sys.argv[1]).readline().strip(), flush=True)
    while not seen:
        time.sleep(0.01)
    time.sleep(0.4)
    print("interrupts", len(seen), flush=True)
"""


@pytest.fixture
def work(tmp_path):
    return Workspace(tmp_path)


@pytest.fixture
def terminal():
    """Our end of a terminal, and the options that make it a new process's own."""
    ours, theirs = pty.openpty()

    def take_terminal():
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    yield ours, {"stdin": theirs, "preexec_fn": take_terminal}
    os.close(ours)
    os.close(theirs)


@pytest.mark.parametrize(
    ("options", "source", "by_keyboard"),
    [([], "/dev/tty", True), ([], "/dev/tty", False), (["--timeout=60"], "/dev/stdin", True)],
)
def test_the_command_reads_the_terminal_and_is_interrupted_once(
    work, terminal, options, source, by_keyboard
):
    keyboard, attached = terminal
    with work.start("run", *options, *python(COUNTS_INTERRUPTS), source, **attached) as process:
        assert process.stdout.readline() == b"ready\n"
        os.write(keyboard, b"hello\n")
        assert process.stdout.readline() == b"read hello\n"
        if by_keyboard:
            os.write(keyboard, b"\x03")
        else:
            process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60) == (b"interrupts 1\n", b"")
    assert process.returncode == 130


def test_sigterm_reaches_all_that_the_command_started_and_is_a_failure(work):
    with work.start("run", *sh("sleep 60 & echo $!; wait")) as process:
        grandchild = int(process.stdout.readline())
        process.terminate()
        process.communicate(timeout=60)
    assert process.returncode == 143
    assert work.index["attempts"][0]["error"]["message"] == "Stopped by SIGTERM"
    wait_for(lambda: not is_running(grandchild))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_wait_for_a_retry(work, number):
    script = sh(f"echo ran; echo {THROTTLED} >&2; false")
    with work.start("run", "--base-delay=100", *script) as process:
        wait_for(lambda: b"retrying in" in process.stderr.readline())
        process.send_signal(number)
        assert process.communicate(timeout=60)[0] == b"ran\n"
    assert process.returncode == 128 + number
