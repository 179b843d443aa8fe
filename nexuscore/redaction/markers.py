"""The marker that replaces a secret."""

import re
from typing import NamedTuple

MARKER = re.compile(r"\[REDACTED:([a-z0-9_]{1,32})\]")


class Secret(NamedTuple):
    """Where a secret lies in a text."""

    start: int
    end: int
    kind: str
    quote: str = ""
    """Goes around the marker where it replaces a JSON number."""
    by_form: bool = False
    """It was recognised by its own form, not by its name or its place."""

    def moved(self, distance: int) -> "Secret":
        return Secret(self.start + distance, self.end + distance, *self[2:])


def marker(kind: str) -> str:
    return f"[REDACTED:{kind}]"
