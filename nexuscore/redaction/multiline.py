"""Secrets that go on to later lines.

A line never waits for the next one. It leaves a continuation: a function that gets the next line,
and returns the secret in it and the continuation for the line after.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from nexuscore.redaction.entropy import is_id
from nexuscore.redaction.lazy import pattern
from nexuscore.redaction.markers import Secret
from nexuscore.redaction.randomness import HEX, looks_random, mixes_cases

Continuation = Callable[[str, int, int], "LineResult"]
LineResult = tuple[Secret | None, Continuation | None]


class NextLine(NamedTuple):
    """A continuation, and the start of the line that it is for."""

    start: int
    continuation: Continuation


_LINE_END = pattern(r"[ \t]{0,8}\\?\r*+\n")

_WRAPPED = pattern(r"[ \t]*+([\w+/-]++(?:\.[\w-]{6,}+)*+=*+)(?![\w:(])")
_KEY_LINE = pattern(r"(?<![\w+/\\])(?:[A-Za-z0-9+/]|\\++/){16,}+=*+")
_LAST_KEY_LINE = pattern(r"[A-Za-z0-9+/=]++(?=[\r\\\"']|$)")
_KEY_HEADER = pattern(r"\b(?:Proc-Type|DEK-Info|Version|Comment): ")
_ONLY_PUNCTUATION = pattern(r"[ \r\"'+,\\]*+")
_INDENTED = pattern(r"([ \t]*+)([^\"\r\0]*[^\"\r\0\\ ])?")


def wrapped(text: str, secret: Secret) -> NextLine | None:
    """Looks for more of a secret that ran up to the end of its line."""
    line_end = _LINE_END.match(text, secret.end)
    if not line_end and secret.end < len(text):
        return None
    is_hex = bool(HEX.fullmatch(text, max(secret.start, secret.end - 12), secret.end))
    return NextLine(line_end.end() if line_end else len(text), partial(_rest, secret.kind, is_hex))


def _rest(kind: str, is_hex: bool, text: str, start: int, end: int) -> LineResult:
    match = _WRAPPED.match(text, start, end)
    if not match or len(rest := match[1]) < 8 or is_id(rest) or not looks_random(rest):
        return None, None
    if not (is_hex if HEX.fullmatch(rest) else mixes_cases(rest) or rest.isalnum()):
        return None, None
    secret = Secret(*match.span(1), kind)
    more = wrapped(text, secret)
    return secret, more.continuation if more else None


def private_key(text: str, start: int, end: int, *, column: int | None = None) -> LineResult:
    """A line of a PEM block, which may carry a log's prefix, or be a string in source code."""
    if "\0" in text[start:end]:
        return None, None
    is_header = column is None and _KEY_HEADER.search(text, start, end)
    if is_header or _ONLY_PUNCTUATION.fullmatch(text, start, end):
        return None, partial(private_key, column=column)
    if runs := [run for run in _KEY_LINE.finditer(text, start, end) if _is_base64(run[0])]:
        run = max(runs, key=lambda run: len(run[0]))
        return Secret(*run.span(), "private_key"), partial(private_key, column=run.start() - start)
    if column is None:
        return None, None
    last = _LAST_KEY_LINE.match(text, min(start + column, end), end)
    if last and (len(last[0]) % 4 == 0 or last[0].startswith("=")):
        return Secret(*last.span(), "private_key"), partial(private_key, column=column)
    return None, None


def _is_base64(run: str) -> bool:
    return looks_random(run, common_share=0.7) and not HEX.fullmatch(run)


def indented(kind: str, depth: int, text: str, start: int, end: int) -> LineResult:
    """A line of a YAML block, which lasts while its lines are indented deeper than `depth`."""
    match = _INDENTED.match(text, start, end)
    if not match or len(match[1]) <= depth:
        return None, None
    is_value = match[2] and not match[2].startswith("-----")
    return Secret(*match.span(2), kind) if is_value else None, partial(indented, kind, depth)


def follow(
    text: str, next_lines: dict[int, Continuation]
) -> tuple[list[Secret], Continuation | None]:
    """The secrets on the following lines, and the continuation for the line after `text`."""
    secrets: list[Secret] = []
    seen = -1
    for start in sorted(next_lines):
        continuation: Continuation | None = next_lines[start] if start > seen else None
        while continuation:
            if start >= len(text):
                return secrets, continuation
            end = text.find("\n", start)
            end = len(text) if end < 0 else end
            secret, continuation = continuation(text, start, end)
            if secret:
                secrets.append(secret)
            seen, start = start, end + 1
    return secrets, None
