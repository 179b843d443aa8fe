"""Gemini CLI. Its transcript tells the steps, and its stderr the retries."""

import re
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from nexuscore.agents.program import Options, flag_value
from nexuscore.agents.reader import Reader
from nexuscore.agents.steps import Status, Tokens, just_now, total
from nexuscore.agents.summary import MAX_ANSWER_CHARS
from nexuscore.agents.telemetry import Observation, Record
from nexuscore.agents.transcript import Launch, Transcript
from nexuscore.diagnosis.parsers.events import Finding
from nexuscore.foreign_json import (
    Event,
    count,
    items,
    mapping,
    moment,
    parse,
    seconds,
    text,
    text_of,
    with_status,
)
from nexuscore.lazy import regex
from nexuscore.taxonomy import Stream

_RETRY = regex(r"Attempt \d+ failed\b:? ?(.*?)\.* Retrying(?: after (\d+)ms)?[^.]*\.* ?(.*)")
# In text mode it exits with 0 after one of these.
_BLOCKED = regex(r"\[ERROR\] (The model response was blocked.*|Invalid stream: .*)")
# Its transcript leaves this out.
_FAILED_CALL = regex(r"Error when talking to Gemini API(?: Full report available at: \S+)?")
_SUMMARY_KEYS = {"session_id", "response", "stats", "error", "warnings"}
_EXIT_CODE = regex(r"^Exit Code: [1-9]", re.MULTILINE)
# Tools that need approval are not offered to the model at all in a run that nobody watches.
_DENIED = regex(r'denied by policy|Tool "(write_file|replace|run_shell_command)" not found')


class GeminiTranscript(Transcript):
    folder = ".gemini/tmp"

    @classmethod
    def folders(cls, launch: Launch) -> list[Path]:
        return [launch.folder("GEMINI_CLI_HOME") / cls.folder]

    @classmethod
    def paths(cls, launch: Launch, session_id: str | None) -> Iterable[Path]:
        home, folder = launch.folder("GEMINI_CLI_HOME") / ".gemini", "*"
        if not session_id:
            with suppress(OSError):
                projects = mapping(
                    mapping(parse((home / "projects.json").read_bytes())).get("projects")
                )
                folder = text(projects.get(str(launch.cwd))) or ""
            if folder in ("", "*"):
                return ()
        return home.glob(f"tmp/{folder}/chats/session-*{(session_id or '')[:8]}.jsonl")

    @classmethod
    def recognises(cls, record: Event) -> bool:
        return {"sessionId", "projectHash"} <= record.keys()

    def files(self) -> Iterable[Path]:
        yield self.path
        if self.summary.session_id:
            yield from sorted((self.path.parent / self.summary.session_id).glob("*.jsonl"))

    def read_record(self, record: Event) -> None:
        summary, is_main = self.summary, self._file == self.path
        for message in items(record.get("messages")):
            self.read_record(mapping(message))
        if "sessionId" in record and is_main:
            summary.session_id = text(record["sessionId"])
            self.parent_id = self.path.parent.name if record.get("kind") == "subagent" else None
            with suppress(OSError, ValueError):
                self.cwd = (self.path.parents[1] / ".project_root").read_text("utf-8").strip()
        said, at = text_of(record.get("content")), moment(record.get("timestamp"))
        # It rewinds its session when it is told to stop.
        summary.is_rewound |= is_main and "$rewindTo" in record
        match record.get("type"):
            # Without a model, it is a note that Gemini CLI wrote itself.
            case "gemini" if record.get("model") or record.get("tokens"):
                self._read_answer(record, at, is_main=is_main)
            case "user":
                self.advance(at)
                if is_main and said and not said.startswith(("<session_context>", "/")):
                    # It does not note its mode, so a second prompt is the only sign of a person.
                    is_another = self.prompt not in (None, said[:2000])
                    self.is_interactive = self.is_interactive or is_another
                    self.prompted(said)
            case "error" if is_main:
                summary.error = said or None

    def _read_answer(self, message: Event, at: float | None, *, is_main: bool) -> None:
        """A message is written again each time that one of its tools moves on."""
        summary, used = self.summary, mapping(message.get("tokens"))
        model, key = text(message.get("model")), text(message.get("id"))
        tokens = _summed({**used, "prompt": used.get("input"), "candidates": used.get("output")})
        summary.steps.model_answered(key, model, tokens, self.advance(at))
        calls = list(map(mapping, items(message.get("toolCalls"))))
        for call in calls:
            name, call_key = text(call.get("name")), text(call.get("id"))
            summary.steps.tool_started(call_key, name, mapping(call.get("args")), at)
            if call.get("status") in ("success", "error", "cancelled"):
                results = (mapping(r).get("functionResponse") for r in items(call.get("result")))
                response = mapping(mapping(next(results, None)).get("response"))
                status = _tool_status(call["status"], response.get("output"), response.get("error"))
                summary.steps.tool_ended(call_key, status, moment(call.get("timestamp")))
        if is_main:
            summary.model, summary.error = summary.model or model, None
            said = text_of(message.get("content"))
            summary.answer = None if calls or (message.get("thoughts") and not said) else said


