"""Redact the server's own log."""

import logging
import re
from typing import Any

from nexuscore.redaction import environment_secrets, redact_sensitive_text

# Whoever holds one of these links can take an account.
_SECRET_LINK = re.compile(r"(/accounts/(?:setup|invitation|reset)/)\S+")


class RedactingFormatter(logging.Formatter):
    def __init__(self, *_: Any, **__: Any) -> None:
        super().__init__("%(asctime)s %(levelname)s %(name)s: %(message)s", "%Y-%m-%dT%H:%M:%S%z")
        self._secrets = environment_secrets()

    def format(self, record: logging.LogRecord) -> str:
        line = _SECRET_LINK.sub(r"\1…", super().format(record))
        return redact_sensitive_text(line, known_secrets=self._secrets)
