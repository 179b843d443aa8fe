"""Removes secrets from text, and leaves the rest of it as it was."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

from nexuscore.evidence.redaction.markers import MARKER, marker

__all__ = [
    "MARKER",
    "StreamRedactor",
    "environment_secrets",
    "holds_credential",
    "redact_json",
    "redact_sensitive_text",
]

_KEY = re.compile(r"\b(?:sk-|gh[pousr]_|nxs_|whsec_|xox[bp]-|AKIA|AIza)[\w-]{16,}")
_NAME = re.compile(r"(?i)(?:password|secret|token|api_?key)$")
_SETTING = re.compile(r"(?i)((?:password|secret|token|api_?key)=|bearer )[\w+/.-]{8,}")


def redact_sensitive_text(text: str, *, known_secrets: Iterable[str] = ()) -> str:
    for secret in filter(None, known_secrets):
        text = text.replace(secret, marker("known_secret"))
    return _SETTING.sub(rf"\1{marker('secret')}", _KEY.sub(marker("api_key"), text))


def redact_json(value: Any, *, known_secrets: Iterable[str] = ()) -> Any:
    if isinstance(value, str):
        return redact_sensitive_text(value, known_secrets=known_secrets)
    if isinstance(value, list | tuple):
        return [redact_json(item, known_secrets=known_secrets) for item in value]
    if isinstance(value, dict):
        return {
            redact_json(key, known_secrets=known_secrets): marker("secret")
            if _NAME.search(str(key))
            else redact_json(item, known_secrets=known_secrets)
            for key, item in value.items()
        }
    return value


def environment_secrets(environ: Mapping[str, str] = os.environ) -> tuple[str, ...]:
    return tuple(value for name, value in environ.items() if _NAME.search(name) and len(value) > 7)


def holds_credential(text: str) -> bool:
    return bool(_KEY.search(text))


class StreamRedactor:
    def __init__(self, known_secrets: Iterable[str] = ()) -> None:
        self._known = tuple(known_secrets)
        self._held = ""

    def feed(self, text: str) -> str:
        held = self._held + text
        end = len(held) if len(held) > 1 << 20 else held.rfind("\n") + 1
        self._held = held[end:]
        return redact_sensitive_text(held[:end], known_secrets=self._known)

    def finish(self) -> str:
        held, self._held = self._held, ""
        return redact_sensitive_text(held, known_secrets=self._known)
