"""Copy one output stream of a command to its watchers and to our own output."""

import logging
import os
import select
import subprocess
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import IO

Sink = Callable[[bytes], object]

# No pipe holds more than this, so one read empties it.
_READ_BYTES = 1024 * 1024
_POLL_MS = 20

logger = logging.getLogger("nexuscore.capture")


@dataclass(frozen=True)
class Outlet:
    """Where a stream goes.

    Watchers must be quick. The echo may block or raise `OSError`, and gets `b""` at the end.
    """

    watchers: Sequence[Sink] = ()
    echo: Sink | None = None


class Pump(threading.Thread):
    """A thread for each stream, so that a slow reader of one stalls neither the other nor us."""

    def __init__(self, pipe: IO[bytes], outlet: Outlet) -> None:
        super().__init__(daemon=True)
        self.echo_error: OSError | None = None
        self._pipe = pipe
        self._outlet = outlet
        self._watchers = list(outlet.watchers)
        self._reading = threading.Lock()
        self._ending = threading.Event()
        self._poller = select.poll()
        self._poller.register(pipe, select.POLLIN)
        os.set_blocking(pipe.fileno(), False)

    def run(self) -> None:
        try:
            while not self._ending.is_set() and not self._pipe.closed:
                if self._poller.poll(_POLL_MS):
                    self._echo(self._read())
            self._echo(self._read_last())
            if self._outlet.echo:
                self._outlet.echo(b"")
        except OSError as error:
            self.echo_error = error
        finally:
            # Closing the pipe gives the command SIGPIPE, as it would get without Nexus.
            with self._reading:
                self._pipe.close()

    def end(self) -> None:
        """Deliver what has been written, and wait for no more."""
        self._ending.set()

    def abandon(self) -> None:
        """Give up on a reader that is stuck. The watchers still get what has been written."""
        self._ending.set()
        self._read_last()

    def _echo(self, chunk: bytes) -> None:
        if chunk and self._outlet.echo:
            self._outlet.echo(chunk)

    def _read(self) -> bytes:
        with self._reading:
            if self._pipe.closed:
                return b""
            try:
                chunk = os.read(self._pipe.fileno(), _READ_BYTES)
            except BlockingIOError:
                return b""
            if chunk:
                self._show(chunk)
            else:
                self._pipe.close()
            return chunk

    def _show(self, chunk: bytes) -> None:
        for watcher in list(self._watchers):
            try:
                watcher(chunk)
            except Exception as error:
                # A fault in reading the output must not cost the command its pipe.
                self._watchers.remove(watcher)
                logger.warning("Nexus stopped reading some output: %s", type(error).__name__)

    def _read_last(self) -> bytes:
        chunk = self._read()
        with self._reading:
            if not self._pipe.closed:
                _drain_in_background(self._pipe)
                self._pipe.close()
        return chunk


def _drain_in_background(pipe: IO[bytes]) -> None:
    """Leave a reader behind, or a server that the command started would die of SIGPIPE."""
    os.set_blocking(pipe.fileno(), True)
    subprocess.run(
        ["/bin/sh", "-c", "exec 3<&0; command -p cat <&3 &"],
        stdin=pipe,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        env={},
        start_new_session=True,
    )
