"""Chooses a reader for a command, and feeds it the output as it passes."""

import importlib
import json
import pkgutil
import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

from nexuscore import agents
from nexuscore.agents.program import flag_value, program_name
from nexuscore.agents.reader import Reader
from nexuscore.agents.steps import Steps
from nexuscore.agents.summary import AgentSummary
from nexuscore.diagnosis.patterns import Pattern
from nexuscore.foreign_json import Event
from nexuscore.taxonomy import Stream
from nexuscore.text import plain_text

# `BaseAgent` is slow to import, and is not an agent CLI.
_SKIPPED_MODULES = ("base_agent", "sdk")
AUTO = "auto"
NONE = "none"

MAX_EVENT_BYTES = 16 * 1024 * 1024


@cache
def readers() -> dict[str, type[Reader]]:
    for module in pkgutil.iter_modules(agents.__path__):
        if module.name not in _SKIPPED_MODULES:
            importlib.import_module(f"{agents.__name__}.{module.name}")
    found = (
        each for each in Reader.__subclasses__() if each.__module__.startswith(agents.__name__)
    )
    return {reader.name: reader for reader in sorted(found, key=lambda reader: reader.name)}


def reader_choice(agent: str | None) -> str:
    """What a user's name for an agent means to a `Listener`. Any name but a known one is `auto`."""
    name = (agent or "").lower()
    known = (reader.name for reader in readers().values() if name in reader.programs)
    return NONE if name == NONE else next(known, AUTO)


class Listener:
    """Listens to one attempt. `agent` is a reader's name, `auto` or `none`."""

    def __init__(self, argv: Sequence[str], agent: str = AUTO) -> None:
        self._argv = argv
        known = readers().values()
        named = [r for r in known if agent == r.name]
        if agent == AUTO:
            named = [r for r in known if program_name(argv) in r.programs]
        self._reader = named[0]() if named else None
        self._candidates = list(known) if agent == AUTO else []
        markers = {marker for reader in self._candidates for marker in reader.markers}
        self._markers = Pattern(*(marker.decode().replace(".", r"\.") for marker in markers))
        self._splitters: dict[Stream, _Splitter] = {"stdout": _Splitter(), "stderr": _Splitter()}
        self._lock = threading.Lock()

    @property
    def agent(self) -> type[Reader] | None:
        return type(self._reader) if self._reader else None

    def summary(self) -> AgentSummary | None:
        """A copy of what the output has told so far."""
        if not (reader := self._reader):
            return None
        with self._lock:
            summary = replace(reader.summary, steps=Steps(reader.summary.steps))
        if not summary.model and program_name(self._argv) in reader.programs:
            summary.model = flag_value(self._argv, *reader.model_flags)
        return summary

    @property
    def expects_one_document(self) -> bool:
        return bool(self._reader and self._reader.prints_one_document(self._argv))

    def is_document(self, chunk: bytes) -> bool:
        """Whether a first chunk of stdout is the whole result of an agent, as inside a script."""
        agents = [type(self._reader)] if self._reader else self._candidates
        events = _objects(chunk.decode(errors="replace")) if chunk.startswith(b"{") else []
        return any(agent.is_document(event) for agent in agents for event in events)

    def feed(self, stream: Stream, chunk: bytes) -> None:
        splitter = self._splitters[stream]
        lines = splitter.whole_lines(chunk) if self._reader or self._candidates else b""
        if self._reader or splitter.amid_object(lines) or self._has_marker(lines):
            with self._lock:
                for item in splitter.items(lines):
                    self._read(item, stream)

    def finish(self) -> None:
        """Read the last lines, which may have no line end."""
        for stream in self._splitters:
            self.feed(stream, b"\n")

    def _has_marker(self, lines: bytes) -> bool:
        return len(lines) > 1 and self._markers.found_in(lines.decode("latin-1"))

    def _read(self, item: Event | str, stream: Stream) -> None:
        if not self._reader:
            self._reader = next((r() for r in self._candidates if r.recognises(item)), None)
        if self._reader and isinstance(item, str):
            self._reader.read_line(item, stream)
        elif self._reader and isinstance(item, dict):
            self._reader.read_event(item, stream)


class _Splitter:
    """Turns a stream into lines and JSON objects, skipping any too long to hold."""

    def __init__(self) -> None:
        self._line = bytearray()
        self._skipping = False
        self._object: list[str] = []
        self._object_chars = 0
        self._list_indent: str | None = None

    def whole_lines(self, chunk: bytes) -> bytes:
        if self._skipping:
            _, line_end, chunk = chunk.partition(b"\n")
            self._skipping = not line_end
        end = chunk.rfind(b"\n") + 1
        lines = b""
        if end:
            lines, self._line = b"".join((self._line, chunk[:end])), bytearray()
        self._line += chunk[end:]
        if len(self._line) > MAX_EVENT_BYTES:
            self._line, self._skipping = bytearray(), True
        return lines

    def amid_object(self, lines: bytes) -> bool:
        return bool(self._object) or lines.endswith((b"{\n", b"{\r\n"))

    def items(self, lines: bytes) -> Iterator[Event | str]:
        """Every line, and after it any objects that it completes."""
        for line in plain_text(lines.decode("utf-8-sig", errors="replace")).split("\n")[:-1]:
            yield line
            yield from _objects(self._json_ending_at(self._out_of_list(line)))

    def _out_of_list(self, line: str) -> str:
        """A line of an indented list, as it would be if each object stood alone."""
        if line.rstrip() in ("[", "]") and not self._object:
            self._list_indent = "" if line[0] == "[" else None
        elif self._list_indent is not None:
            self._list_indent = self._list_indent or line[: len(line) - len(line.lstrip())]
            line = line.removeprefix(self._list_indent)
            return line.rstrip().removesuffix(",") if line[:1] in ("{", "}") else line
        return line

    def _json_ending_at(self, line: str) -> str:
        """An indented object opens and closes in the first column."""
        if line.startswith("{") or (line.startswith("[{") and not self._object):
            self._object, self._object_chars = [], 0
            if line.rstrip().endswith(("}", "]")):
                return line
        elif not self._object:
            return ""
        self._object.append(line)
        self._object_chars += len(line) + 64
        if line.startswith("}") or self._object_chars > MAX_EVENT_BYTES:
            whole, self._object = "\n".join(self._object), []
            return whole
        return ""


def _objects(text: str) -> list[Event]:
    try:
        value = json.loads(text) if text else None
    except (ValueError, RecursionError):
        return []
    values = value if isinstance(value, list) else [value]
    return [value for value in values if isinstance(value, dict)]
