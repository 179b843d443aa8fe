"""Codex. Its transcript tells the steps, and its output some of the retries.

It shows none of those that `request_max_retries` allows, so a count of none is left unknown.
"""

import re
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from nexuscore.agents.program import Options
from nexuscore.agents.reader import Reader
from nexuscore.agents.steps import Span, Status, Step, Tokens, just_now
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
    text,
    text_of,
    with_status,
)
from nexuscore.git import repo_of_remote
from nexuscore.lazy import regex
from nexuscore.reporting.usage import tier_of
from nexuscore.taxonomy import Stream

_USAGE = ("input_tokens", "output_tokens", "cached_input_tokens", "cache_write_input_tokens")
_RETRY = regex(r"Re-?connecting\W[^(]*(?:\((.*)\))?|(.*); retrying \d+/\d+")
_BANNER = regex(r"OpenAI Codex v(\d\S*)")
_COMMAND_ENDED = regex(r" (succeeded|exited -?\d+) in \d\S*s:")
_EXIT_CODE = regex(r'(?:Process exited with code |^Exit code: |"exit_code":)(-?\d+)', re.M)
_DENIED = regex(r"rejected by|[Rr]ejected\(|approval policy|blocked by policy|patch rejected")
_REFUSED_BY_SANDBOX = regex(r"Read-only file system|sandbox denied|failed in sandbox")
_TOOL_ERROR = regex(r"unsupported call|failed to parse|\w+ (verification )?failed")
_SCRIPT_ENDED = regex(r"Script (completed|running|failed|terminated)")
_TOOL_OF_ITEM = {
    "command_execution": "exec_command",
    "file_change": "apply_patch",
    "web_search": "web_search",
}
# A transcript writes the same kinds as `CommandExecution`.
_TOOL_OF_RECORD = {kind.title().replace("_", ""): tool for kind, tool in _TOOL_OF_ITEM.items()}
_PARENT_FIELDS = ("parent_thread_id", "session_id")
# A UUID of version 7, which sorts by its time.
_ORDERED_ID = regex(r"[0-9a-f]{8}-[0-9a-f]{4}-7")
_ROLLOUT = regex(r"rollout-.*-([0-9a-f-]{36})\.jsonl")
_COPYING_GAP_S = 1
_DAY_S = 86_400
_STATUS_OF_ITEM: dict[object, Status] = {"failed": "failed", "declined": "denied"}


