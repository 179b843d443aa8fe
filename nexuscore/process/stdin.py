"""Gives every attempt the same standard input."""

import array
import ctypes
import os
import select
import stat
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress

_IN_MEMORY_BYTES = 8 * 1024 * 1024
_CHUNK_BYTES = 64 * 1024
_CHUNK_BYTES = 64 * 1024
_POLL_MS = 20
_SPLICE_F_NONBLOCK = 2


class Spool(tempfile.SpooledTemporaryFile[bytes]):
    def __init__(self) -> None:
        super().__init__(_IN_MEMORY_BYTES, buffering=0)
        self.size = 0
        self.complete = True
        """False once a full disk has cost it some bytes."""

    def append(self, chunk: bytes) -> None:
        self.size += len(chunk)
        if self.complete:
            try:
                self.seek(0, os.SEEK_END)
                self.write(chunk)
                self.complete = self.tell() == self.size
            except OSError:
                self.complete = False

    def chunks(self) -> Iterator[bytes]:
        self.seek(0)
        while chunk := self.read(_CHUNK_BYTES):
            yield chunk


class Stdin:
    """A descriptor that every attempt simply inherits. By default, one with nothing to read."""

    repeatable = True
    """Whether another attempt would read what the first one did."""

    def __init__(self, fd: int = subprocess.DEVNULL) -> None:
        self._fd = fd

    def opened(self) -> AbstractContextManager[int]:
        """The descriptor for one attempt."""
        return nullcontext(self._fd)


@contextmanager
def repeating(source: int | bytes) -> Iterator[Stdin]:
    """Standard input that starts again for each attempt, from a descriptor or from bytes."""
    with Spool() as spool:
        if isinstance(source, bytes):
            spool.append(source)
            yield _Replayed(None, spool)
        elif stat.S_ISREG(mode := os.fstat(source).st_mode):
            yield _Rewound(source)
        elif stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode):
            yield _Replayed(source, spool)
        else:
            yield Stdin(source)


class _Rewound(Stdin):
    def __init__(self, fd: int) -> None:
        super().__init__(fd)
        self._start = os.lseek(fd, 0, os.SEEK_CUR)

    def opened(self) -> AbstractContextManager[int]:
        os.lseek(self._fd, self._start, os.SEEK_SET)
        return super().opened()


class _Replayed(Stdin):
    """A pipe, copied to the command as it comes and remembered for the next attempt."""

    def __init__(self, source: int | None, spool: Spool) -> None:
        self._source = source
        self._spool = spool
        self._over = threading.Event()

    @contextmanager
    def opened(self) -> Iterator[int]:
        theirs, ours = os.pipe()
        os.set_blocking(ours, False)
        self._over.clear()
        feeder = threading.Thread(target=self._feed, args=(ours,), daemon=True)
        feeder.start()
        try:
            yield theirs
        finally:
            self._over.set()
            feeder.join()
            os.close(theirs)

    def _feed(self, pipe: int) -> None:
        try:
            for chunk in self._spool.chunks():
                self._write(pipe, chunk)
            if self._source is not None:
                self._copy(self._source, pipe)
        finally:
            os.close(pipe)

    def _copy(self, source: int, pipe: int) -> None:
        # A command that reads nothing must consume nothing, or it would eat the input of a
        # `while read` loop around it. So the first bytes are peeked at until it reads one.
        if not self._spool.size and self._ready(source, select.POLLIN):
            lent = _peek_into(source, pipe)
            while lent and _unread_bytes(pipe) == lent:
                if self._over.wait(_POLL_MS / 1000) and _unread_bytes(pipe) == lent:
                    return
            self._take(source, lent)
        while self._ready(source, select.POLLIN) and (chunk := self._take(source, _CHUNK_BYTES)):
            self._write(pipe, chunk)

    def _take(self, source: int, size: int) -> bytes:
        chunk = b""
        with suppress(ConnectionError):
            chunk = os.read(source, size)
        self._spool.append(chunk)
        self.repeatable = self._spool.complete
        return chunk

    def _write(self, pipe: int, chunk: bytes) -> None:
        while chunk and self._ready(pipe, select.POLLOUT):
            chunk = chunk[os.write(pipe, chunk) :]

    def _ready(self, fd: int, event: int) -> bool:
        """Wait for `fd`. False means that the attempt ended first."""
        poller = select.poll()
        poller.register(fd, event)
        while not self._over.is_set():
            if poller.poll(_POLL_MS):
                return True
        return False


def _peek_into(source: int, pipe: int) -> int:
    """Copy what waits in one pipe to another without consuming it, which only Linux can do."""
    tee = getattr(ctypes.CDLL(None), "tee", None)
    size = ctypes.c_size_t(_CHUNK_BYTES)
    return max(0, int(tee(source, pipe, size, _SPLICE_F_NONBLOCK))) if tee else 0


def _unread_bytes(pipe: int) -> int:
    import fcntl
    import termios

    count = array.array("i", [0])
    fcntl.ioctl(pipe, termios.FIONREAD, count)
    return count[0]
