"""Diagnose an exception from any library by its attributes, without importing that library."""

import json
import traceback
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from nexuscore.diagnosis.cause import one_line
from nexuscore.diagnosis.log import abridge, plain
from nexuscore.diagnosis.result import UNRECOGNISED, Diagnosis
from nexuscore.diagnosis.rule import REFUSALS, Tier, built_in_rules, recognise
from nexuscore.diagnosis.second_opinion import with_second_opinion
from nexuscore.diagnosis.waits import stated_wait_s
from nexuscore.taxonomy import ERROR_CLASSES, LOCAL_CLASSES, UNEXPECTED

_MAX_EXCEPTIONS = 100
_STATED = "exception.nexus"
_WAIT_HEADERS = ("retry-after-ms", "x-amz-retry-after", "retry-after", "date")

# Base classes that settle the matter, whatever the message says.
_CLASS_OF_BASE = {
    "TimeoutError": "timeout",
    "TimeoutException": "timeout",
    "APITimeoutError": "timeout",
    "Timeout": "timeout",
    "ConnectTimeoutError": "timeout",
    "ReadTimeoutError": "timeout",
    "NewConnectionError": "connection",
    "ConnectionError": "connection",
    "NetworkError": "connection",
    "RemoteProtocolError": "connection",
    "JSONDecodeError": "invalid_output",
}


def diagnose_exception(exc: BaseException) -> Diagnosis:
    """Why `exc` was raised, looking inside wrappers and groups. This never raises."""
    try:
        return with_second_opinion(_diagnose(exc, set()))
    except Exception:  # An exception's attributes can run any code.
        return Diagnosis(UNEXPECTED, type(exc).__name__, UNRECOGNISED)


def _diagnose(exc: BaseException, seen: set[int]) -> Diagnosis:
    seen.add(id(exc))
    if isinstance(exc, BaseExceptionGroup):
        members = (member for member in exc.exceptions if len(seen) < _MAX_EXCEPTIONS)
        diagnoses = [with_second_opinion(_diagnose(member, seen)) for member in members]
        return _worst(diagnoses or [_own(exc)[0]])
    own, settled = _own(exc)
    inner = _wrapped(exc)
    if inner is None or id(inner) in seen or len(seen) >= _MAX_EXCEPTIONS:
        return own
    if settled and not own.retryable:
        return own
    cause = _diagnose(inner, seen)
    says_less = LOCAL_CLASSES if own.error_class != UNEXPECTED else (UNEXPECTED,)
    if not settled and cause.error_class not in says_less:
        return cause
    rule = built_in_rules().get(cause.rule)
    refused = cause.error_class in REFUSALS and _restates(exc, inner)
    # A Nexus error means what it says, and a wrapper knows more than a bare status does.
    is_deliberate = own.rule == _STATED or (rule and rule.tier is Tier.STATUS)
    if (rule and rule.overrides_wrapper) or (refused and not is_deliberate):
        return cause
    same = cause.error_class == own.error_class and own.retry_after_s is None
    return replace(own, retry_after_s=cause.retry_after_s) if same else own


def _restates(outer: BaseException, inner: BaseException) -> bool:
    """Whether these are one failure, and not a fallback that failed in its turn."""
    words = _message(inner)
    return inner is outer.__cause__ or bool(words and words in _message(outer))


def _worst(members: list[Diagnosis]) -> Diagnosis:
    """A group is worth retrying only if every member is, and after the longest wait."""
    return max(
        members,
        key=lambda d: (not d.retryable, d.error_class != UNEXPECTED, d.retry_after_s or 0),
    )


def _wrapped(exc: BaseException) -> BaseException | None:
    context = None if exc.__suppress_context__ else exc.__context__
    held = (_get(exc, name) for name in ("original_exception", "reason"))
    attempt = _get(_get(exc, "last_attempt"), "_exception")  # tenacity's RetryError.
    candidates = (exc.__cause__, *held, attempt, *exc.args[:2], context)
    return next((inner for inner in candidates if isinstance(inner, BaseException)), None)