class CodexTranscript(Transcript):
    folder = ".codex/sessions"
    names_its_process = True

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._has_usage_records = False
        self._last_total: object = None
        self._tier: dict[str, str] = {}
        # When the model last wrote something, for a count that comes only after its tools.
        self._spoke_at: float | None = None
        # The latest record's time, for as long as the records are copies of a parent's.
        self._copied_at: float | None = None
        self._first_own_ordinal: int | None = None
        # In code mode, the call of a running script that has yet to show a tool.
        self._script: str | None = None

    @classmethod
    def folders(cls, launch: Launch) -> list[Path]:
        home = launch.folder("CODEX_HOME", ".codex")
        return [home / "sessions", home / "archived_sessions"]

    @classmethod
    def paths(cls, launch: Launch, session_id: str | None) -> Iterable[Path]:
        sessions = cls.folders(launch)[0]
        return sessions.glob(f"*/*/*/rollout-*-{session_id}.jsonl") if session_id else ()

    @classmethod
    def session_of(cls, launch: Launch) -> str | None:
        """It keeps its transcript open, and those of its subagents, which are newer."""
        from nexuscore.process.descendants import open_files

        names = sorted(path.name for path in open_files(launch.pid)) if launch.pid else []
        return next((found[1] for name in names if (found := _ROLLOUT.fullmatch(name))), None)

    @classmethod
    def recognises(cls, record: Event) -> bool:
        return record.get("type") == "session_meta" and "payload" in record

    def refresh(self) -> None:
        super().refresh()
        for path in self._neighbours() if not self.parent_id else ():
            family = {each.summary.session_id for each in (self, *self.subagents.values())}
            if path not in self.subagents and _parent_of(path) in family - {None}:
                self.subagents[path] = CodexTranscript(path)
            if subagent := self.subagents.get(path):
                subagent.refresh()
                self.include(subagent)

    def _neighbours(self) -> Iterator[Path]:
        """The sessions begun on the same days, oldest first. Folders are named in local time."""
        if not (self.first_at and self.last_at and self.path.match("sessions/*/*/*/*")):
            return
        for at in range(int(self.first_at) - _DAY_S, int(self.last_at) + 2 * _DAY_S, _DAY_S):
            folder = self.path.parents[3] / time.strftime("%Y/%m/%d", time.gmtime(at))
            yield from sorted(folder.glob("rollout-*.jsonl"))

    def read_record(self, record: Event) -> None:
        summary, at = self.summary, moment(record.get("timestamp"))
        body = mapping(record.get("payload"))
        match kind := body.get("type") or record.get("type"):
            case "session_meta" if not summary.session_id:
                self._read_meta(body, at)
            case "session_meta" if body.get("id") != summary.session_id and not summary.steps:
                self._copied_at = at
            case "turn_context" | "thread_settings_applied":
                self._is_copy(record, at)
                settings = mapping(body.get("thread_settings")) or body
                summary.model = text(settings.get("model")) or summary.model
                self._tier = tier_of(settings) or (self._tier if settings is body else {})
            case _ if self._is_copy(record, at):
                so_far = mapping(body.get("info")).get("total_token_usage")
                self._last_total = so_far or self._last_total
            case "task_started" | "user_message":
                self.advance(at)
                self.prompted(None)
            case "token_usage_record":
                self._has_usage_records = True
                key, model = text(body.get("response_id")), text(body.get("model"))
                self._answered(key, body.get("usage"), self.advance(at), model, tier_of(body))
            case "token_count" if not self._has_usage_records:
                self._read_count(mapping(body.get("info")), record.get("timestamp"))
            case "task_complete" | "error":
                self.advance(at)
                error = mapping(body.get("error")) or body
                summary.error = text(error.get("message")) or summary.error
                summary.answer = text(body.get("last_agent_message")) or summary.answer or ""
            case "turn_aborted":
                summary.answer = None
            case "item_completed":
                self._read_item(mapping(body.get("item")), moment(body.get("started_at_ms")), at)
            case "function_call_output" | "custom_tool_call_output":
                self._read_output(text(body.get("call_id")), text_of(body.get("output")), at)
            case _:
                self._read_response(kind, body, at)

    def _is_copy(self, record: Event, at: float | None) -> bool:
        """A fork or a subagent begins with its parent's records, all written at once."""
        if self._copied_at is None:
            return False
        body, own_id = mapping(record.get("payload")), self.summary.session_id or ""
        if self._first_own_ordinal is not None and "ordinal" in record:
            is_own = (count(record["ordinal"]) or 0) >= self._first_own_ordinal
        else:
            turn_id = text(body.get("turn_id")) or ""
            is_later_turn = all(map(_ORDERED_ID.match, (turn_id, own_id))) and turn_id > own_id
            has_paused = (at or 0) - self._copied_at >= _COPYING_GAP_S
            is_own = body.get("thread_id") == own_id or is_later_turn or has_paused
        self._copied_at = None if is_own else at or self._copied_at
        return not is_own

    def _read_meta(self, meta: Event, at: float | None) -> None:
        git, source = mapping(meta.get("git")), meta.get("source")
        remote = text(git.get("repository_url"))
        self.advance(at)
        self.summary.session_id = text(meta.get("id"))
        self.summary.version, self.cwd = text(meta.get("cli_version")), text(meta.get("cwd"))
        self.context = {"branch": text(git.get("branch")), "commit": text(git.get("commit_hash"))}
        self.context["repo"] = remote and repo_of_remote(remote)
        if source:
            is_scheduled = meta.get("thread_source") == "automation"
            self.is_interactive = source in ("cli", "vscode") and not is_scheduled
        subagent = mapping(source).get("subagent")
        spawn = mapping(mapping(subagent).get("thread_spawn"))
        if subagent:
            parents = (spawn.get("parent_thread_id"), *map(meta.get, _PARENT_FIELDS))
            self.parent_id = next(filter(None, map(text, parents)), self.summary.session_id)
        self._copied_at = at if spawn or meta.get("forked_from_id") else None
        self._first_own_ordinal = count(meta.get("subagent_history_start_ordinal"))

    def _read_response(self, kind: object, item: Event, at: float | None) -> None:
        summary = self.summary
        if kind in ("function_call", "custom_tool_call", "local_shell_call"):
            arguments = parse(str(item.get("arguments")).encode(errors="replace"))
            name, key = text(item.get("name")) or "shell", text(item.get("call_id"))
            summary.steps.tool_started(key, name, arguments or {}, at)
            summary.answer, self._script = None, key if name == "exec" else self._script
        elif kind == "web_search_call":
            key = text(item.get("id")) or f"{summary.session_id} search {at}"
            summary.steps.tool_started(key, "web_search", {}, at)
            summary.steps.tool_ended(key, _status_of(item), at)
            summary.answer = None
        elif kind == "message" and item.get("role") == "assistant":
            is_aside = item.get("phase") == "commentary"
            summary.answer = None if is_aside else text_of(item.get("content"))
        elif kind == "reasoning":
            summary.answer = None
        else:
            return
        self._spoke_at = at

    def _read_item(self, item: Event, began: float | None, at: float | None) -> None:
        """In code mode the tools run inside a script, and only these items tell how they ended."""
        steps, key = self.summary.steps, text(item.get("id"))
        if not (name := _TOOL_OF_RECORD.get(str(item.get("type"))) or text(item.get("tool"))):
            return
        if key not in steps.by_key:
            if name == "web_search" and not self._script:
                # The provider ran it, and it is among the model's own items.
                return
            # The first tool of a script takes the script's place.
            key, self._script = self._script or key, None
            command = items(item.get("command"))[-1:] or item.get("command")
            steps.tool_started(key, name, {"command": command}, began or at)
        status = _status_of(item)
        if status == "failed" and _REFUSED_BY_SANDBOX.search(str(item.get("aggregated_output"))):
            status = "denied"
        steps.tool_ended(key, status, at)

    def _read_output(self, key: str | None, output: str, at: float | None) -> None:
        steps, status = self.summary.steps, _tool_status(output[:2000])
        self.advance(at)
        step = steps.by_key.get(key)
        if not (step and step.status != "running" and output.startswith("Script ")):
            steps.tool_ended(key, status, at)
        elif status != "succeeded" and step.status == "succeeded":
            # The script failed after its tool had run.
            steps.add(f"{key} script", Step("tool", "exec", status, at, at))
        self._script = None if key == self._script else self._script

    def _read_count(self, info: Event, stamp: object) -> None:
        """Older versions state only this, and repeat it whenever their rate limits change."""
        if (so_far := info.get("total_token_usage")) and so_far != self._last_total:
            self._last_total = so_far
            began, ended = self.advance(moment(stamp))
            if self._spoke_at and began and self._spoke_at < began:
                began, ended = None, self._spoke_at
            key, self._spoke_at = f"{self.summary.session_id} {stamp} {so_far}", None
            self._answered(key, info.get("last_token_usage"), (began, ended), None, {})

    def _answered(
        self, key: str | None, usage: object, span: Span, model: str | None, tier: dict[str, str]
    ) -> None:
        tokens = Tokens(*(count(mapping(usage).get(name)) for name in _USAGE))
        model = model or self.summary.model
        self.summary.steps.model_answered(key, model, tokens, span, extras=tier or self._tier)


