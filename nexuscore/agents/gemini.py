"""Gemini CLI, with `--output-format json` or `stream-json`."""

import re
from collections.abc import Sequence

from nexuscore.agents.program import flag_value
from nexuscore.agents.reader import (
    MAX_ANSWER_CHARS,
    Event,
    Reader,
    Tokens,
    count,
    mapping,
    text,
    total,
    with_status,
)
from nexuscore.core.taxonomy import Stream

_RETRY = re.compile(r"Attempt \d+ failed\b.*\bRetrying")
_SUMMARY_KEYS = {"session_id", "response", "stats", "error", "warnings"}


class GeminiCli(Reader):
    name = "gemini"
    programs = ("gemini", "gemini-cli")
    markers = (b'"session_id"', b'"stats"', b'"response"')

    def __init__(self) -> None:
        super().__init__()
        self._retry_notices = 0

    @classmethod
    def recognises(cls, item: Event | str) -> bool:
        event = mapping(item)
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

    def read_event(self, event: Event, stream: Stream) -> None:
        summary = self.summary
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
            case "error" if event.get("severity") != "warning":
                summary.error = text(event.get("message"))
            case "result" if "status" in event:
                self._read_result(event)
            # In text mode the model's own answer may be an object with such keys.
            case None if self.recognises(event) or (stream == "stderr" and _is_failure(event)):
                self._read_summary(event)

    def read_line(self, line: str, stream: Stream) -> None:
        if stream == "stderr" and _RETRY.match(line):
            self._retry_notices += 1
            self._know_of_retries(self._retry_notices)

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
            self._know_of_retries(max(0, errors - bool(summary.error)))

    def _know_of_retries(self, retries: int) -> None:
        """Both streams can tell of the same retries."""
        self.summary.internal_retries = max(self.summary.internal_retries or 0, retries)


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
