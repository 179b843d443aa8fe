"""Patterns that are compiled on first use, since compiling them all would slow every command."""

import re
from typing import Any, cast


class _LazyPattern:
    def __init__(self, source: str) -> None:
        self.pattern = source

    def __getattr__(self, name: str) -> Any:
        # Kept on the instance, so that later calls go straight to the compiled pattern.
        attribute = getattr(re.compile(self.pattern, re.ASCII), name)
        setattr(self, name, attribute)
        return attribute


def pattern(source: str) -> re.Pattern[str]:
    """`\\w` and `\\b` are ASCII here, so that a key ends where Japanese text begins."""
    return cast(re.Pattern[str], _LazyPattern(source))
