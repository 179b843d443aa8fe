"""Catch the signals that Nexus receives, so that it can pass them on and still report."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

from nexuscore.system import IS_POSIX


def _named(names: str) -> tuple[signal.Signals, ...]:
    return tuple(getattr(signal, name) for name in names.split() if hasattr(signal, name))


STOP_SIGNALS = _named("SIGINT SIGTERM SIGHUP SIGQUIT")
CAUGHT_SIGNALS = STOP_SIGNALS + _named("SIGUSR1 SIGUSR2 SIGALRM SIGWINCH")


class Interrupted(BaseException):
    """A signal asked Nexus to stop while it was doing something that cannot look for one."""


class Signals:
    """The signals received so far. Until `catching` is entered there are none."""

    def __init__(self) -> None:
        self.received: list[signal.Signals] = []
        self._interrupts = False

    @property
    def stop(self) -> signal.Signals | None:
        """The first signal that asked Nexus to stop."""
        return next((number for number in self.received if number in STOP_SIGNALS), None)

    def sleep(self, seconds: float) -> None:
        """Sleep, unless or until a signal asks Nexus to stop.

        It polls, because a signal just before a sleep, or on another thread, does not interrupt it.
        """
        deadline = time.monotonic() + seconds
        while not self.stop and (left_s := deadline - time.monotonic()) > 0:
            time.sleep(min(left_s, 0.05))

    def watch(self) -> Callable[[], bool]:
        """A function that says whether a signal has asked Nexus to stop since now."""
        earlier = len(self.received)
        return lambda: any(number in STOP_SIGNALS for number in self.received[earlier:])

    @contextmanager
    def catching(self) -> Iterator["Signals"]:
        """Note signals instead of dying of them. Python allows this only in the main thread."""
        in_main = threading.current_thread() is threading.main_thread()
        numbers = [n for n in CAUGHT_SIGNALS if in_main and not _is_ignored(n)]
        earlier = {number: signal.signal(number, self._note) for number in numbers}
        try:
            yield self
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)

    @contextmanager
    def interrupting(self) -> Iterator[None]:
        """Raise `Interrupted` at a signal to stop, or at once if there has been one."""
        self._interrupts = True
        try:
            if self.stop:
                raise Interrupted
            yield
        finally:
            self._interrupts = False

    def _note(self, number: int, frame: FrameType | None) -> None:
        self.received.append(signal.Signals(number))
        if number in STOP_SIGNALS and self._interrupts:
            self._interrupts = False
            raise Interrupted


def _is_ignored(number: signal.Signals) -> bool:
    # A script's background jobs ignore SIGINT only to escape Ctrl-C, which takes a terminal.
    ignored = signal.getsignal(number) == signal.SIG_IGN
    return ignored and (number != signal.SIGINT or _has_terminal())


def _has_terminal() -> bool:
    if not IS_POSIX:
        return False
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return True


def die_of_interrupt() -> None:
    """End as a program does at Ctrl-C. A shell script goes on if we only exit with 130."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.raise_signal(signal.SIGINT)
