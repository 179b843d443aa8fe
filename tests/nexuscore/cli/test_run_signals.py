import fcntl
import os
import pty
import signal
import termios
import threading

import pytest

from nexuscore.process.signals import Signals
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
    [
        ([], "/dev/tty", False),
        (["--timeout=60"], "/dev/stdin", True),
        (["--kind=sandbox"], "/dev/tty", True),
    ],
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
    assert process.returncode == 0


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
    with work.start("run", "--base-delay=100", "--max-retries=1", *script) as process:
        wait_for(lambda: b"retrying in" in process.stderr.readline())
        process.send_signal(number)
        assert process.communicate(timeout=60)[0] == b"ran\n"
    assert process.returncode == (-number if number == signal.SIGINT else 128 + number)


def test_a_signal_on_another_thread_ends_a_wait():
    with Signals().catching() as signals:
        timer = threading.Timer(0.1, lambda: signal.pthread_kill(timer.ident, signal.SIGTERM))
        timer.start()
        signals.sleep(10_000)
    assert signals.stop == signal.SIGTERM


@pytest.mark.parametrize(
    "escape",
    [
        "setsid sleep 60 &",
        "(setsid env -i sleep 60 & echo $! > pid) &",
        "(trap '' TERM; exec setsid sleep 60) &",
    ],
)
def test_a_timeout_ends_descendants_in_other_sessions_before_the_retry(work, escape):
    first = f"{escape} [ -e pid ] || {{ sleep 0.2; [ -e pid ] || echo $! > pid; }}; sleep 60"
    script = sh(f'if [ "$NEXUS_ATTEMPT" = 1 ]; then {first}; else ! kill -0 $(cat pid); fi')
    options = ["--timeout=1", "--grace=0.2", "--retry-timeouts", "--max-retries=1"]
    assert work.run(*options, "--", *script).returncode == 0


@pytest.mark.parametrize(("grace", "is_tidy"), [(0.1, False), (30, True)])
def test_grace_is_the_time_to_clean_up_after_a_timeout(work, grace, is_tidy):
    script = sh("trap 'sleep 1; touch tidy; exit' TERM; sleep 60 & wait")
    assert work.run("--timeout=0.5", f"--grace={grace}", "--", *script).returncode == 124
    assert (work.folder / "tidy").exists() == is_tidy
