"""The record that an agent keeps of a session, read as it grows. Nexus never writes to one."""

import glob
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import BinaryIO, ClassVar, Self

from nexuscore.agents.steps import Span, digest_of
from nexuscore.agents.summary import AgentSummary
from nexuscore.foreign_json import Event, parse

MAX_RECORD_BYTES = 16 * 1024 * 1024
_MAX_DOCUMENT_BYTES = 256 * 1024 * 1024
_IDENTIFYING_LINES = 200


class Damaged(Exception):
    """A compressed transcript cannot be unpacked."""


@dataclass(frozen=True)
class Launch:
    """How an agent was started, which says where it keeps its transcript."""

    argv: Sequence[str]
    env: Mapping[str, str]
    cwd: Path
    at: float
    """It started no earlier."""
    pid: int | None = None

    def folder(self, variable: str, *default: str) -> Path:
        """The folder that `variable` names, else one in the home folder."""
        home = self.env.get("HOME") or Path.home()
        return self.cwd / (self.env.get(variable) or Path(home, *default))


class Transcript:
    """One session, with its subagents. The default is a file that holds a JSON object a line."""

    folder: ClassVar[str] = ""
    """Where the agent keeps them by default, under the home folder. Empty if none is imported."""
    shows_retries: ClassVar[bool] = False
    names_its_process: ClassVar[bool] = False
    """`session_of` can tell."""
    markers: ClassVar[tuple[bytes, ...]] = (b"{",)
    """Text in every line that matters, so that the others are skipped unparsed."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.summary = AgentSummary()
        self.prompt: str | None = None
        """The start of the first one. It tells sessions apart, and is never reported."""
        self.cwd: str | None = None
        self.context: dict[str, str | None] = {}
        """Its `repo`, `branch` and `commit`."""
        self.is_interactive: bool | None = None
        """None if the transcript does not say."""
        self.subagents: dict[Path, Transcript] = {}
        """Those that are sessions of their own, and whose steps it has taken in."""
        self.parent_id: str | None = None
        self.first_at: float | None = None
        self.last_at: float | None = None
        self._offsets: dict[Path, int] = {}
        self._clocks: dict[Path, float | None] = {}
        self._file = path

    @classmethod
    def folders(cls, launch: Launch) -> list[Path]:
        """Where the agent keeps the transcripts that can be imported."""
        return []

    @classmethod
    def candidates(cls, launch: Launch, session_id: str | None) -> Iterable[Self]:
        """The session with this id or, without one, those that this launch may have written."""
        for path in cls.paths(launch, session_id and glob.escape(session_id)):
            with suppress(OSError):
                if session_id or path.stat().st_mtime >= launch.at:
                    yield cls(path)

    @classmethod
    def paths(cls, launch: Launch, session_id: str | None) -> Iterable[Path]:
        return ()

    @classmethod
    def session_of(cls, launch: Launch) -> str | None:
        """The session that its process is running, if the agent shows that anywhere."""
        return None

    @classmethod
    def recognises(cls, record: Event) -> bool:
        """Whether this line can only be from such a transcript."""
        return False

    @property
    def key(self) -> object:
        return self.path

    def files(self) -> Iterable[Path]:
        return [self.path]

    def refresh(self) -> None:
        for path in self.files():
            self._file = path
            for line in self.new_lines(path):
                if any(marker in line for marker in self.markers) and (record := parse(line)):
                    self.read_record(record)

    def include(self, other: "Transcript") -> None:
        """Take in the steps of a subagent, or of another file of this session."""
        is_apart = other.summary.session_id != self.summary.session_id
        for key, step in other.summary.steps.by_key.items():
            step.session_id = step.session_id or (other.summary.session_id if is_apart else None)
            if is_apart and step.id:
                key = digest_of(step.id, step.session_id)
            if is_apart or key not in self.summary.steps.by_key:
                self.summary.steps.by_key[key] = step

    def identify(self) -> bool:
        """Read just enough to know the session and its parent. False if the file is not one."""
        is_ours = False
        for line in islice(self.new_lines(self.path), _IDENTIFYING_LINES):
            if (record := parse(line)) and (is_ours := is_ours or self.recognises(record)):
                self.read_record(record)
                if self.summary.session_id:
                    break
        return is_ours

    def read_record(self, record: Event) -> None:
        raise NotImplementedError

    def new_lines(self, path: Path) -> Iterator[bytes]:
        """A last line that is still being written is left for the next call."""
        with suppress(OSError), path.open("rb") as file:
            if path.suffix.lower() == ".zst":
                # Only a finished session is compressed, so it is read once.
                yield from _decompressed_lines(file)
                return
            file.seek(self._offsets.get(path, 0))
            if path.suffix.lower() == ".json":
                # Older versions keep one document. It is only ever imported, and so read once.
                yield file.read(_MAX_DOCUMENT_BYTES)
                return
            while line := file.readline(MAX_RECORD_BYTES):
                if line.endswith((b"\n", b"}")) or len(line) == MAX_RECORD_BYTES:
                    yield line
                if line.endswith(b"\n") or len(line) == MAX_RECORD_BYTES or parse(line):
                    self._offsets[path] = self._offsets.get(path, 0) + len(line)

    def advance(self, at: float | None) -> Span:
        """From the previous event of this file to one at `at`."""
        before = self._clocks.get(self._file)
        if at is not None:
            self._clocks[self._file] = at
            self.first_at = min(at, self.first_at or at)
            self.last_at = max(at, self.last_at or at)
        return before and at and min(before, at), at

    def prompted(self, prompt: str | None) -> None:
        self.prompt = self.prompt or (prompt and prompt[:2000])
        self.summary.answer = self.summary.error = None
        self.summary.is_rewound = False


def _decompressed_lines(file: BinaryIO) -> Iterator[bytes]:
    import zstandard

    unpacked = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
    try:
        with io.BufferedReader(unpacked) as lines:
            while line := lines.readline(MAX_RECORD_BYTES):
                yield line
    except zstandard.ZstdError as error:
        raise Damaged(str(error)) from error
