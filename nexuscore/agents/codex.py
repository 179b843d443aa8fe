"""Codex. Its transcript tells the steps, and its output some of the retries.

It shows none of those that `request_max_retries` allows, so a count of none is left unknown.
"""

import re
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from nexuscore.agents.program import split_arguments
from nexuscore.agents.reader import Reader
from nexuscore.agents.steps import Status, Tokens, just_now
from nexuscore.agents.telemetry import Observation, Record
from nexuscore.agents.transcript import Launch, Transcript
from nexuscore.diagnosis.parsers.events import Finding
from nexuscore.foreign_json import (
    Event,
    count,
    mapping,
    moment,
    parse,
    text,
    text_of,
    with_status,
)
from nexuscore.git import repo_of_remote
from nexuscore.taxonomy import Stream

_USAGE = ("input_tokens", "output_tokens", "cached_input_tokens", "cache_write_input_tokens")
_RETRY = re.compile(r"Re-?connecting\W[^(]*(?:\((.*)\))?|(.*); retrying \d+/\d+")
_BANNER = re.compile(r"OpenAI Codex v(\d\S*)")
_COMMAND_ENDED = re.compile(r" (succeeded|exited -?\d+) in \d\S*s:")
_EXIT_CODE = re.compile(r'(?:Process exited with code |^Exit code: |"exit_code":)(-?\d+)', re.M)
_DENIED = re.compile(r"rejected by|[Rr]ejected\(|approval policy|blocked by policy|patch rejected")
_REFUSED_BY_SANDBOX = re.compile(r"Read-only file system|sandbox denied|failed in sandbox")
_TOOL_ERROR = re.compile(r"unsupported call|failed to parse|\w+ (verification )?failed")
_TOOL_OF_ITEM = {"command_execution": "exec_command", "file_change": "apply_patch"}
_STATUS_OF_ITEM: dict[object, Status] = {"failed": "failed", "declined": "denied"}
_SWITCHES = (
    "--json --full-auto --oss --skip-git-repo-check --yolo --search --last --all "
    "--dangerously-bypass-approvals-and-sandbox --ignore-user-config --ignore-rules"
)


class CodexTranscript(Transcript):
    folder = ".codex/sessions"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._has_usage_records = False
        self._last_total: object = None

    @classmethod
    def paths(cls, launch: Launch, session_id: str | None) -> Iterable[Path]:
        sessions = launch.folder("CODEX_HOME", ".codex") / "sessions"
        return sessions.glob(f"*/*/*/rollout-*-{session_id}.jsonl") if session_id else ()

    @classmethod
    def recognises(cls, record: Event) -> bool:
        return record.get("type") == "session_meta" and "payload" in record

    def read_record(self, record: Event) -> None:
        summary, at = self.summary, moment(record.get("timestamp"))
        body = mapping(record.get("payload"))
        match body.get("type") or record.get("type"):
            case "session_meta" if not summary.session_id:
                self._read_meta(body, at)
            case "turn_context":
                summary.model = text(body.get("model")) or summary.model
            case "task_started" | "user_message":
                self.advance(at)
                self.prompted(None)
            case "function_call" | "custom_tool_call" | "local_shell_call":
                arguments = parse(str(body.get("arguments")).encode(errors="replace"))
                name, key = text(body.get("name")) or "shell", text(body.get("call_id"))
                summary.steps.tool_started(key, name, arguments or {}, at)
                summary.answer = None
            case "function_call_output" | "custom_tool_call_output":
                status = _tool_status(text_of(body.get("output"))[:2000])
                summary.steps.tool_ended(text(body.get("call_id")), status, self.advance(at)[1])
            case "token_usage_record":
                self._has_usage_records = True
                self._answered(text(body.get("response_id")), body.get("usage"), at)
            case "token_count" if not self._has_usage_records:
                self._read_count(mapping(body.get("info")), record.get("timestamp"))
            case "message" if body.get("role") == "assistant" and body.get("phase") != "commentary":
                summary.answer = text_of(body.get("content"))
            case "task_complete" | "error":
                self.advance(at)
                error = mapping(body.get("error")) or body
                summary.error = text(error.get("message")) or summary.error
                summary.answer = text(body.get("last_agent_message")) or summary.answer or ""
            case "turn_aborted":
                summary.answer = None

    def _read_meta(self, meta: Event, at: float | None) -> None:
        git, source = mapping(meta.get("git")), meta.get("source")
        remote = text(git.get("repository_url"))
        self.advance(at)
        self.summary.session_id = text(meta.get("id"))
        self.summary.version, self.cwd = text(meta.get("cli_version")), text(meta.get("cwd"))
        self.context = {"branch": text(git.get("branch")), "commit": text(git.get("commit_hash"))}
        self.context["repo"] = remote and repo_of_remote(remote)
        self.is_interactive = source in ("cli", "vscode")
        spawn = mapping(mapping(mapping(source).get("subagent")).get("thread_spawn"))
        self.parent_id = text(spawn.get("parent_thread_id"))

    def _read_count(self, info: Event, at: object) -> None:
        """Older versions state only this, and repeat it whenever their rate limits change."""
        if (so_far := info.get("total_token_usage")) and so_far != self._last_total:
            self._last_total = so_far
            self._answered(f"{at} {so_far}", info.get("last_token_usage"), moment(at))

    def _answered(self, key: str | None, usage: object, at: float | None) -> None:
        tokens = Tokens(*(count(mapping(usage).get(name)) for name in _USAGE))
        self.summary.steps.model_answered(key, self.summary.model, tokens, self.advance(at))


