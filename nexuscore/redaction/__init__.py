"""Removes secrets from text, and leaves the rest of it as it was."""

from nexuscore.redaction.credentials import (
    environment_secrets,
    holds_credential,
    holds_known_secret,
)
from nexuscore.redaction.data import redact_json
from nexuscore.redaction.markers import MARKER
from nexuscore.redaction.redactor import ByteRedactor, Redactor
from nexuscore.redaction.text import StreamRedactor, redact_sensitive_text

__all__ = [
    "MARKER",
    "ByteRedactor",
    "Redactor",
    "StreamRedactor",
    "environment_secrets",
    "holds_credential",
    "holds_known_secret",
    "redact_json",
    "redact_sensitive_text",
]
