"""The input and the output of an importer."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TextIO

from nexuscore.evidence.truncate import cut_marker
from nexuscore.importers.values import DateOrder, DecimalMark
from nexuscore.reporting.packing import Document

_HEAD_CHARS = 64 * 1024
# Far more than is kept of a log, so that the seam is never in what is sent.
_LOG_END_BYTES = 2 * 1024 * 1024
_UNDECODED = re.compile("[\udc80-\udcff]")


@dataclass(frozen=True)
class Record:
    """One report. `is_partial` if the format lets several records describe one run."""

    report: Document
    line: int | None = None
    is_partial: bool = False


@dataclass(frozen=True)
class Problem:
    """Something that could not be imported."""

    message: str
    line: int | None = None


@dataclass(frozen=True)
class Note:
    """A remark on a file. No run was left out because of it."""

    message: str
    line: int | None = None


Item = Record | Problem | Note


class Unreadable(Exception):
    """The rest of the file cannot be read."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.problem = Problem(message, line)


@dataclass(frozen=True)
class Options:
    encoding: str | None = None
    date_order: DateOrder | None = None
    decimal: DecimalMark | None = None
    with_commands: bool = False
    """Keep the commands and paths that agents' tools were given."""
    is_live: bool = False
    """The runs have just ended, and are not history."""


class Source:
    """A file that the user named, or that was found in the named `folder`."""

    def __init__(self, path: Path, options: Options, *, folder: Path | None = None) -> None:
        self.path = path
        self.options = options
        self.folder = folder
        self._reading: TextIO | None = None

    @cached_property
    def encoding(self) -> str | None:
        """The form of Unicode that the file's first bytes state, or else the user's choice."""
        with self.path.open("rb") as file:
            stated = json.detect_encoding(file.read(4))
        return self.options.encoding if stated == "utf-8" else stated

    @cached_property
    def head(self) -> str:
        """Enough of the text to recognise a format by."""
        with self.text() as file:
            return file.read(_HEAD_CHARS)

    @property
    def looks_misread(self) -> bool:
        return is_garbled(self.head) or "\0" in self.head

    @property
    def bytes_read(self) -> int:
        return self._reading.buffer.tell() if self._reading and not self._reading.closed else 0

    @contextmanager
    def text(self) -> Iterator[TextIO]:
        """Bytes that do not decode are left for `is_garbled`, so that they cost one record."""
        with self.path.open(encoding=self.encoding or "utf-8", errors="surrogateescape") as file:
            self._reading = file
            yield file

    @property
    def wrong_encoding(self) -> str:
        if self.encoding != self.options.encoding:
            return "is not in the encoding that its first bytes state"
        return (
            f"is not {self.encoding or 'UTF-8'} text; name the encoding with --encoding, "
            "such as cp932 (Shift JIS) or cp1252 (Western)"
        )

    def beside(self, name: str) -> Path:
        """A neighbouring file. Only the last part of `name` counts."""
        return self.path.with_name(re.split(r"[/\\]", name)[-1].strip(".\0") or "_")

    def holds(self, path: Path) -> bool:
        """Whether `path`, with its links followed, lies inside what is being imported."""
        return path.resolve().is_relative_to((self.folder or self.path.parent).resolve())

    def log(self, name: str) -> str | Problem | Note:
        """The text of a neighbouring log, or why there is none."""
        path = self.beside(name)
        if not self.holds(path):
            return Problem(f"{path.name} leads out of the imported folder, and was not read")
        if not path.is_file():
            return Note(f"the log {path.name} is not there")
        try:
            return _both_ends(path).decode(errors="replace")
        except OSError as error:
            return Problem(f"the log {path.name} cannot be read: {error.strerror}")


def is_garbled(text: str) -> bool:
    return not text.isascii() and bool(_UNDECODED.search(text))


def shortened(name: str, limit: int) -> str:
    """A name that is too long gains a hash, to stay distinct."""
    if len(name) <= limit:
        return name
    return f"{name[: limit - 13]}…{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:12]}"


def _both_ends(path: Path) -> bytes:
    omitted = path.stat().st_size - 2 * _LOG_END_BYTES
    with path.open("rb") as file:
        if omitted <= 0:
            return file.read()
        head = file.read(_LOG_END_BYTES)
        file.seek(omitted, 1)
        return head + f"\n{cut_marker(omitted)}\n".encode() + file.read(_LOG_END_BYTES)
