"""GitHub Copilot CLI. Its transcript tells the steps, and only its JSON output the retries."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from nexuscore.agents.program import Options
from nexuscore.agents.reader import Reader
from nexuscore.agents.steps import Span, Status, Tokens
from nexuscore.agents.summary import AgentSummary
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
    with_status,
)
from nexuscore.taxonomy import Stream

_USAGE = ("inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens")
_SPAN_USAGE = ("input", "output", "cache_read.input", "cache_creation.input")
_FAMILIES = ("session.", "assistant.", "model.", "tool.", "user.")
_DENIED = ("denied", "rejected")


class CopilotTranscript(Transcript):
    folder = ".copilot/session-state"
    names_its_process = True

    @classmethod
    def folders(cls, launch: Launch) -> list[Path]:
        return [launch.folder("COPILOT_HOME", ".copilot") / "session-state"]

    @classmethod
    def paths(cls, launch: Launch, session_id: str | None) -> Iterable[Path]:
        return cls.folders(launch)[0].glob(f"{session_id or '*'}/events.jsonl")

    @classmethod
    def session_of(cls, launch: Launch) -> str | None:
        for lock in cls.folders(launch)[0].glob(f"*/inuse.{launch.pid}.lock"):
            with suppress(OSError):
                # An older lock is that of an earlier process with the same id.
                if lock.stat().st_mtime >= launch.at:
                    return lock.parent.name
        return None

    @classmethod
    def recognises(cls, record: Event) -> bool:
        return record.get("type") == "session.start" and "sessionId" in mapping(record.get("data"))

    def read_record(self, record: Event) -> None:
        summary, data = self.summary, mapping(record.get("data"))
        at = moment(record.get("timestamp"))
        match record.get("type"):
            case "session.start":
                self.advance(at)
                place = mapping(data.get("context"))
                summary.session_id = text(data.get("sessionId"))
                summary.version = text(data.get("copilotVersion"))
                summary.model, self.cwd = text(data.get("selectedModel")), text(place.get("cwd"))
                names = {"repo": "repository", "branch": "branch", "commit": "headCommit"}
                self.context = {ours: text(place.get(theirs)) for ours, theirs in names.items()}
            case "user.message" if "agentId" not in record:
                self.advance(at)
                # It does not note its mode, so a second prompt is the only sign of a person.
                is_another = bool(self.prompt and summary.answer and not data.get("source"))
                self.is_interactive = self.is_interactive or is_another
                self.prompted(text(data.get("content")))
            case "session.usage_record":
                usage = mapping(data.get("usage"))
                key, took_s = text(usage.get("apiCallId")), seconds(usage.get("duration"))
                began, ended = self.advance(at)
                span = ended - took_s if ended and took_s else began, ended
                summary.steps.model_answered(key, text(usage.get("model")), _tokens(usage), span)
            case "session.shutdown" if not any(step.tokens.input for step in summary.steps):
                # Older versions give only these totals.
                models = mapping(data.get("modelMetrics")).items()
                summary.tokens = {name: _tokens(mapping(m).get("usage")) for name, m in models}
            case "assistant.message" | "tool.execution_complete" | "session.error":
                _read_step(summary, record, self.advance(at))
            case "tool.execution_start" | "session.task_complete":
                _read_step(summary, record, (None, at))


class CopilotCli(Reader):
    name = "copilot"
    programs = ("copilot",)
    markers = (b'"parentId"',)
    model_flags = ("--model",)
    session_flags = ("--session-id",)
    private_paths = (".copilot",)
    transcript = CopilotTranscript
    telemetry_sources = ("github-copilot", "github.copilot")
    session_attribute = "gen_ai.conversation.id"
    options = Options(
        switches=(
            "-v --version --fleet --trust-folder -s --silent --disable-client-telemetry "
            "--enable-memory --continue --allow-all-tools --allow-all-paths --disallow-temp-dir "
            "--banner --screen-reader --plain-diff --share-gist --disable-builtin-mcps "
            "--enable-all-github-mcp-tools --allow-all-mcp-server-instructions --allow-all-urls "
            "--allow-all --yolo --autopilot --plan --experimental --acp --remote --remote-export "
            "--assisted-approval --no-custom-instructions --no-auto-update --no-ask-user "
            "--no-color --no-experimental --no-bash-env --no-mouse --no-remote --no-remote-export "
            "--no-eager-powershell-resolution -h --help"
        ),
        values=(
            "-i --interactive -p --prompt --model --reasoning-effort --context --auto-tier "
            "--agent -r --resume -n --name --session-id --connect -C --log-dir "
            "--extension-sdk-path --log-level --stream --output-format --share --add-dir "
            "--attachment --disable-mcp-server --add-github-mcp-toolset --add-github-mcp-tool "
            "--plugin-dir --additional-mcp-config --mcp-github-auth --max-autopilot-continues "
            "--mode --bash-env --mouse --environment-host --environment-compute-id "
            "--dynamic-retrieval --enable-mcp-server --max-ai-credits --usage-output-file"
        ),
        lists=(
            "--allow-tool --deny-tool --available-tools --excluded-tools --secret-env-vars "
            "--allow-url --deny-url"
        ),
        prompts="-p --prompt",
        replaced="-r --resume --continue --session-id --connect -n --name --attachment",
    )

    @classmethod
    def recognises(cls, item: Event | str) -> bool:
        event = mapping(item)
        has_shape = {"id", "parentId", "timestamp", "data"} <= event.keys()
        return has_shape and str(event.get("type")).startswith(_FAMILIES)

    @classmethod
    def resume(cls, arguments: Sequence[str], session_id: str, prompt: str) -> list[str] | None:
        options, _ = cls.options.split(arguments)
        return ["-p", prompt, f"--resume={session_id}", *options]

    @classmethod
    def observe(cls, record: Record) -> Observation | None:
        error = None
        if record.error is not None:
            kind = record.text("error.type") or "model call"
            error = with_status(f"{kind} error", record.count("github.copilot.error_status_code"))
        match record.text("gen_ai.operation.name"):
            case "invoke_agent":
                return replace(record.observed("end"), error=error)
            case "execute_tool":
                name, key = record.text("gen_ai.tool.name"), record.text("gen_ai.tool.call.id")
                status: Status = "failed" if error or _exit_code_in(record) else "succeeded"
                status = "denied" if record.text("error.type") in _DENIED else status
                return record.tool(name, status, key, "gen_ai.tool.call.arguments")
            case "chat":
                model = record.text("gen_ai.response.model") or record.text("gen_ai.request.model")
                call = replace(record.observed("model"), name=model, earlier_tries=0)
                if error:
                    return replace(call, status="failed", error=record.error or error)
                return replace(
                    call,
                    key=record.text("gen_ai.response.id"),
                    tokens=[record.count(f"gen_ai.usage.{name}_tokens") for name in _SPAN_USAGE],
                    is_last="tool_calls"
                    not in (record.text("gen_ai.response.finish_reasons") or ""),
                )
        return None

    @classmethod
    def finding_in(cls, event: Event) -> Finding | None:
        if event.get("type") == "result" and {"sessionId", "exitCode"} <= event.keys():
            return Finding("nothing" if event["exitCode"] else "success")
        data = mapping(event.get("data"))
        if event.get("type") == "session.error" and "errorType" in data:
            return Finding.of("ended", [data["errorType"], _error(data)])
        if event.get("type") == "model.call_failure":
            return Finding.of("retry", _error(data))
        return Finding("nothing") if cls.recognises(event) else None

    def read_event(self, event: Event, stream: Stream) -> None:
        summary, data = self.summary, mapping(event.get("data"))
        span = None, moment(event.get("timestamp"))
        match event.get("type"):
            case "result" if "sessionId" in event:
                summary.session_id, self.has_ended = text(event["sessionId"]), True
                premium_requests = mapping(event.get("usage")).get("premiumRequests")
                summary.facts["premium_requests"] = count(premium_requests) or None
            case "model.call_start":
                summary.model = summary.model or text(data.get("model"))
                summary.internal_retries = summary.internal_retries or 0
            case "model.call_failure":
                summary.will_retry(_error(data), span)
            case "session.autopilot_stopped" if data.get("reason") != "task_complete":
                reason = text(data.get("reason")) or "no reason given"
                stopped = f"Reached max turns or another limit: autopilot stopped ({reason})"
                summary.error = summary.error or stopped
            case _:
                _read_step(summary, event, span)


def _read_step(summary: AgentSummary, event: Event, span: Span) -> None:
    """These events are in both the output and the transcript."""
    steps, data, is_main = summary.steps, mapping(event.get("data")), "agentId" not in event
    match event.get("type"):
        case "assistant.message":
            key, model = (
                text(data.get("apiCallId") or data.get("messageId")),
                text(data.get("model")),
            )
            if key not in steps.by_key:
                steps.model_answered(key, model or summary.model, Tokens(), span)
            if is_main:
                summary.model, summary.error = summary.model or model, None
                said = text(data.get("content")) or ""
                summary.answer = None if items(data.get("toolRequests")) else said
        case "tool.execution_start":
            name, arguments = text(data.get("toolName")), mapping(data.get("arguments"))
            steps.tool_started(text(data.get("toolCallId")), name, arguments, span[1])
        case "tool.execution_complete":
            exit_code = mapping(data.get("shellExecution")).get("exitCode")
            status: Status = "succeeded" if data.get("success") and not exit_code else "failed"
            status = "denied" if mapping(data.get("error")).get("code") in _DENIED else status
            steps.tool_ended(text(data.get("toolCallId")), status, span[1])
        case "session.task_complete" if is_main:
            summary.answer = text(data.get("summary")) or summary.answer
        case "session.error" if is_main:
            summary.error, summary.answer = _error(data), None
            if (last := steps.last_error()) and last.will_retry:
                last.will_retry, summary.internal_retries = (
                    False,
                    (summary.internal_retries or 1) - 1,
                )
            elif "statusCode" in data:
                steps.model_failed(summary.model, summary.error, span, text(event.get("id")))


def _exit_code_in(record: Record) -> int | None:
    return record.count("process.exit.code")


def _error(data: Event) -> str:
    said = (
        text(data.get("message")) or text(data.get("errorMessage")) or "Copilot reported an error"
    )
    said = text(mapping(parse(said.encode(errors="replace"))).get("message")) or said
    return with_status(said, data.get("statusCode"))


def _tokens(usage: object) -> Tokens:
    return Tokens(*(count(mapping(usage).get(name)) for name in _USAGE))
