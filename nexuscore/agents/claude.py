"""Claude Code, with `--output-format json` or `stream-json`."""

import json
from collections.abc import Sequence

from nexuscore.agents.program import flag_value
from nexuscore.agents.reader import (
    Event,
    Reader,
    Tokens,
    count,
    dollars,
    items,
    mapping,
    text,
    total,
    with_status,
)
from nexuscore.core.taxonomy import Stream

_MODEL_USAGE = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
_USAGE = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_NOT_A_MODEL = "<synthetic>"


class ClaudeCode(Reader):
    name = "claude"
    programs = ("claude", "claude-code")
    markers = (b'"session_id"', b'"num_turns"')
    model_flags = ("--model",)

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

    def read_event(self, event: Event, stream: Stream) -> None:
        match event.get("type"), event.get("subtype"):
            case "system", "init":
                self.summary.version = text(event.get("claude_code_version"))
                self.summary.model = text(event.get("model"))
                self.summary.internal_retries = self.summary.internal_retries or 0
            case "system", "api_retry":
                self.count_retry()
                self.tally("retry_wait_ms", count(event.get("retry_delay_ms")) or 0)
            case "assistant", _:
                for block in items(mapping(event.get("message")).get("content")):
                    if mapping(block).get("type") == "tool_use":
                        self.tally("tool_calls")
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
        summary.turns = count(result.get("num_turns"))
        summary.facts["duration_ms"] = count(result.get("duration_ms"))
        # `usage` leaves out subagents, so it serves only when there is nothing better.
        summary.tokens = {
            model: _tokens(usage, _MODEL_USAGE)
            for model, usage in mapping(result.get("modelUsage")).items()
            if model != _NOT_A_MODEL
        } or {None: _tokens(result.get("usage"), _USAGE)}


def _error(result: Event) -> str | None:
    subtype = text(result.get("subtype")) or ""
    if result.get("is_error") is not True and not subtype.startswith("error"):
        return None
    said = "; ".join(filter(None, map(text, items(result.get("errors")))))
    message = said or text(result.get("result")) or f"Claude Code reported an error ({subtype})"
    return with_status(message, result.get("api_error_status"))


def _tokens(usage: object, keys: tuple[str, ...]) -> Tokens:
    fresh, output, cache_read, cache_write = (count(mapping(usage).get(key)) for key in keys)
    return Tokens(total(fresh, cache_read, cache_write), output, cache_read, cache_write)
