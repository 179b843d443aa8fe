"""Chooses a reader for a command, and feeds it the output as it passes."""

import importlib
import json
import pkgutil
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

from nexuscore import agents
from nexuscore.agents.program import flag_value, program_names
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
    ordered = sorted(found, key=lambda reader: (reader.is_imitated, reader.name))
    return {reader.name: reader for reader in ordered}


def reader_choice(agent: str | None) -> str:
    """What a user's name for an agent means to a `Listener`. Any name but a known one is `auto`."""
    name = (agent or "").lower()
    known = (reader.name for reader in readers().values() if name in reader.programs)
    return NONE if name == NONE else next(known, AUTO)


def agent_of(argv: Sequence[str], executable: str = "") -> type[Reader] | None:
    names = program_names(argv, executable)
    return next((each for each in readers().values() if not names.isdisjoint(each.programs)), None)


@dataclass(frozen=True)
class Output:
    """What the output has told of one session."""

    agent: type[Reader]
    summary: AgentSummary
    at: float
    """When it began."""


class Listener:
    """Listens to one attempt. `agent` is a reader's name, `auto` or `none`."""

    def __init__(self, argv: Sequence[str], agent: str = AUTO) -> None:
        self._argv = argv
        own = agent_of(argv)
        self._named = own if agent == AUTO else readers().get(agent)
        self.is_an_agent = bool(own) and own is self._named
        """The command is the agent itself, so all of its output is one session's."""
        self.is_listening = agent != NONE
        self._reader = self._named() if self._named else None
        self._began_at = {self._reader: 0.0} if self._reader else {}
        self._by_session: dict[str, Reader] = {}
        known = readers().values() if agent == AUTO else filter(None, [self._named])
        self._candidates = list(known)
        markers = {marker for reader in self._candidates for marker in reader.markers}
        self._markers = Pattern(*(marker.decode().replace(".", r"\.") for marker in markers))
        self._splitters: dict[Stream, _Splitter] = {"stdout": _Splitter(), "stderr": _Splitter()}
        self._lock = threading.Lock()

    @property
    def agent(self) -> type[Reader] | None:
        return type(self._reader) if self._reader else None

    def outputs(self) -> list[Output]:
        """A copy of what has been told so far."""
        with self._lock:
            return [Output(type(r), self._summary_of(r), at) for r, at in self._began_at.items()]

    def summary(self) -> AgentSummary | None:
        """That of the latest session."""
        return outputs[-1].summary if (outputs := self.outputs()) else None

    def _summary_of(self, reader: Reader) -> AgentSummary:
        summary = replace(reader.summary, steps=Steps(reader.summary.steps))
        summary.agent = reader.name if reader.is_certain or self._named else None
        if not summary.model and self.is_an_agent:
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
        if not self.is_an_agent:
            self._reader = self._reader_for(item, stream)
        if reader := self._reader:
            _pass(item, stream, reader)
            if session_id := reader.summary.session_id:
                self._by_session[session_id] = reader

    def _reader_for(self, item: Event | str, stream: Stream) -> Reader | None:
        """A script's output can hold many sessions, in turn or mixed."""
        for value in item.values() if isinstance(item, dict) else ():
            known = self._by_session.get(value) if isinstance(value, str) else None
            if known and not known.has_ended:
                return known
        agent = next((each for each in self._candidates if each.recognises(item)), None)
        if not agent or (type(self._reader) is agent and not self._is_another(item, stream)):
            return self._reader
        self._began_at[reader := agent()] = time.time()
        return reader

    def _is_another(self, item: Event | str, stream: Stream) -> bool:
        """Whether this begins another session of the agent that is being read."""
        assert self._reader
        so_far, alone = self._reader.summary, type(self._reader)()
        if isinstance(item, str):
            return bool(so_far.version or so_far.printed_error or so_far.session_id)
        _pass(item, stream, alone)
        return self._reader.has_ended or bool(so_far.session_id and alone.summary.session_id)


def _pass(item: Event | str, stream: Stream, reader: Reader) -> None:
    if isinstance(item, str):
        reader.read_line(item, stream)
    else:
        reader.read_event(item, stream)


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
