"""Read the JSON that agent CLIs and structured loggers print."""

import json
from dataclasses import dataclass, replace
from typing import Any, Literal

from nexuscore.diagnosis.log import abridge, plain
from nexuscore.diagnosis.patterns import Pattern

Meaning = Literal["ended", "error", "retry", "success", "nothing"]

_FINAL_FAILURES = ("turn.failed", "response.failed", "response.incomplete", "session.error")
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
class Event:
    meaning: Meaning
    message: str = ""  # What a person would quote.
    details: str = ""  # The codes and statuses that came with it.


def read_event(text: str) -> Event | None:
    """What a JSON document says of the process, or None if `text` is not one."""
    try:
        document = json.loads(text)
        for record in reversed(document if isinstance(document, list) else [document]):
            event = _read(record) if isinstance(record, dict) else None
            if event and event.meaning != "nothing":
                return event
    except (ValueError, RecursionError):
        cut_off = text.startswith(('{"type":', '{"type" :')) and '"error"' not in text[:20]
        return Event("nothing") if cut_off else None
    return Event("nothing")


def _read(record: dict[str, Any]) -> Event:
    if "method" in record and isinstance(params := record.get("params"), dict):
        turn = params.get("turn")  # Codex's app server speaks JSON-RPC.
        error = turn.get("error") if isinstance(turn, dict) else None
        return _event("ended", error) if error else Event("nothing")
    name = str(record.get("type", ""))
    level = str(next(filter(None, map(record.get, _LEVEL_KEYS)), ""))
    if name == "result":
        return _result(record)
    if name == "turn.completed":
        return Event("success")
    if name in _FINAL_FAILURES:
        response = record.get("response")
        holder = response if isinstance(response, dict) else record
        return _event("ended", [name, holder.get("error"), holder.get("incomplete_details")])
    if record.get("subtype") == "api_retry":
        return _event("retry", f"API error {record.get('error_status')}: {record.get('error')}")
    if name == "assistant" and record.get("error"):
        return _event("error", [record["error"], _texts(record.get("message"))])
    is_answer = not record.keys().isdisjoint(_ANSWER_KEYS) and not record.get("error")
    if _CONVERSATION.found_in(name) or "role" in record or is_answer:
        return Event("nothing")
    if level.lower() in _WARNING_LEVELS:
        return _event("retry", record)
    return _event("error", record) if _is_error(record, level.lower()) else Event("nothing")


def _is_error(record: dict[str, Any], level: str) -> bool:
    if level:
        return level in _ERROR_LEVELS
    labels = " ".join(str(record.get(key)) for key in _LABEL_KEYS).lower()
    bare = all(_ERROR_FIELD.found_in(key) for key in record)
    stated = any(record.get(key) for key in ("error", "errors", "errorMessage", "is_error"))
    return stated or "error" in labels or "failed" in labels or (bare and bool(_message(record)))


def _result(record: dict[str, Any]) -> Event:
    subtype = str(record.get("subtype", ""))
    if not (record.get("is_error") or record.get("status") == "error" or "error" in subtype):
        return Event("success")
    # After a turn limit and the like, `result` holds the model's last words.
    words = None if subtype.startswith("error_max") else record.get("result")
    error = record.get("error") or record.get("errors") or words or subtype
    event = _event("ended", {"error": error, "status": record.get("api_error_status")})
    named = subtype.startswith("error") and subtype != event.message
    return replace(event, message=f"{subtype}: {event.message}") if named else event


def _event(meaning: Meaning, error: object) -> Event:
    if isinstance(error, dict):
        error = {key: value for key, value in error.items() if key not in _NOT_THE_ERROR}
    details = json.dumps(error, ensure_ascii=False)
    return Event(meaning, abridge(plain(_message(error) or details)), abridge(plain(details)))


def _message(error: object) -> str:
    """The innermost message. Of a list, the last that has one."""
    if isinstance(error, dict):
        found = (_message(error.get(key)) for key in _MESSAGE_KEYS)
        return max(found, key=lambda message: (" " in message, bool(message)))
    if isinstance(error, list):
        return next(filter(None, map(_message, reversed(error))), "")
    return error if isinstance(error, str) else ""


def _texts(message: object) -> list[object]:
    blocks = message.get("content") if isinstance(message, dict) else None
    return (
        [b.get("text") for b in blocks if isinstance(b, dict)] if isinstance(blocks, list) else []
    )
