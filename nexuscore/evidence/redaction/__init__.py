"""Removes secrets from text, and leaves the rest of it as it was."""

from nexuscore.evidence.redaction.credentials import (
    environment_secrets,
    holds_credential,
    holds_known_secret,
)
from nexuscore.evidence.redaction.data import redact_json
from nexuscore.evidence.redaction.markers import MARKER
from nexuscore.evidence.redaction.text import StreamRedactor, redact_sensitive_text

__all__ = [
    "MARKER",
    "StreamRedactor",
    "environment_secrets",
    "holds_credential",
    "holds_known_secret",
    "redact_json",
    "redact_sensitive_text",
]
