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


def forward(pipe: IO[bytes], to: int = subprocess.DEVNULL, through: Sequence[str] = ()) -> None:
    """Leave a process behind that copies `pipe`, so that later output is not lost.

    Without a reader, a server that the command started would also die of SIGPIPE.
    """
    os.set_blocking(pipe.fileno(), True)
    script = 'exec 3<&0; "$@" <&3 &' if through else "exec 3<&0; command -p cat <&3 &"
    subprocess.run(
        ["/bin/sh", "-c", script, "sh", *through],
        stdin=pipe,
        stdout=to,
        stderr=subprocess.DEVNULL,
        cwd="/",
        env=None if through else {},
        start_new_session=True,
    )


@dataclass(frozen=True)
class Outlet:
    """Where a stream goes.

    Watchers must be quick. The echo may block or raise `OSError`, and gets `b""` at the end.
    `hand_over` gets the pipe if processes that the command left behind still hold it open.
    """

    watchers: Sequence[Sink] = ()
    echo: Sink | None = None
    hand_over: Callable[[IO[bytes]], object] = forward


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
            self._echo(self._read())
            if self._outlet.echo:
                self._outlet.echo(b"")
            self._hand_over(self._outlet.hand_over)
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
        self._read()
        self._hand_over(forward)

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

    def _hand_over(self, reader: Callable[[IO[bytes]], object]) -> None:
        with self._reading:
            if not self._pipe.closed:
                reader(self._pipe)
                self._pipe.close()