def _parent_of(path: Path) -> str | None:
    with suppress(OSError):
        return _parent_named_in(path, path.stat().st_mtime_ns)
    return None


@lru_cache(maxsize=4096)
def _parent_named_in(path: Path, changed_ns: int) -> str | None:
    start = CodexTranscript(path)
    return start.parent_id if start.identify() else None


class Codex(Reader):
    name = "codex"
    programs = ("codex",)
    markers = (b'"thread.started"', b'"turn.')
    private_paths = (".codex",)
    transcript = CodexTranscript
    telemetry_sources = ("codex_exec", "codex_cli_rs", "codex-tui", "codex-app-server")
    session_attribute = "conversation.id"
    version_attribute = "app.version"
    options = Options(
        switches=(
            "--cloud --strict-config --oss --approve-for-me "
            "--dangerously-bypass-approvals-and-sandbox --dangerously-bypass-hook-trust "
            "--worktree --skip-git-repo-check --trust --ephemeral --ignore-user-config "
            "--ignore-rules --json -h --help -V --version --full-auto --yolo --search --last "
            "--all"
        ),
        values=(
            "-c --config --enable --disable --env --remote --remote-auth-token-env -m --model "
            "--local-provider -p --profile -s --sandbox -C --cd --add-dir --thread-source "
            "--cyber-access-program --output-schema --color -o --output-last-message"
        ),
        lists="-i --image",
        replaced="--last --all -i --image --worktree",
    )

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
        # A session that began in a worktree goes back to it.
        before = [word for word in arguments[: place + 1] if word != "--worktree"]
        options, words = cls.options.split(arguments[place + 1 :])
        resumed = [*before, *options, "resume", session_id, prompt]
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
                tokens = [record.count(f"{name}_token_count") for name in names]
                return replace(call, tokens=tokens, tier=record.text("service_tier"))
            case "codex.tool_decision":
                is_denied = record.text("decision") in ("denied", "abort")
                return record.tool(tool, "denied" if is_denied else "running", key, "arguments")
            case "codex.tool_result":
                ended = _tool_status(output := (record.text("output") or "")[:2000])
                if ended == "succeeded" and _SCRIPT_ENDED.match(output):
                    # Each tool that the script called has a record of its own.
                    return None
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
                summary.steps.tool_ended(key, _status_of(item), time.time())


def _status_of(item: Event) -> Status:
    return _STATUS_OF_ITEM.get(text(item.get("status")), "succeeded")


def _tool_status(output: str) -> Status:
    if (script := _SCRIPT_ENDED.match(output)) and script[1] in ("failed", "terminated"):
        return "denied" if _DENIED.search(output) else "failed"
    exited = _EXIT_CODE.search(output)
    if exited and exited[1] != "0":
        return "denied" if _REFUSED_BY_SANDBOX.search(output) else "failed"
    if not exited and _DENIED.search(output[:300]):
        return "denied"
    return "failed" if _TOOL_ERROR.match(output) else "succeeded"
