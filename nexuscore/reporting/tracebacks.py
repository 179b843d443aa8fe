"""What is kept of an exception, which unlike a process's output was diagnosed unredacted."""

import traceback
from collections import Counter
from dataclasses import replace
from typing import TypeVar

from nexuscore.core.errors import InvalidModelOutputError
from nexuscore.core.retry.events import Ended
from nexuscore.evidence.terminal import plain_text
from nexuscore.redaction import environment_secrets, redact_sensitive_text

T = TypeVar("T")

_SHORTEST_SECRET_WORD = 4


def logs_of(exception: BaseException) -> list[dict[str, str]]:
    """What a process would have left: a model's answer on stdout, the traceback on stderr."""
    trace = _traceback(exception)
    # A converted error's message is the one-line cause of its original.
    logs = [{"stream": "stderr", "text": _without_secrets_of(trace, trace)}]
    if isinstance(exception, InvalidModelOutputError) and exception.output is not None:
        logs.insert(0, {"stream": "stdout", "text": exception.output})
    return logs


def with_safe_cause(ended: Ended[T]) -> Ended[T]:
    if ended.exception is None or ended.diagnosis is None:
        return ended
    cause = _without_secrets_of(_traceback(ended.exception), ended.diagnosis.cause)
    return replace(ended, diagnosis=replace(ended.diagnosis, cause=cause))


def _without_secrets_of(trace: str, text: str) -> str:
    """Mask the words that redaction takes from `trace` but would leave in `text`.

    A cause is put on one line, and a secret in YAML or INI is known only by the lines around it.
    """
    known = environment_secrets()
    taken = _words(trace) - _words(redact_sensitive_text(trace, known_secrets=known))
    left = taken and taken & _words(redact_sensitive_text(text, known_secrets=known))
    return redact_sensitive_text(text, known_secrets=[*known, *left]) if left else text


def _words(text: str) -> Counter[str]:
    words = text.replace("…", " ").split()
    return Counter(word for word in words if len(word) >= _SHORTEST_SECRET_WORD)


def _traceback(exception: BaseException) -> str:
    return plain_text("".join(traceback.format_exception(exception)))
