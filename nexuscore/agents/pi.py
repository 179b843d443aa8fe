"""pi, which in JSON mode exits with 0 even when the provider has refused it."""

import re
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from nexuscore.agents.program import Options, flag_value
from nexuscore.agents.reader import Reader
from nexuscore.agents.steps import Span, Status, Tokens, total
from nexuscore.agents.summary import AgentSummary
from nexuscore.agents.transcript import Launch, Transcript
from nexuscore.diagnosis.parsers.events import Finding
from nexuscore.foreign_json import Event, count, dollars, items, mapping, moment, text, text_of
from nexuscore.taxonomy import Stream

_USAGE = ("input", "output", "cacheRead", "cacheWrite")
# These repeat messages that `message_end` has told of.
_REPEATS = ("message_start", "message_update", "turn_end", "agent_end", "auto_retry_end")


class PiTranscript(Transcript):
    folder = ".pi/agent/sessions"
    shows_retries = True
    _forked_at = 0.0

    @classmethod
    def folders(cls, launch: Launch) -> list[Path]:
        return [launch.folder("PI_CODING_AGENT_DIR", ".pi", "agent") / "sessions"]

    @classmethod
    def paths(cls, launch: Launch, session_id: str | None) -> Iterable[Path]:
        name = f"*_{session_id or '*'}.jsonl"
        named = flag_value(launch.argv, "--session-dir")
        if named := named or launch.env.get("PI_CODING_AGENT_SESSION_DIR"):
            return (launch.cwd / named).glob(name)
        if session_id:
            return cls.folders(launch)[0].glob(f"*/{name}")
        project = re.sub(r"[/\\:]", "-", str(launch.cwd).removeprefix("/"))
        return (cls.folders(launch)[0] / f"--{project}--").glob(name)

    @classmethod
    def recognises(cls, record: Event) -> bool:
        return record.get("type") == "session" and {"id", "cwd", "timestamp"} <= record.keys()

    def read_record(self, record: Event) -> None:
        """Its records form a tree. Every branch was paid for, so all are read."""
        summary, at = self.summary, moment(record.get("timestamp"))
        message = mapping(record.get("message"))
        if self.recognises(record):
            self.advance(at)
            summary.session_id, self.cwd = text(record["id"]), text(record["cwd"])
            # A fork begins with copies of its parent's records, which keep their times.
            self._forked_at = (record.get("parentSession") and at) or 0
        elif not message or (at and at < self._forked_at):
            return
        elif message.get("role") == "user":
            self.advance(at)
            # It does not note its mode, so a second prompt is the only sign of a person.
            self.is_interactive = self.is_interactive or bool(self.prompt and summary.answer)
            self.prompted(text_of(message.get("content")))
        else:
            _read_message(summary, message, self.advance(at)[1])


class Pi(Reader):
    name = "pi"
    programs = ("pi", "pi-coding-agent")
    markers = (b'"type":"session"', b'"stopReason"')
    model_flags = ("--model",)
    private_paths = (".pi",)
    transcript = PiTranscript
    states_costs = True
    options = Options(
        switches=(
            "--print -p --continue -c --resume -r --no-session --no-tools -nt --no-builtin-tools "
            "-nbt --no-extensions -ne --no-skills -ns --no-prompt-templates -np --no-themes "
            "--no-context-files -nc --verbose --offline --help -h --version -v"
        ),
        values=(
            "--provider --model --api-key --system-prompt --append-system-prompt --mode --session "
            "--fork --session-dir --models --tools -t --thinking --extension -e --skill "
            "--prompt-template --theme --export --list-models"
        ),
        replaced="-p --print -c --continue -r --resume --session --fork",
    )

    @classmethod
    def recognises(cls, item: Event | str) -> bool:
        event = mapping(item)
        is_answer = "stopReason" in mapping(event.get("message"))
        return PiTranscript.recognises(event) or (event.get("type") == "message_end" and is_answer)

    @classmethod
    def keeps_session(cls, argv: Sequence[str]) -> bool:
        return "--no-session" not in argv

    @classmethod
    def resume(cls, arguments: Sequence[str], session_id: str, prompt: str) -> list[str] | None:
        options, _ = cls.options.split(arguments)
        is_driven = flag_value(options, "--mode") == "rpc"
        return None if is_driven else ["--session", session_id, "-p", prompt, *options]

    @classmethod
    def finding_in(cls, event: Event) -> Finding | None:
        message = mapping(event.get("message"))
        if event.get("type") == "message_end" and "stopReason" in message:
            if message["stopReason"] == "error":
                return Finding.of("ended", message.get("errorMessage"))
            return Finding("success" if message["stopReason"] == "stop" else "nothing")
        if event.get("type") == "auto_retry_start":
            return Finding.of("retry", event.get("errorMessage"))
        return Finding("nothing") if event.get("type") in _REPEATS else None

    def read_event(self, event: Event, stream: Stream) -> None:
        summary = self.summary
        if PiTranscript.recognises(event):
            summary.session_id, summary.internal_retries = text(event["id"]), 0
        elif event.get("type") == "message_end":
            _read_message(summary, mapping(event.get("message")), time.time())


def _read_message(summary: AgentSummary, message: Event, at: float | None) -> None:
    if message.get("role") == "assistant":
        began = moment(message.get("timestamp"))
        _read_answer(summary, message, (began and at and min(began, at), at))
    elif message.get("role") == "toolResult":
        status: Status = "failed" if message.get("isError") else "succeeded"
        summary.steps.tool_ended(text(message.get("toolCallId")), status, at)


def _read_answer(summary: AgentSummary, message: Event, span: Span) -> None:
    model, stop = text(message.get("model")), message.get("stopReason")
    key = text(message.get("responseId")) or (span[0] and f"at {span[0]}")
    usage = mapping(message.get("usage"))
    fresh, output, read, written = (count(usage.get(name)) for name in _USAGE)
    tokens = Tokens(total(fresh, read, written), output, read, written)
    # It gives a cost of 0 for a model that it has no price for.
    cost_usd = dollars(mapping(usage.get("cost")).get("total")) or None
    summary.note_call()
    summary.model, summary.answer = summary.model or model, None
    if stop == "error":
        summary.error = text(message.get("errorMessage")) or "pi reported an error"
        # A reply that was cut off has been paid for.
        paid = {"tokens": tokens, "cost_usd": cost_usd} if tokens.input else {}
        summary.steps.model_failed(model, summary.error, span, key, **paid)
        return
    if stop != "aborted" or tokens.input:
        summary.steps.model_answered(key, model, tokens, span, cost_usd=cost_usd)
    for call in map(mapping, items(message.get("content"))):
        if call.get("type") == "toolCall":
            name, arguments = text(call.get("name")), mapping(call.get("arguments"))
            summary.steps.tool_started(text(call.get("id")), name, arguments, span[1])
    summary.answer = text_of(message.get("content")) if stop == "stop" else None
    summary.is_unfinished = stop == "length"
