"""Qwen Code. Its JSON imitates Claude Code's, but its input tokens include the cached ones.

Some versions report a provider's refusal as a success, with the error as the answer.
"""

import json
import re
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from nexuscore.agents.program import Options, flag_value
from nexuscore.agents.reader import Reader
from nexuscore.agents.steps import Status, Tokens, just_now
from nexuscore.agents.transcript import Launch, Transcript
from nexuscore.diagnosis.parsers.events import Finding
from nexuscore.foreign_json import (
    Event,
    count,
    items,
    mapping,
    moment,
    seconds,
    text,
    text_of,
    with_status,
)
from nexuscore.lazy import regex
from nexuscore.taxonomy import Stream

_USAGE = ("input_tokens", "output_tokens", "cache_read_input_tokens")
_API_ERROR = regex(r"\[(API Error: .*)\]", re.DOTALL)
_EXIT_CODE = regex(r"^Exit Code: [1-9]", re.MULTILINE)
_DENIED = regex(r"permission was declined|requires user approval|denied by")


class QwenTranscript(Transcript):
    folder = ".qwen/projects"
    shows_retries = True

    @classmethod
    def folders(cls, launch: Launch) -> list[Path]:
        variable = "QWEN_RUNTIME_DIR" if launch.env.get("QWEN_RUNTIME_DIR") else "QWEN_HOME"
        return [launch.folder(variable, ".qwen") / "projects"]

    @classmethod
    def paths(cls, launch: Launch, session_id: str | None) -> Iterable[Path]:
        project = "*" if session_id else re.sub(r"[^A-Za-z0-9]", "-", str(launch.cwd))
        return cls.folders(launch)[0].glob(f"{project}/chats/{session_id or '*'}.jsonl")

    @classmethod
    def recognises(cls, record: Event) -> bool:
        has_content = "parts" in mapping(record.get("message")) or "systemPayload" in record
        return has_content and {"sessionId", "uuid"} <= record.keys()

    def read_record(self, record: Event) -> None:
        summary, at = self.summary, moment(record.get("timestamp"))
        summary.session_id = summary.session_id or text(record.get("sessionId"))
        summary.version = text(record.get("version")) or summary.version
        self.cwd = self.cwd or text(record.get("cwd"))
        self.context["branch"] = text(record.get("gitBranch"))
        parts = list(map(mapping, items(mapping(record.get("message")).get("parts"))))
        match record.get("type") if not record.get("forkedFrom") else None:
            case "user":
                self.advance(at)
                # It does not note its mode, so a second prompt is the only sign of a person.
                is_another = bool(self.prompt and summary.answer and not record.get("subtype"))
                self.is_interactive = self.is_interactive or is_another
                self.prompted(text_of(parts))
            case "assistant":
                self._read_answer(parts, at)
            case "tool_result":
                self.advance(at)
                for result in (mapping(part.get("functionResponse")) for part in parts):
                    response = mapping(result.get("response"))
                    status = _tool_status(response.get("output"), response.get("error"))
                    summary.steps.tool_ended(text(result.get("id")), status, at)
            case "system":
                event = mapping(mapping(record.get("systemPayload")).get("uiEvent"))
                self._read_call(event, text(record.get("uuid")), at)

    def _read_answer(self, parts: list[Event], at: float | None) -> None:
        calls = [call for part in parts if (call := mapping(part.get("functionCall")))]
        for call in calls:
            name, arguments = text(call.get("name")), mapping(call.get("args"))
            self.summary.steps.tool_started(text(call.get("id")), name, arguments, at)
        said = text_of([part for part in parts if not part.get("thought")])
        self.summary.answer = None if calls else said

    def _read_call(self, event: Event, own_key: str | None, at: float | None) -> None:
        """Every model call is noted so, also a subagent's and one that failed."""
        summary, kind = self.summary, str(event.get("event.name")).removeprefix("qwen-code.")
        if kind not in ("api_response", "api_error"):
            return
        self.advance(at)
        model, span = (
            text(event.get("model")),
            (at and at - (seconds(event.get("duration_ms")) or 0), at),
        )
        # After the answer it may still do housekeeping, such as updating its memory.
        if is_main := summary.answer is None and not event.get("subagent_name"):
            summary.note_call()
            summary.model = summary.model or model
        if kind == "api_error":
            said = f"API Error: {text(event.get('error_message')) or 'no message'}"
            error = with_status(said, event.get("status_code"))
            summary.steps.model_failed(model, error, span, own_key)
            summary.error = error if is_main else summary.error
        else:
            names = ("input", "output", "cached_content")
            tokens = Tokens(*(count(event.get(f"{name}_token_count")) for name in names))
            key = text(event.get("response_id")) or own_key
            summary.steps.model_answered(key, model, tokens, span)


