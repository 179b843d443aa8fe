"""opencode. Its database tells the steps, and its log the retries."""

import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from nexuscore.agents.program import Options
from nexuscore.agents.reader import Reader
from nexuscore.agents.steps import Span, Status, Tokens, total
from nexuscore.agents.summary import AgentSummary
from nexuscore.agents.telemetry import Observation, Record
from nexuscore.agents.transcript import Launch, Transcript
from nexuscore.diagnosis.parsers.events import Finding
from nexuscore.foreign_json import (
    Event,
    count,
    dollars,
    mapping,
    moment,
    parse,
    text,
    with_status,
)
from nexuscore.lazy import regex
from nexuscore.taxonomy import Stream

_DENIED = regex(r"rejected permission|specified a rule which prevents")
_STREAM_ERROR = regex(
    r'timestamp=(\S+) .*"stream error".* modelID=(\S+) session\.id=(\S+) small=false'
    r'.* error\.error="?(?:AI_\w+: )?(.*?)"?$'
)
_LOG_TAIL_BYTES = 1024 * 1024
_OWN_ROWS = "session_id IN (SELECT id FROM session WHERE :id IN (id, parent_id))"


class OpencodeTranscript(Transcript):
    shows_retries = True

    def __init__(self, path: Path, session_id: str = "", cwd: str = "", version: str = "") -> None:
        super().__init__(path)
        self.summary = AgentSummary(version or None, session_id=session_id, internal_retries=0)
        self.cwd, self._read_to_ms = cwd, 0
        self._log = path.parent / "log" / "opencode.log"
        with suppress(OSError):
            self._offsets[self._log] = max(0, self._log.stat().st_size - _LOG_TAIL_BYTES)

    @classmethod
    def candidates(cls, launch: Launch, session_id: str | None) -> Iterable[Self]:
        path = launch.folder("XDG_DATA_HOME", ".local", "share") / "opencode" / "opencode.db"
        which = "id = :id" if session_id else "parent_id IS NULL AND time_created >= :since"
        query = f"SELECT id, directory, version FROM session WHERE {which}"
        return [cls(path, *row) for row in _rows(path, query, id=session_id, since=launch.at * 1e3)]

    @property
    def key(self) -> object:
        return self.summary.session_id

    def refresh(self) -> None:
        summary = self.summary
        for line in self.new_lines(self._log):
            logged = b'"stream error"' in line and _STREAM_ERROR.match(
                line.decode(errors="replace")
            )
            if logged and logged[3] == summary.session_id:
                summary.model = summary.model or logged[2]
                summary.will_retry(logged[4], (None, moment(logged[1])))
        query = " UNION ALL ".join(
            f"SELECT time_updated, id, session_id, data FROM {table} "
            f"WHERE {_OWN_ROWS} AND time_updated >= :since"
            for table in ("message", "part")
        )
        rows = _rows(
            self.path, f"{query} ORDER BY 1", id=summary.session_id, since=self._read_to_ms
        )
        for self._read_to_ms, key, session_id, data in rows:
            self._read_row(key, parse(data.encode()) or {}, session_id == summary.session_id)

    def _read_row(self, key: str, row: Event, is_main: bool) -> None:
        summary, times = self.summary, mapping(row.get("time"))
        if row.get("type") == "text" and not times:
            self.prompt = self.prompt or (text(row.get("text")) or "").strip('"')[:2000]
        elif row.get("role") == "assistant":
            model = text(row.get("modelID"))
            summary.model = summary.model or model
            span = moment(times.get("created")), moment(times.get("completed"))
            if row.get("finish"):
                _read_usage(summary, key, model, row, span)
                summary.error = None if is_main else summary.error
            elif (error := _error(row)) and mapping(row["error"]).get("name") == "APIError":
                self._drop_logged(span[1])
                summary.steps.model_failed(model, error, span, key)
                summary.error = error if is_main else summary.error
        elif row.get("type") == "tool" or is_main:
            _read_part(summary, row)

    def _drop_logged(self, at: float | None) -> None:
        """The error that ends a call for good is in the log too, where it looks like a retry."""
        steps = self.summary.steps.by_key
        for key in [k for k, s in steps.items() if s.will_retry and 0 <= (at or 0) - s.at < 1]:
            del steps[key]
            self.summary.internal_retries = (self.summary.internal_retries or 1) - 1


