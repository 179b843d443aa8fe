"""The patterns of redaction, which are compiled on first use."""

import re

from nexuscore.lazy import regex


def pattern(source: str) -> re.Pattern[str]:
    """`\\w` and `\\b` are ASCII here, so that a key ends where Japanese text begins."""
    return regex(source, re.ASCII)
