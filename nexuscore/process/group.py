"""Where a command's processes live, and how a signal reaches each of them exactly once."""

import os
import signal
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)

_WITNESS_WAIT_S = 0.2


def has_terminal() -> bool:
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return True


class OwnGroup:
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
    def following_us(self) -> Iterator[None]:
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


class OurGroup:
    """The command stays beside Nexus on the terminal, where prompts and job control work."""

    def __init__(self, child: subprocess.Popen[bytes]) -> None:
        self._child = child
        self._witness: subprocess.Popen[bytes] | None = None

    def send(self, number: int) -> None:
        self._child.send_signal(number)

    def pass_on(self, number: int) -> None:
        if not self._reached_everyone(number):
            self.send(number)

    def is_empty(self) -> bool:
        return self._child.poll() is not None

    @contextmanager
    def following_us(self) -> Iterator[None]:
        """Keep an idle process in the group: its death shows that a signal was sent to all."""
        with subprocess.Popen(
            ["/bin/sh", "-c", "ulimit -c 0; read _"], stdin=subprocess.PIPE
        ) as self._witness:
            yield

    def _reached_everyone(self, number: int) -> bool:
        with suppress(subprocess.TimeoutExpired):
            return self._witness is not None and self._witness.wait(_WITNESS_WAIT_S) == -number
        return False


Group = OwnGroup | OurGroup