class GeminiCli(Reader):
    name = "gemini"
    programs = ("gemini", "gemini-cli")
    markers = (b'"session_id"', b'"stats"', b'"response"', b"talking to Gemini API")
    private_paths = (".gemini",)
    transcript = GeminiTranscript
    session_flags = ("--session-id", "--resume", "-r")
    telemetry_sources = ("gemini-cli",)
    version_attribute = ""  # `service.version` is that of Node.js.
    options = Options(
        switches=(
            "-d --debug --skip-trust -s --sandbox -y --yolo --acp --experimental-acp -l "
            "--list-extensions --list-models --list-sessions --screen-reader --raw-output "
            "--accept-raw-output-risk -v --version -h --help"
        ),
        values=(
            "-m --model -p --prompt -i --prompt-interactive -w --worktree --approval-mode "
            "--policy --admin-policy --allowed-mcp-server-names --allowed-tools -e --extensions "
            "-r --resume --session-file --session-id --delete-session --include-directories -o "
            "--output-format"
        ),
        prompts="-p --prompt",
        replaced="-r --resume --session-id --session-file",
    )

    def __init__(self) -> None:
        super().__init__()
        self._retries_in_summary = 0

    @classmethod
    def recognises(cls, item: Event | str) -> bool:
        if isinstance(event := item, str):
            return bool(_FAILED_CALL.match(event))
        match event.get("type"):
            case "init":
                return {"session_id", "model"} <= event.keys()
            case "result":
                return "status" in event and "total_tokens" in mapping(event.get("stats"))
        has_stats = "models" in mapping(event.get("stats"))
        return has_stats or ("session_id" in event and _is_failure(event))

    @classmethod
    def prints_one_document(cls, argv: Sequence[str]) -> bool:
        return flag_value(argv, "--output-format", "-o") == "json"

    @classmethod
    def is_document(cls, event: Event) -> bool:
        return "type" not in event and cls.recognises(event)

    @classmethod
    def resume(cls, arguments: Sequence[str], session_id: str, prompt: str) -> list[str] | None:
        options, _ = cls.options.split(arguments)
        # Such a session is filed under its worktree, and is not found from here.
        is_elsewhere = any(word.partition("=")[0] in ("-w", "--worktree") for word in options)
        return None if is_elsewhere else ["-p", prompt, "--resume", session_id, *options]

    @classmethod
    def observe(cls, record: Record) -> Observation | None:
        call = replace(record.observed("model"), name=record.text("model"), earlier_tries=0)
        call = replace(call, is_main=record.text("role") in (None, "main"))
        match record.name:
            case "gemini_cli.user_prompt":
                return replace(record.observed("prompt"), is_interactive=record.flag("interactive"))
            case "gemini_cli.api_error":
                error = with_status(
                    record.text("error") or "API error", record.count("status_code")
                )
                return replace(call, status="failed", error=error)
            case "gemini_cli.api_response":
                names = ("input", "output", "thoughts", "cached_content")
                sent, output, thoughts, cached = (record.count(f"{n}_token_count") for n in names)
                said = record.text("response_text")
                is_last = '"functionCall":' not in said if said else None
                return replace(
                    call, tokens=(sent, total(output, thoughts), cached), is_last=is_last
                )
            case "gemini_cli.tool_call":
                has_failed = not record.flag("success") or record.json("metadata").get("exitCode")
                ended = "error" if has_failed else None
                ended = "cancelled" if record.text("decision") == "reject" else ended
                status = _tool_status(ended, None, record.text("error"))
                return record.tool(record.text("function_name"), status, None, "function_args")
        return None

    @classmethod
    def finding_in(cls, event: Event) -> Finding | None:
        if event.get("type") != "result" or "status" not in event:
            return None
        if event["status"] == "error" or event.get("is_error"):
            return Finding.of("ended", {"error": event.get("error") or event.get("result")})
        return Finding("success")

    def read_event(self, event: Event, stream: Stream) -> None:
        summary = self.summary
        if self.recognises(event):
            summary.session_id = text(event.get("session_id")) or summary.session_id
        match event.get("type"):
            case "init":
                summary.model = text(event.get("model"))
                summary.internal_retries = summary.internal_retries or 0
            case "message" if event.get("role") == "assistant":
                summary.error = None
                if len(said := summary.answer or "") <= MAX_ANSWER_CHARS:
                    content = event.get("content")
                    summary.answer = said + (content if isinstance(content, str) else "")
            case "tool_use":
                summary.error, summary.answer = None, ""
                name, arguments = text(event.get("tool_name")), mapping(event.get("parameters"))
                summary.steps.tool_started(text(event.get("tool_id")), name, arguments, time.time())
            case "tool_result":
                error = mapping(event.get("error")).get("message")
                status = _tool_status(event.get("status"), event.get("output"), error)
                summary.steps.tool_ended(text(event.get("tool_id")), status, time.time())
            case "error" if event.get("severity") != "warning":
                summary.error = text(event.get("message"))
            case "result" if "status" in event:
                self._read_result(event)
            # In text mode the model's own answer may be an object with such keys.
            case None if self.recognises(event) or (stream == "stderr" and _is_failure(event)):
                self._read_summary(event)

    def read_line(self, line: str, stream: Stream) -> None:
        if stream == "stderr" and (retry := _RETRY.match(line)):
            # Both streams can tell of the same retries.
            self.summary.internal_retries = len(self.summary.steps.of_type("model"))
            error = f"{retry[1].removeprefix('with ')} {retry[3]}".strip()
            self.summary.will_retry(error, just_now(), seconds(int(retry[2])) if retry[2] else None)
            self._know_of_retries(self._retries_in_summary)
        elif stream == "stderr" and (blocked := _BLOCKED.match(line)):
            self.summary.error = blocked[1]
        elif failed := _FAILED_CALL.match(line):
            self.summary.printed_error = line[failed.end() :].strip() or failed[0]

    def _read_result(self, result: Event) -> None:
        summary, stats = self.summary, mapping(result.get("stats"))
        if result.get("status") == "error":
            summary.error = _error(result) or summary.error or "Gemini CLI reported an error"
        # At its turn limit it can stop with an error and no answer, and still claim success.
        elif summary.answer:
            summary.error = None
        models = mapping(stats.get("models")).items() or [(None, stats)]
        summary.tokens = {name: _streamed(mapping(used)) for name, used in models}
        summary.answer = summary.answer or ""
        # A failure is given the duration 0, whatever it took.
        summary.facts["duration_ms"] = count(stats.get("duration_ms")) or None
        summary.facts["tool_calls"] = count(stats.get("tool_calls"))

    def _read_summary(self, document: Event) -> None:
        summary, stats = self.summary, mapping(document.get("stats"))
        summary.error = _error(document)
        summary.answer = text(document.get("response")) or ""
        models = {name: mapping(model) for name, model in mapping(stats.get("models")).items()}
        summary.tokens = {name: _summed(mapping(m.get("tokens"))) for name, m in models.items()}
        summary.facts["tool_calls"] = count(mapping(stats.get("tools")).get("totalCalls"))
        errors = total(*(count(mapping(m.get("api")).get("totalErrors")) for m in models.values()))
        if errors is not None:
            self._retries_in_summary = max(0, errors - bool(summary.error))
            self._know_of_retries(self._retries_in_summary)

    def _know_of_retries(self, retries: int) -> None:
        self.summary.internal_retries = max(self.summary.internal_retries or 0, retries)


def _tool_status(status: object, output: object, error: object) -> Status:
    if status == "cancelled" or _DENIED.search(text(error) or ""):
        return "denied"
    return "failed" if status == "error" or _EXIT_CODE.search(text(output) or "") else "succeeded"


def _is_failure(event: Event) -> bool:
    return bool(_error(event)) and event.keys() <= _SUMMARY_KEYS


def _error(event: Event) -> str | None:
    error = mapping(event.get("error"))
    message = text(error.get("message")) or text(error.get("type"))
    return message and with_status(message, error.get("code"))


def _summed(tokens: Event) -> Tokens:
    output = total(count(tokens.get("candidates")), count(tokens.get("thoughts")))
    return Tokens(count(tokens.get("prompt")), output, count(tokens.get("cached")))


def _streamed(stats: Event) -> Tokens:
    """Here `output_tokens` leaves out thinking, which shows only in the total."""
    sent, output = count(stats.get("input_tokens")), count(stats.get("output_tokens"))
    everything = count(stats.get("total_tokens"))
    if sent is not None and everything is not None:
        output = max(output or 0, everything - sent)
    return Tokens(sent, output, count(stats.get("cached")))
