"""Read the JSON that APIs and structured loggers print. Each agent's module reads its own."""

import json
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, Self

from nexuscore.diagnosis.log import abridge, plain
from nexuscore.diagnosis.patterns import Pattern
from nexuscore.foreign_json import mapping

Meaning = Literal["ended", "error", "retry", "success", "nothing"]

# The agents' modules build on this package, so they are found by name, as plugins are.
_AGENTS = "nexuscore.agents.listener:readers"
_FAILED_RESPONSES = ("response.failed", "response.incomplete")
_ERROR_LEVELS = ("error", "fatal", "critical", "panic", "50", "60")
_WARNING_LEVELS = ("warn", "warning", "40")
_LEVEL_KEYS = ("level", "severity", "levelname", "log.level", "lvl", "@l", "LogLevel")
_LABEL_KEYS = ("type", "name", "object", "event", "status")
_MESSAGE_KEYS = (
    *("error", "err", "errors", "exception", "data", "issues", "message", "errorMessage", "msg"),
    *("detail", "reason", "event", "@x", "@m", "Exception", "Message"),
)
# A model's words, a tool's output and stack frames are no part of an error.
_NOT_THE_ERROR = ("stack", "stacktrace", "stats", "usage", "content", "prompt", "messages")
_ANSWER_KEYS = ("summary", "answer", "findings", "verdict", "explanation", "recommendation")
_ERROR_FIELD = Pattern(r"^(message|detail|code|status|statusCode)$|(_id|Id)$")
_CONVERSATION = Pattern(r"^(assistant|user|message|text|reasoning|system)$|^(item|tool|step)|delta")


@dataclass(frozen=True)
class Finding:
    """What one JSON object says of how the process fared."""

    meaning: Meaning
    message: str = ""  # What a person would quote.
    details: str = ""  # The codes and statuses that came with it.

    @classmethod
    def of(cls, meaning: Meaning, error: object) -> Self:
        """`error` is JSON of any shape."""
        if isinstance(error, dict):
            error = {key: value for key, value in error.items() if key not in _NOT_THE_ERROR}
        details = json.dumps(error, ensure_ascii=False)
        return cls(meaning, abridge(plain(_message(error) or details)), abridge(plain(details)))


def read_event(text: str) -> Finding | None:
    """What a JSON document says of the process, or None if `text` is not one."""
    try:
        document = json.loads(text)
        for record in reversed(document if isinstance(document, list) else [document]):
            event = _read(record) if isinstance(record, dict) else None
            if event and event.meaning != "nothing":
                return event
    except (ValueError, RecursionError):
        cut_off = text.startswith(('{"type":', '{"type" :')) and '"error"' not in text[:20]
        return Finding("nothing") if cut_off else None
    return Finding("nothing")


@cache
def _agents() -> list[Callable[[dict[str, Any]], Finding | None]]:
    return [reader.finding_in for reader in pkgutil.resolve_name(_AGENTS)().values()]


def _read(record: dict[str, Any]) -> Finding:
    for finding_in in _agents():
        if finding := finding_in(record):
            return finding
    name = str(record.get("type", ""))
    level = str(next(filter(None, map(record.get, _LEVEL_KEYS)), ""))
    if name in _FAILED_RESPONSES:
        holder = mapping(record.get("response")) or record
        return Finding.of("ended", [name, holder.get("error"), holder.get("incomplete_details")])
    is_answer = not record.keys().isdisjoint(_ANSWER_KEYS) and not record.get("error")
    if _CONVERSATION.found_in(name) or "role" in record or is_answer:
        return Finding("nothing")
    if level.lower() in _WARNING_LEVELS:
        return Finding.of("retry", record)
    return Finding.of("error", record) if _is_error(record, level.lower()) else Finding("nothing")


def _is_error(record: dict[str, Any], level: str) -> bool:
    if level:
        return level in _ERROR_LEVELS
    labels = " ".join(str(record.get(key)) for key in _LABEL_KEYS).lower()
    bare = all(_ERROR_FIELD.found_in(key) for key in record)
    stated = any(record.get(key) for key in ("error", "errors", "errorMessage", "is_error"))
    return stated or "error" in labels or "failed" in labels or (bare and bool(_message(record)))


def _message(error: object) -> str:
    """The innermost message. Of a list, the last that has one."""
    if isinstance(error, dict):
        found = (_message(error.get(key)) for key in _MESSAGE_KEYS)
        return max(found, key=lambda message: (" " in message, bool(message)))
    if isinstance(error, list):
        return next(filter(None, map(_message, reversed(error))), "")
    return error if isinstance(error, str) else ""
