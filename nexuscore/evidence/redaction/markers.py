"""What stands where a secret stood."""

import re

MARKER = re.compile(r"\[REDACTED:([a-z0-9_]{1,32})\]")


def marker(kind: str) -> str:
    return f"[REDACTED:{kind}]"
