"""Claude Code. Its transcript tells every step and retry, in any output format."""

import json
import re
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from nexuscore.agents.program import Options, flag_value
from nexuscore.agents.reader import Reader
from nexuscore.agents.steps import Span, Status, Tokens, just_now, total
from nexuscore.agents.summary import AgentSummary
from nexuscore.agents.telemetry import Observation, Record
from nexuscore.agents.transcript import Launch, Transcript
from nexuscore.diagnosis.parsers.events import Finding
from nexuscore.foreign_json import (
    Event,
    count,
    dollars,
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
from nexuscore.reporting.usage import tier_of
from nexuscore.taxonomy import Stream

_MODEL_USAGE = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
_USAGE = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_NOT_A_MODEL = "<synthetic>"
_DENIED = regex(r"requested permissions? to|(requires|needs) approval|Permission to use \w+")
_INTERACTIVE = ("cli", "claude-vscode", "claude-desktop")
_NOT_AN_ANSWER = ("thinking", "redacted_thinking", "server_tool_use")
_UNFINISHED = ("tool_use", "pause_turn", "max_tokens")
_NO_PROMPT = ("<command-", "<local-command-", "<task-notification", "<bash-")
_ONLY_ITS_OWN = frozenset({"claude_code_version", "total_cost_usd", "modelUsage"})


class ClaudeTranscript(Transcript):
    shows_retries = True
    names_its_process = True
    folder = ".claude/projects"
    markers = (
        b'"assistant"',
        b'"user"',
        b'"api_error"',
        b'"max_turns_reached"',
        b'"queue-op',
        b'"pr-link"',
    )
    _opened_at: float | None = None

    @classmethod
    def folders(cls, launch: Launch) -> list[Path]:
        return [launch.folder("CLAUDE_CONFIG_DIR", ".claude") / "projects"]

    @classmethod
    def paths(cls, launch: Launch, session_id: str | None) -> Iterable[Path]:
        [projects] = cls.folders(launch)
        if session_id:
            return projects.glob(f"*/{session_id}.jsonl")
        return (projects / re.sub(r"[^A-Za-z0-9]", "-", str(launch.cwd))).glob("*.jsonl")

    @classmethod
    def session_of(cls, launch: Launch) -> str | None:
        notes = launch.folder("CLAUDE_CONFIG_DIR", ".claude") / "sessions"
        with suppress(OSError):
            session = mapping(parse((notes / f"{launch.pid}.json").read_bytes()))
            # An older note is that of an earlier process with the same id.
            if (moment(session.get("startedAt")) or 0) >= launch.at:
                return text(session.get("sessionId"))
        return None

    @classmethod
    def recognises(cls, record: Event) -> bool:
        return {"sessionId", "type", "uuid"} <= record.keys()

    def files(self) -> Iterable[Path]:
        return [self.path, *sorted(self.path.with_suffix("").glob("subagents/**/agent-*.jsonl"))]

    def read_record(self, record: Event) -> None:
        summary, kind = self.summary, record.get("type")
        if (stop := mapping(record.get("attachment"))).get("type") == "max_turns_reached":
            summary.error = f"Reached max turns ({count(stop.get('maxTurns'))})"
        at = moment(record.get("timestamp"))
        if kind == "pr-link":
            summary.pull_request = text(record.get("prUrl"))
        if self._opened_at is None:
            self._opened_at = (kind == "queue-operation" and at) or 0
        if kind not in ("assistant", "user") and record.get("subtype") != "api_error":
            return
        # A fork begins with copies of its parent's records, which keep their times.
        if record.get("forkedFrom") or (at and at < self._opened_at - 1):
            return
        span = self.advance(at)
        is_main = self._file == self.path and not record.get("isSidechain")
        if self._file == self.path:
            self._read_context(record, is_main)
        if kind == "assistant":
            _read_answer(summary, record, span, is_main=is_main)
        elif kind == "system":
            error, wait_s = mapping(record.get("error")), seconds(record.get("retryInMs"))
            words = _words_in(error) or _words_in(mapping(record.get("cause")))
            words = words or ("no message" if error.get("status") else "Connection error")
            said = with_status(f"API Error: {words}", error.get("status"))
            summary.will_retry(said, span, wait_s, text(record.get("uuid")))
            self.advance(span[1] and span[1] + (wait_s or 0))
        elif not _read_tool_results(summary, record, span[1]) and is_main:
            said = text_of(mapping(record.get("message")).get("content"))
            is_own = record.get("isMeta") or record.get("isCompactSummary")
            if not is_own and not said.startswith(_NO_PROMPT):
                self.prompted(said)

    def _read_context(self, record: Event, is_main: bool) -> None:
        self.summary.session_id = text(record.get("sessionId")) or self.summary.session_id
        self.parent_id = None if is_main or self.prompt else self.summary.session_id
        self.summary.version = text(record.get("version")) or self.summary.version
        self.cwd = self.cwd or text(record.get("cwd"))
        self.context["branch"] = text(record.get("gitBranch"))
        if entrypoint := record.get("entrypoint"):
            self.is_interactive = self.is_interactive or entrypoint in _INTERACTIVE


class ClaudeCode(Reader):
    name = "claude"
    programs = ("claude", "claude-code")
    markers = (b'"session_id"', b'"num_turns"')
    model_flags = ("--model",)
    session_flags = ("--session-id", "--resume", "-r")
    private_paths = (".claude", ".claude.json")
    is_imitated = True
    transcript = ClaudeTranscript
    telemetry_sources = (
        "claude-code",
        "com.anthropic.claude_code.events",
        "com.anthropic.claude_code.tracing",
    )
    options = Options(
        switches=(
            "--allow-account-switch --allow-dangerously-skip-permissions --ax-screen-reader --bg "
            "--background --bare --brief --chrome -c --continue --dangerously-skip-permissions "
            "--desktop --disable-slash-commands --exclude-dynamic-system-prompt-sections "
            "--fork-session --forward-subagent-text -h --help --ide --include-hook-events "
            "--include-partial-messages --no-chrome --no-session-persistence -p --print "
            "--replay-user-messages --restricted --safe-mode --strict-mcp-config --tmux --verbose "
            "-v --version --mcp-debug"
        ),
        values=(
            "--agent --agents --append-system-prompt --autocompact --cloud -d --debug "
            "--debug-file --effort --environment --fallback-model --from-pr --input-format "
            "--json-schema --max-budget-usd --model -n --name --output-format --permission-mode "
            "--permission-prompts --plugin-dir --plugin-url --prompt-suggestions --remote-control "
            "--remote-control-session-name-prefix -r --resume --session-id --setting-sources "
            "--settings --system-prompt --system-prompt-snapshot --teleport -w --worktree "
            "--max-turns --resume-session-at --permission-prompt-tool --system-prompt-file "
            "--append-system-prompt-file --max-thinking-tokens"
        ),
        lists=(
            "--add-dir --allowedTools --allowed-tools --betas --disallowedTools "
            "--disallowed-tools --file --mcp-config --tools"
        ),
        replaced=(
            "-p --print -c --continue -r --resume --session-id --fork-session --resume-session-at "
            "-w --worktree --tmux --from-pr --teleport"
        ),
    )

    @classmethod
    def recognises(cls, item: Event | str) -> bool:
        event = mapping(item)
        if event.get("type") == "result":
            return {"is_error", "num_turns"} <= event.keys()
        return event.get("type") == "system" and {"subtype", "session_id"} <= event.keys()

    @classmethod
    def prints_one_document(cls, argv: Sequence[str]) -> bool:
        return flag_value(argv, "--output-format") == "json"

    @classmethod
    def is_document(cls, event: Event) -> bool:
        return event.get("type") == "result" and cls.recognises(event)

    @classmethod
    def keeps_session(cls, argv: Sequence[str]) -> bool:
        return "--no-session-persistence" not in argv

    @classmethod
    def resume(cls, arguments: Sequence[str], session_id: str, prompt: str) -> list[str] | None:
        if flag_value(arguments, "--input-format") == "stream-json":
            return None
        # A session that began in a worktree goes back to it.
        options, _ = cls.options.split(arguments)
        return ["-p", prompt, "--resume", session_id, *options]

    @classmethod
    def observe(cls, record: Record) -> Observation | None:
        tool = record.text("tool_name"), record.text("tool_use_id")
        match record.name.removeprefix("claude_code."):
            case "user_prompt":
                return record.observed("prompt")
            case "interaction":
                return record.observed("end")
            case "api_request" | "api_error" | "llm_request":
                return _observe_call(record)
            case "tool_decision" | "tool.blocked_on_user":
                status: Status = "denied" if record.text("decision") == "reject" else "running"
            case "tool_result" | "tool.execution":
                status = "succeeded" if record.flag("success") else "failed"
            case _:
                return None
        return record.tool(tool[0], status, tool[1], "tool_input")

    @classmethod
    def finding_in(cls, event: Event) -> Finding | None:
        if event.get("type") == "result" and "status" not in event:
            return _failure_in(event) if _has_failed(event) else Finding("success")
        if event.get("subtype") == "api_retry":
            said = f"API error {event.get('error_status')}: {event.get('error')}"
            return Finding.of("retry", said)
        if event.get("type") == "assistant" and event.get("error"):
            said = text_of(mapping(event.get("message")).get("content"))
            return Finding.of("error", [event["error"], said])
        return None

    def read_event(self, event: Event, stream: Stream) -> None:
        summary = self.summary
        summary.session_id = text(event.get("session_id")) or summary.session_id
        self.is_certain |= not _ONLY_ITS_OWN.isdisjoint(event)
        match event.get("type"), event.get("subtype"):
            case "system", "init":
                summary.version = text(event.get("claude_code_version"))
                summary.model = text(event.get("model"))
                summary.internal_retries = summary.internal_retries or 0
            case "system", "api_retry":
                status, wait_ms = count(event.get("error_status")), event.get("retry_delay_ms")
                said = f"{status} {text(event.get('error'))}" if status else "Connection error"
                summary.will_retry(f"API Error: {said}", just_now(), seconds(wait_ms))
                summary.tally("retry_wait_ms", count(wait_ms) or 0)
            case "rate_limit_event", _:
                limit = mapping(event.get("rate_limit_info"))
                is_hit = limit.get("status") == "rejected"
                summary.resets_at = moment(limit.get("resetsAt")) if is_hit else None
            case "assistant", _:
                if calls := _read_answer(summary, event, just_now(), is_main=False):
                    summary.tally("tool_calls", calls)
            case "user", _:
                _read_tool_results(summary, event, time.time())
            case "result", subtype if subtype or "is_error" in event:
                self._read_result(event)

    def _read_result(self, result: Event) -> None:
        """A result's figures are running totals, so the last one replaces any before it."""
        summary = self.summary
        summary.error = _error(result)
        summary.answer = text(result.get("result")) or ""
        if result.get("structured_output") is not None:
            summary.answer = json.dumps(result["structured_output"])
        summary.cost_usd = dollars(result.get("total_cost_usd"))
        # It counts each tool's result as a turn, so only the lowest counts are of model calls.
        turns = summary.facts["num_turns"] = count(result.get("num_turns"))
        summary.turns = turns if turns in (0, 1) else None
        summary.facts["duration_ms"] = count(result.get("duration_ms"))
        denials = list(map(mapping, items(result.get("permission_denials"))))
        summary.denied_tools = [text(each.get("tool_name")) or "a tool" for each in denials]
        for each in denials:
            summary.steps.tool_ended(text(each.get("tool_use_id")), "denied", None)
        killed = mapping(mapping(result.get("subagent_stats")).get("killed"))
        on_a_tool = result.get("stop_reason") == "tool_use" and "structured_output" not in result
        summary.is_unfinished = on_a_tool or bool(count(killed.get("system")))
        # `usage` leaves out subagents, so it serves only when there is nothing better.
        summary.tokens = {
            model: _tokens(usage, _MODEL_USAGE)
            for model, usage in mapping(result.get("modelUsage")).items()
            if model != _NOT_A_MODEL
        } or {None: _tokens(result.get("usage"), _USAGE)}


def _observe_call(record: Record) -> Observation:
    """Only a span, or the error that it gives up on, tells of a call's retries."""
    source = record.text("query_source") or record.text("query_source_safe") or "sdk"
    attempt, stop = record.count("attempt"), record.text("stop_reason")
    call = replace(
        record.observed("model"),
        name=record.text("model"),
        earlier_tries=attempt and attempt - 1,
        is_main=source.startswith(("sdk", "repl_main")),
        is_interactive=source.startswith("repl"),
    )
    if error := record.text("error") or record.error:
        said = with_status(f"API Error: {error}", record.count("status_code"))
        return replace(call, status="failed", error=said, is_last=True)
    names = ("input", "output", "cache_read", "cache_creation")
    fresh, output, read, written = (record.count(f"{name}_tokens") for name in names)
    return replace(
        call,
        tokens=(total(fresh, read, written), output, read, written),
        key=record.text("gen_ai.response.id"),
        cost_usd=dollars(record.attributes.get("cost_usd")),
        is_last=stop not in ("tool_use", "pause_turn") if stop else None,
    )


def _read_answer(summary: AgentSummary, record: Event, span: Span, *, is_main: bool) -> int:
    """Take in one block of a model's message, and count the tools that it calls."""
    message = mapping(record.get("message"))
    model, key, usage = text(message.get("model")), text(message.get("id")), message.get("usage")
    blocks = list(map(mapping, items(message.get("content"))))
    if record.get("isApiErrorMessage") or (model == _NOT_A_MODEL and record.get("error")):
        error = with_status(text_of(blocks), record.get("apiErrorStatus"))
        summary.steps.model_failed(summary.model, error, span, key)
        summary.error = error if is_main else summary.error
    if model == _NOT_A_MODEL:
        return 0
    tokens = _tokens(usage, _USAGE)
    if not message.get("stop_reason") and "session_id" in record:
        # On stdout, a message that has not ended has only a placeholder here.
        tokens = replace(tokens, output=None)
    _read_side_calls(summary, key, model, mapping(usage), span)
    summary.steps.model_answered(key, model, tokens, span, extras=_priced_extras(mapping(usage)))
    _read_server_tools(summary, blocks, span[1])
    calls = [block for block in blocks if block.get("type") == "tool_use"]
    for call in calls:
        name, arguments = text(call.get("name")), mapping(call.get("input"))
        summary.steps.tool_started(text(call.get("id")), name, arguments, span[1])
    if is_main:
        is_mid_thought = blocks and blocks[-1].get("type") in _NOT_AN_ANSWER
        goes_on = calls or is_mid_thought or message.get("stop_reason") in _UNFINISHED
        summary.model, summary.error = summary.model or model, None
        summary.answer = None if goes_on else text_of(blocks)
    return len(calls)


def _read_side_calls(
    summary: AgentSummary, key: str | None, model: str | None, usage: Event, span: Span
) -> None:
    """A message's own counts leave out the advisor that it asked, and a compaction."""
    for number, part in enumerate(map(mapping, items(usage.get("iterations")))):
        if part.get("type") in ("advisor_message", "compaction"):
            name, tokens = text(part.get("model")) or model, _tokens(part, _USAGE)
            own_key = key and f"{key}:{number}"
            summary.steps.model_answered(own_key, name, tokens, span, extras=_priced_extras(part))


def _read_server_tools(summary: AgentSummary, blocks: list[Event], at: float | None) -> None:
    """Tools that the provider runs within a message, such as a web search."""
    for block in blocks:
        if block.get("type") == "server_tool_use":
            summary.steps.tool_started(text(block.get("id")), text(block.get("name")), {}, at)
            summary.steps.tool_ended(text(block.get("id")), "succeeded", at)
        elif str(mapping(block.get("content")).get("type")).endswith("_error"):
            summary.steps.tool_ended(text(block.get("tool_use_id")), "failed", at)


def _words_in(error: Event) -> str | None:
    """Older versions keep the whole response, with the provider's words deep inside."""
    for _ in range(4):
        if words := text(error.get("formatted")) or text(error.get("message")):
            return words
        if not (inner := mapping(error.get("error")) or mapping(error.get("cause"))):
            break
        error = inner
    return text(error.get("code")) or text(error.get("type"))


def _read_tool_results(summary: AgentSummary, record: Event, at: float | None) -> bool:
    blocks = map(mapping, items(mapping(record.get("message")).get("content")))
    results = [block for block in blocks if block.get("type") == "tool_result"]
    for result in results:
        status: Status = "failed" if result.get("is_error") else "succeeded"
        said = text_of(result.get("content"))[:500] if status == "failed" else ""
        is_refusal = _DENIED.search(said) and not said.startswith("Exit code")
        if record.get("toolDenialKind") or is_refusal:
            status = "denied"
        summary.steps.tool_ended(text(result.get("tool_use_id")), status, at)
    return bool(results)


def _priced_extras(usage: Event) -> dict[str, int | str]:
    amounts = {
        "cache_write_1h_tokens": mapping(usage.get("cache_creation")).get(
            "ephemeral_1h_input_tokens"
        ),
        "web_searches": mapping(usage.get("server_tool_use")).get("web_search_requests"),
    }
    counts = {name: amount for name, value in amounts.items() if (amount := count(value))}
    return {**counts, **tier_of(usage)}


def _has_failed(result: Event) -> bool:
    return result.get("is_error") is True or str(result.get("subtype")).startswith("error")


def _failure_in(result: Event) -> Finding:
    subtype = text(result.get("subtype")) or ""
    # After a turn limit and the like, `result` holds the model's last words.
    words = None if subtype.startswith("error_max") else result.get("result")
    error = result.get("error") or result.get("errors") or words or subtype
    found = Finding.of("ended", {"error": error, "status": result.get("api_error_status")})
    named = subtype.startswith("error") and subtype != found.message
    return replace(found, message=f"{subtype}: {found.message}") if named else found


def _error(result: Event) -> str | None:
    if not _has_failed(result):
        return None
    subtype = text(result.get("subtype")) or ""
    said = "; ".join(filter(None, map(text, items(result.get("errors")))))
    message = said or text(result.get("result")) or f"Claude Code reported an error ({subtype})"
    return with_status(message, result.get("api_error_status"))


def _tokens(usage: object, keys: tuple[str, ...]) -> Tokens:
    fresh, output, cache_read, cache_write = (count(mapping(usage).get(key)) for key in keys)
    return Tokens(total(fresh, cache_read, cache_write), output, cache_read, cache_write)
