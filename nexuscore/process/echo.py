"""Passes a command's output on to our own, as it is or redacted."""

import codecs
import os
import select
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Literal

from nexuscore.process.signals import Signals
from nexuscore.redaction import StreamRedactor

_POLL_S = 0.1


class OurStream:
    """One of this process's output descriptors, written to without a buffer."""

    def __init__(self, name: Literal["stdout", "stderr"]) -> None:
        # A descriptor that was closed when Python started may by now belong to some other file.
        original = sys.__stdout__ if name == "stdout" else sys.__stderr__
        self._fd = original.fileno() if original else None
        self._amid_line = False

    def write(self, data: bytes, signals: Signals | None = None) -> None:
        """Write all of `data`, unless the reader is stuck and `signals` asks us to stop."""
        view = memoryview(data)
        while view and self._fd is not None:
            self._amid_line = view[-1] != ord("\n")
            if select.select([], [self._fd], [], _POLL_S)[1]:
                with suppress(BlockingIOError):
                    view = view[os.write(self._fd, view) :]
            elif signals and signals.stop:
                return

    def write_line(self, line: str, signals: Signals | None = None) -> None:
        """Write on a line of its own. That nobody is reading is no failure."""
        with suppress(OSError):
            start = "\n" if self._amid_line else ""
            self.write(f"{start}{line}\n".encode(errors="replace"), signals)


STDOUT = OurStream("stdout")
STDERR = OurStream("stderr")


class ByteRedactor:
    """Redacts a stream of bytes, and leaves alone those that are not UTF-8."""

    def __init__(self, known_secrets: Sequence[str]) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
        self._redactor = StreamRedactor(known_secrets)

    def feed(self, chunk: bytes) -> bytes:
        return self._redactor.feed(self._decoder.decode(chunk)).encode(errors="surrogateescape")

    def finish(self) -> bytes:
        text = self._redactor.feed(self._decoder.decode(b"", final=True)) + self._redactor.finish()
        return text.encode(errors="surrogateescape")

    def through(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        yield from map(self.feed, chunks)
        yield self.finish()
