"""Holds unredacted bytes that are needed again: in memory, then in a file that has no name."""

import os
import tempfile
from collections.abc import Iterator

_IN_MEMORY_BYTES = 8 * 1024 * 1024
_CHUNK_BYTES = 64 * 1024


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