class Codex(Reader):
    name = "codex"
    programs = ("codex",)
    markers = (b'"thread.started"', b'"turn.')
    private_paths = (".codex",)
    transcript = CodexTranscript
    telemetry_sources = ("codex_exec", "codex_cli_rs", "codex-tui", "codex-app-server")
    session_attribute = "conversation.id"
    version_attribute = "app.version"

    @classmethod
    def recognises(cls, item: Event | str) -> bool:
        kinds = ("thread.started", "turn.started", "turn.completed", "turn.failed")
        return mapping(item).get("type") in kinds

    @classmethod
    def keeps_session(cls, argv: Sequence[str]) -> bool:
        return "--ephemeral" not in argv

    @classmethod
    def resume(cls, arguments: Sequence[str], session_id: str, prompt: str) -> list[str] | None:
        place = next((i for i, word in enumerate(arguments) if word in ("exec", "e")), None)
        if place is None:
            return None
        images = "-i --image"
        options, words = split_arguments(
            arguments[place + 1 :], switches=_SWITCHES, lists=images, dropped=f"--last {images}"
        )
        resumed = [*arguments[: place + 1], *options, "resume", session_id, prompt]
        return None if words[:1] == ["review"] else resumed

    @classmethod
    def observe(cls, record: Record) -> Observation | None:
        call = replace(record.observed("model"), name=record.text("model"), earlier_tries=0)
        tool, key = record.text("tool_name"), record.text("call_id")
        error, status = record.text("error.message"), record.count("http.response.status_code")
        match record.name:
            case "codex.user_prompt":
                is_interactive = record.text("service.name") != "codex_exec"
                return replace(record.observed("prompt"), is_interactive=is_interactive)
            case "codex.api_request" | "codex.sse_event" | "codex.websocket_request" if error:
                return replace(call, status="failed", error=with_status(error, status))
            case "codex.sse_event" if record.text("input_token_count"):
                names = ("input", "output", "cached", "cache_write")
                return replace(call, tokens=[record.count(f"{n}_token_count") for n in names])
            case "codex.tool_decision":
                is_denied = record.text("decision") in ("denied", "abort")
                return record.tool(tool, "denied" if is_denied else "running", key, "arguments")
            case "codex.tool_result":
                ended = _tool_status((record.text("output") or "")[:2000])
                has_failed = ended == "succeeded" and not record.flag("success")
                return record.tool(tool, "failed" if has_failed else ended, key, "arguments")
        return None

    @classmethod
    def finding_in(cls, event: Event) -> Finding | None:
        if "method" in event and isinstance(params := event.get("params"), dict):
            # Its app server speaks JSON-RPC.
            error = mapping(params.get("turn")).get("error")
            return Finding.of("ended", error) if error else Finding("nothing")
        if event.get("type") == "turn.failed":
            return Finding.of("ended", [event["type"], event.get("error")])
        return Finding("success") if event.get("type") == "turn.completed" else None

    def read_event(self, event: Event, stream: Stream) -> None:
        summary = self.summary
        match event.get("type"):
            case "thread.started":
                summary.session_id = text(event.get("thread_id"))
            case "item.started" | "item.completed":
                self._read_item(mapping(event.get("item")), event["type"] == "item.completed")
            case "error" if not self._is_retry(text(event.get("message")) or ""):
                summary.error = text(event.get("message"))
            case "turn.failed":
                said = text(mapping(event.get("error")).get("message"))
                summary.error = said or summary.error or "Codex reported a failed turn"
            case "turn.completed":
                summary.error, summary.answer = None, summary.answer or ""
                self._read_usage(mapping(event.get("usage")))

    def read_line(self, line: str, stream: Stream) -> None:
        """Without `--json`, a banner names the version, the model and the session."""
        summary, (name, _, value) = self.summary, line.partition(": ")
        if not summary.version and (banner := _BANNER.match(line)):
            summary.version = banner[1]
        elif name == "model" and summary.version:
            summary.model = summary.model or text(value.strip())
        elif name == "session id" and summary.version:
            summary.session_id = summary.session_id or text(value.strip())
        elif name == "ERROR" and stream == "stderr":
            self._is_retry(value)
        elif stream == "stderr" and (ended := _COMMAND_ENDED.match(line)):
            summary.steps.tool_started(key := object(), "exec_command", {}, None)
            status: Status = "succeeded" if ended[1] == "succeeded" else "failed"
            summary.steps.tool_ended(key, status, time.time())

    def _is_retry(self, message: str) -> bool:
        if retry := _RETRY.match(message):
            self.summary.will_retry(retry[1] or retry[2], just_now())
        return bool(retry)

    def _read_usage(self, usage: Event) -> None:
        """The figures are the thread's totals so far, or zeros if the provider gave none."""
        if any(counts := [count(usage.get(key)) for key in _USAGE]):
            self.summary.tokens = {None: Tokens(*counts)}
            self.summary.facts["reasoning_tokens"] = count(usage.get("reasoning_output_tokens"))

    def _read_item(self, item: Event, is_complete: bool) -> None:
        summary, kind, key = self.summary, text(item.get("type")), text(item.get("id"))
        if kind == "error":
            summary.tally("warnings")
            return
        # It went on working, so it got past any error before this.
        summary.error = None
        if kind == "agent_message":
            summary.answer = text(item.get("text"))
        elif name := _TOOL_OF_ITEM.get(kind or "") or text(item.get("tool")):
            summary.steps.tool_started(key, name, item, time.time())
            if is_complete:
                status = _STATUS_OF_ITEM.get(text(item.get("status")), "succeeded")
                summary.steps.tool_ended(key, status, time.time())


def _tool_status(output: str) -> Status:
    exited = _EXIT_CODE.search(output)
    if exited and exited[1] != "0":
        return "denied" if _REFUSED_BY_SANDBOX.search(output) else "failed"
    if not exited and _DENIED.search(output[:300]):
        return "denied"
    return "failed" if _TOOL_ERROR.match(output) else "succeeded"