def _own(exc: BaseException) -> tuple[Diagnosis, bool]:
    """What this exception alone says, and whether that is the last word on it."""
    bases = [base.__name__ for base in type(exc).__mro__]
    headline = f"{bases[0]}: {_message(exc)}".removesuffix(": ")
    if "NexusCoreError" in bases and (stated := _stated(exc, headline)):
        return stated, True
    status, body = _status(exc, bases), _body(exc)
    text = f"{headline}\n{body}"
    rule = recognise(text, "llm", status, above=_frames(exc))
    wait_s = stated_wait_s(f"{_headers(exc)}\n{text}")
    cause = one_line(text if _adds_to(headline, body) else headline, rule)
    by_type = next((_CLASS_OF_BASE[base] for base in bases if base in _CLASS_OF_BASE), None)
    # requests raises ConnectionError for a read that timed out, and anyone may put a status in one.
    knows_more = rule and (rule.frames or (by_type == "connection" and rule.tier < Tier.HINT))
    if by_type and not status and not knows_more:
        return Diagnosis(by_type, cause, "exception.type", wait_s), True
    if not rule:
        return Diagnosis(UNEXPECTED, cause, UNRECOGNISED, wait_s), not isinstance(exc, Exception)
    return Diagnosis(rule.error_class, cause, rule.name, wait_s), rule.tier is not Tier.HINT


def _stated(exc: Any, headline: str) -> Diagnosis | None:
    """A Nexus error knows its class, unless it is the bare root of the tree."""
    if isinstance(exc._diagnosis, Diagnosis):
        return replace(exc._diagnosis, retry_after_s=exc.retry_after_s)
    if exc.error_class not in ERROR_CLASSES:
        return None
    wait_s = stated_wait_s(headline) if exc.retry_after_s is None else exc.retry_after_s
    return Diagnosis(exc.error_class, one_line(headline), _STATED, wait_s)


def _frames(exc: BaseException) -> str:
    """The innermost frames of a ValueError, which may show what was being parsed."""
    if not isinstance(exc, ValueError):
        return ""
    return "".join(traceback.format_tb(exc.__traceback__, limit=-6))


def _message(exc: BaseException) -> str:
    with suppress(Exception):
        return abridge(plain(str(exc)))
    return ""


def _status(exc: BaseException, bases: list[str]) -> int | None:
    """The HTTP status of a failure. An error inside a stream comes with 200, which says nothing."""
    if "APIConnectionError" in bases:
        return None  # litellm gives these a 500 that no server sent.
    response = _get(exc, "response")
    statuses = (
        *(_get(exc, name) for name in ("status_code", "status", "http_status", "code")),
        *(_get(response, name) for name in ("status_code", "status")),
        _get(_get(response, "ResponseMetadata"), "HTTPStatusCode"),
    )
    return next((int(s) for s in statuses if isinstance(s, int) and 400 <= s < 600), None)


def _body(exc: BaseException) -> str:
    response = _get(exc, "response")
    bodies = (_get(exc, "body"), _get(exc, "details"), _get(response, "Error"))
    body = next((b for b in bodies if b and isinstance(b, str | dict | list)), None)
    # `_content` is what has been read already. Asking requests for `text` could block on a stream.
    content = _get(response, "_content")
    if body is None and isinstance(content, bytes):
        body = content.decode(errors="replace")
    body = body or _get(response, "text") if content is None else body
    if isinstance(body, dict | list):
        body = json.dumps(body, ensure_ascii=False, default=str, skipkeys=True)
    codes = (_get(exc, name) for name in ("code", "type", "error_code"))
    words = [body] if isinstance(body, str) and body else [c for c in codes if isinstance(c, str)]
    return abridge(plain(" ".join(words)))


def _adds_to(headline: str, body: str) -> bool:
    """Plain HTTP clients leave the provider's explanation out of their message."""
    return bool(body) and headline.startswith("HTTP")


def _headers(exc: BaseException) -> str:
    response = _get(exc, "response")
    sources = (
        _get(exc, "litellm_response_headers"),
        _get(response, "headers"),
        _get(_get(response, "ResponseMetadata"), "HTTPHeaders"),
        _get(exc, "headers"),
    )
    pairs = (pair for headers in sources if hasattr(headers, "items") for pair in headers.items())
    return "\n".join(f"{k}: {v}" for k, v in pairs if str(k).lower() in _WAIT_HEADERS)


def _get(holder: object, name: str) -> Any:
    """An attribute or, as botocore keeps them, a key. Properties that raise count as absent."""
    with suppress(Exception):
        return holder.get(name) if isinstance(holder, Mapping) else getattr(holder, name, None)
    return None
