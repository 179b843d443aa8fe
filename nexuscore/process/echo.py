"""Passes a command's output on to our own, as it is or redacted."""

import errno
import os
import select
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import IO, Literal

from nexuscore.process.pump import Outlet, Sink, forward
from nexuscore.process.signals import Signals
from nexuscore.process.stdin import Spool
from nexuscore.redaction import ByteRedactor, Redactor
from nexuscore.system import IS_POSIX

_POLL_S = 0.1


class OurStream:
    """One of this process's output descriptors, written to without a buffer."""

    def __init__(self, name: Literal["stdout", "stderr"]) -> None:
        # A descriptor that was closed when Python started may by now belong to some other file.
        original = sys.__stdout__ if name == "stdout" else sys.__stderr__
        self.fd = original.fileno() if original else None
        self._amid_line = False

    def write(self, data: bytes, signals: Signals | None = None) -> None:
        """Write all of `data`, unless the reader is stuck and `signals` asks us to stop."""
        view = memoryview(data)
        while view and self.fd is not None:
            self._amid_line = view[-1] != ord("\n")
            if not IS_POSIX or select.select([], [self.fd], [], _POLL_S)[1]:
                with suppress(BlockingIOError):
                    view = view[os.write(self.fd, view) :]
            elif signals and signals.stop:
                return

    def write_line(self, line: str, signals: Signals | None = None) -> None:
        """Write on a line of its own. That nobody is reading is no failure."""
        with suppress(OSError):
            start = "\n" if self._amid_line else ""
            self.write(f"{start}{line}\n".encode(errors="replace"), signals)


STDOUT = OurStream("stdout")
STDERR = OurStream("stderr")


class Echo:
    """Passes one stream of one attempt on to ours, redacted if a `redactor` is given.

    `hold` sees the first chunk. If it returns true, the output waits for `release`, since a retry
    may replace it. With `hold_all` false, a further chunk releases it.
    """

    def __init__(
        self,
        ours: OurStream,
        redactor: Redactor | None,
        *,
        hold: Callable[[bytes], bool] = lambda chunk: False,
        hold_all: bool = False,
    ) -> None:
        self._ours = ours
        self._redactor = redactor and ByteRedactor(redactor)
        self._hold: Callable[[bytes], bool] | None = hold
        self._hold_all = hold_all
        self._held: Spool | None = None

    def outlet(self, watchers: Sequence[Sink]) -> Outlet:
        return Outlet(watchers, self._feed, self._hand_over)

    def release(self, signals: Signals | None = None) -> None:
        """Write what was held back. Raises `OSError`."""
        if self._held:
            self._write_held(signals)
            self._write(b"", signals)

    def discard(self) -> None:
        if self._held:
            self._held.close()
        self._held = None

    def _feed(self, chunk: bytes) -> None:
        hold, self._hold = self._hold, None
        if hold and chunk and (self._hold_all or hold(chunk)):
            self._held = Spool()
        elif self._held and chunk.strip() and not self._hold_all:
            self._write_held()
        if not self._held:
            self._write(chunk)
            return
        self._held.append(chunk)
        if not self._held.complete:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def _write_held(self, signals: Signals | None = None) -> None:
        held, self._held = self._held, None
        assert held
        with held:
            for chunk in held.chunks():
                self._write(chunk, signals)

    def _write(self, chunk: bytes, signals: Signals | None = None) -> None:
        if self._redactor:
            chunk = self._redactor.feed(chunk) if chunk else self._redactor.finish()
        self._ours.write(chunk, signals)

    def _hand_over(self, pipe: IO[bytes]) -> None:
        redact = [sys.executable, "-m", "nexuscore", "redact"] if self._redactor else []
        if self._ours.fd is None:
            forward(pipe)
        else:
            forward(pipe, self._ours.fd, redact)
