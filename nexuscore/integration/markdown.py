"""Reported text as Markdown that GitHub and GitLab show, and never act on."""

import re

_MAX_CHARS = 500
# Markup, mentions, references (GitLab's start with ! $ % & ~ ^ too) and automatic links.
_LIVE = re.compile(r"[@#!$%&~^*`|\\<>\[\]{}]|://|www\.|\bgh-\d|\b_|_\b|:\w+:", re.IGNORECASE)


def code(text: object) -> str:
    line = _one_line(text) or " "
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    padding = " " if "`" in (line[0], line[-1]) else ""
    return f"{fence}{padding}{line}{padding}{fence}"


def inert(text: object) -> str:
    """The text as it is if nothing in it is live, or else as code. Never start a line with it."""
    line = _one_line(text)
    return code(line) if _LIVE.search(line) else line


def cell(text: object) -> str:
    # Parsers differ on a backslash before an escaped bar, so the two are kept apart.
    return inert(text).replace("\\|", "\\ |").replace("|", "\\|")


def _one_line(text: object) -> str:
    line = "".join(filter(str.isprintable, " ".join(str(text).split()))).strip()
    return line if len(line) <= _MAX_CHARS else line[: _MAX_CHARS - 1] + "…"