class QwenCode(Reader):
    name = "qwen"
    programs = ("qwen", "qwen-code")
    markers = (b'"qwen_code_version"',)
    session_flags = ("--session-id", "--resume", "-r")
    private_paths = (".qwen",)
    transcript = QwenTranscript
    options = Options(
        switches=(
            "--telemetry --telemetry-log-prompts -d --debug --bare --chat-recording -s --sandbox "
            "-y --yolo --checkpointing --acp --experimental-lsp -l --list-extensions "
            "--openai-logging --screen-reader --include-partial-messages -c --continue -v "
            "--version -h --help"
        ),
        values=(
            "--telemetry-target --telemetry-otlp-endpoint --telemetry-otlp-protocol "
            "--telemetry-outfile --proxy -m --model -p --prompt -i --prompt-interactive "
            "--system-prompt --append-system-prompt --sandbox-image --approval-mode --channel "
            "--mcp-config --openai-logging-dir --openai-api-key --openai-base-url --input-format "
            "-o --output-format --json-fd --json-file --json-schema --input-file -r --resume "
            "--session-id --max-session-turns --auth-type"
        ),
        lists=(
            "--allowed-mcp-server-names --allowed-tools -e --extensions --include-directories "
            "--add-dir --core-tools --exclude-tools --disabled-slash-commands"
        ),
        prompts="-p --prompt",
        replaced="-c --continue -r --resume --session-id --fork-session",
    )

    @classmethod
    def recognises(cls, item: Event | str) -> bool:
        return "qwen_code_version" in mapping(item)

    @classmethod
    def prints_one_document(cls, argv: Sequence[str]) -> bool:
        return flag_value(argv, "--output-format", "-o") == "json"

    @classmethod
    def keeps_session(cls, argv: Sequence[str]) -> bool:
        return "--no-chat-recording" not in argv and flag_value(argv, "--chat-recording") != "false"

    @classmethod
    def resume(cls, arguments: Sequence[str], session_id: str, prompt: str) -> list[str] | None:
        options, _ = cls.options.split(arguments)
        is_driven = flag_value(options, "--input-format") == "stream-json"
        return None if is_driven else ["-p", prompt, "--resume", session_id, *options]

    @classmethod
    def finding_in(cls, event: Event) -> Finding | None:
        is_result = event.get("type") == "result" and not event.get("is_error")
        refusal = _API_ERROR.match(text(event.get("result")) or "") if is_result else None
        return Finding.of("ended", refusal[1]) if refusal else None

    def read_event(self, event: Event, stream: Stream) -> None:
        summary, message = self.summary, mapping(event.get("message"))
        blocks = list(map(mapping, items(message.get("content"))))
        match event.get("type"):
            case "system" if self.recognises(event):
                summary.session_id = text(event.get("session_id"))
                summary.version = text(event["qwen_code_version"])
                summary.model = text(event.get("model"))
            case "assistant":
                # It prints a reply in parts, and the last has the usage.
                if (tokens := _tokens(message.get("usage"))).input:
                    key, model = text(message.get("id")), text(message.get("model"))
                    summary.steps.model_answered(key, model, tokens, just_now())
                for call in (block for block in blocks if block.get("type") == "tool_use"):
                    name, arguments = text(call.get("name")), mapping(call.get("input"))
                    summary.steps.tool_started(text(call.get("id")), name, arguments, time.time())
            case "user":
                for result in (block for block in blocks if block.get("type") == "tool_result"):
                    error = (text_of(result.get("content")) or "error") * bool(
                        result.get("is_error")
                    )
                    status = _tool_status(None, error)
                    summary.steps.tool_ended(text(result.get("tool_use_id")), status, time.time())
            case "result" if "is_error" in event:
                self._read_result(event)

    def _read_result(self, result: Event) -> None:
        summary = self.summary
        summary.session_id = summary.session_id or text(result.get("session_id"))
        summary.answer, summary.error = text(result.get("result")) or "", None
        if refusal := _API_ERROR.match(summary.answer):
            summary.error = refusal[1]
        elif result["is_error"]:
            said = text(mapping(result.get("error")).get("message")) or text(summary.answer)
            summary.error = said or f"Qwen Code reported an error ({text(result.get('subtype'))})"
        if result.get("structured_result") is not None:
            summary.answer = json.dumps(result["structured_result"])
        denials = map(mapping, items(result.get("permission_denials")))
        summary.denied_tools = [text(each.get("tool_name")) or "a tool" for each in denials]
        if not summary.steps:
            summary.tokens = {None: _tokens(result.get("usage"))}


def _tool_status(output: object, error: object) -> Status:
    if _DENIED.search(text(error) or ""):
        return "denied"
    return "failed" if error or _EXIT_CODE.search(text(output) or "") else "succeeded"


def _tokens(usage: object) -> Tokens:
    return Tokens(*(count(mapping(usage).get(name)) for name in _USAGE))