class Opencode(Reader):
    name = "opencode"
    programs = ("opencode", "opencode-ai")
    markers = (b'"sessionID"',)
    session_flags = ("--session", "-s")
    private_paths = (".local/share/opencode",)
    transcript = OpencodeTranscript
    states_costs = True
    telemetry_sources = ("opencode",)
    options = Options(
        switches=(
            "-h --help -v --version --print-logs --pure -c --continue --fork --thinking -i "
            "--interactive --auto --share --dangerously-skip-permissions"
        ),
        values=(
            "--log-level --command -s --session -m --model --agent --format --title --attach -p "
            "--password -u --username --dir --port --variant"
        ),
        lists="-f --file",
        replaced="-c --continue -s --session --fork -f --file --command",
    )

    @classmethod
    def recognises(cls, item: Event | str) -> bool:
        event = mapping(item)
        return {"type", "sessionID", "timestamp"} <= event.keys()

    @classmethod
    def resume(cls, arguments: Sequence[str], session_id: str, prompt: str) -> list[str] | None:
        if "run" not in arguments:
            return None
        place = arguments.index("run")
        options, _ = cls.options.split([*arguments[:place], *arguments[place + 1 :]])
        return ["run", *options, "--session", session_id, prompt]

    @classmethod
    def observe(cls, record: Record) -> Observation | None:
        if record.name == "ai.toolCall":
            exit_code = mapping(record.json("ai.toolCall.result").get("metadata")).get("exit")
            status: Status = "failed" if exit_code or record.error is not None else "succeeded"
            status = "denied" if _DENIED.search(record.error or "") else status
            return record.tool(record.text("ai.toolCall.name"), status, None, "ai.toolCall.args")
        if record.name != "ai.streamText.doStream":
            return None
        call = replace(record.observed("model"), name=record.text("ai.model.id"), earlier_tries=0)
        if record.error is not None:
            return replace(call, status="failed", error=record.error)
        cache = "inputTokenDetails.cache"
        names = ("input", "output", f"{cache}Read", f"{cache}Write")
        tokens = [record.count(f"ai.usage.{name}Tokens") for name in names]
        is_last = record.text("ai.response.finishReason") != "tool-calls"
        return replace(call, tokens=tokens, is_last=is_last)

    @classmethod
    def finding_in(cls, event: Event) -> Finding | None:
        if event.get("type") == "session.error":
            return Finding.of("ended", [event["type"], event.get("error")])
        return None

    def read_event(self, event: Event, stream: Stream) -> None:
        if not self.recognises(event):
            return
        summary, part = self.summary, mapping(event.get("part"))
        summary.session_id = summary.session_id or text(event["sessionID"])
        if event["type"] == "error":
            summary.error = _error(event)
        elif event["type"] == "step_finish":
            summary.error = None
            _read_usage(
                summary, text(part.get("id")), None, part, (None, moment(event["timestamp"]))
            )
        else:
            _read_part(summary, part)


def _read_usage(
    summary: AgentSummary, key: str | None, model: str | None, call: Event, span: Span
) -> None:
    used = mapping(call.get("tokens"))
    read, written = (count(mapping(used.get("cache")).get(name)) for name in ("read", "write"))
    output = total(count(used.get("output")), count(used.get("reasoning")))
    tokens = Tokens(total(count(used.get("input")), read, written), output, read, written)
    # A message lasts until its tools have ended, and the model's part until they began.
    began, ended = span
    tools = [s.started_at for s in summary.steps.of_type("tool") if s.started_at]
    ended = min([at for at in tools if began and at >= began], default=ended)
    # It gives a cost of 0 for a model that it has no price for.
    cost_usd = dollars(call.get("cost")) or None
    summary.steps.model_answered(key, model, tokens, (began, ended), cost_usd=cost_usd)
    summary.is_unfinished = "tool-calls" in (call.get("reason"), call.get("finish"))
    summary.answer = summary.answer or ""


def _read_part(summary: AgentSummary, part: Event) -> None:
    state, key = mapping(part.get("state")), text(part.get("callID"))
    if part.get("type") == "text":
        summary.answer = text(part.get("text")) or ""
    elif part.get("type") == "tool" and (times := mapping(state.get("time"))):
        name, arguments = text(part.get("tool")), mapping(state.get("input"))
        summary.steps.tool_started(key, name, arguments, moment(times.get("start")))
        has_failed = state.get("status") == "error" or mapping(state.get("metadata")).get("exit")
        status: Status = "failed" if has_failed else "succeeded"
        if _DENIED.search(text(state.get("error")) or ""):
            status = "denied"
        if "end" in times:
            summary.steps.tool_ended(key, status, moment(times["end"]))


def _error(holder: Event) -> str | None:
    error = mapping(holder.get("error"))
    data = mapping(error.get("data"))
    message = text(data.get("message")) or text(error.get("name"))
    return message and with_status(message, data.get("statusCode"))


def _rows(path: Path, query: str, **values: object) -> list[Any]:
    address = f"{path.absolute().as_uri()}?mode=ro"
    # Before its tables exist, or while it is locked, there is nothing new.
    with suppress(sqlite3.Error), closing(sqlite3.connect(address, 0.2, uri=True)) as database:
        return database.execute(query, values).fetchall()
    return []
