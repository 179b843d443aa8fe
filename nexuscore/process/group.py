"""A command's process group, and how a signal reaches each process exactly once."""

import os
import signal
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)

_SENTINEL_WAIT_S = 0.2


def has_terminal() -> bool:
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return True


class SeparateGroup:
    """The command leads a session of its own, so all that it starts can be ended together."""

    def __init__(self, child: subprocess.Popen[bytes]) -> None:
        self._child = child

    def send(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._child.pid, number)

    def pass_on(self, number: int) -> None:
        self.send(number)

    def is_empty(self) -> bool:
        try:
            os.killpg(self._child.pid, 0)
        except (ProcessLookupError, PermissionError):
            return True
        return False

    @contextmanager
    def job_control(self) -> Iterator[None]:
        """Stop and continue with Nexus, since Ctrl-Z does not reach another session."""
        in_main = threading.current_thread() is threading.main_thread()
        if not in_main or signal.getsignal(signal.SIGTSTP) != signal.SIG_DFL:
            yield
            return
        signal.signal(signal.SIGTSTP, self._suspend)
        try:
            yield
        finally:
            signal.signal(signal.SIGTSTP, signal.SIG_DFL)

    def _suspend(self, number: int, frame: FrameType | None) -> None:
        self.send(signal.SIGSTOP)
        signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTSTP)
        signal.signal(signal.SIGTSTP, self._suspend)
        self.send(signal.SIGCONT)


class SharedGroup:
    """The command stays beside Nexus on the terminal, where prompts and job control work."""

    def __init__(self, child: subprocess.Popen[bytes]) -> None:
        self._child = child
        self._sentinel: subprocess.Popen[bytes] | None = None

    def send(self, number: int) -> None:
        self._child.send_signal(number)

    def pass_on(self, number: int) -> None:
        if not self._was_sent_to_group(number):
            self.send(number)

    def is_empty(self) -> bool:
        return self._child.poll() is not None

    @contextmanager
    def job_control(self) -> Iterator[None]:
        """Keep an idle process in the group: its death shows that a signal was sent to all."""
        with subprocess.Popen(
            ["/bin/sh", "-c", "ulimit -c 0; read _"], stdin=subprocess.PIPE
        ) as self._sentinel:
            yield

    def _was_sent_to_group(self, number: int) -> bool:
        with suppress(subprocess.TimeoutExpired):
            return self._sentinel is not None and self._sentinel.wait(_SENTINEL_WAIT_S) == -number
        return False


Group = SeparateGroup | SharedGroup
