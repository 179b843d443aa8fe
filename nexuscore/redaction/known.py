"""Secrets whose exact values are known, in the encodings that programs commonly give them."""

import base64
import json
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import takewhile
from operator import eq
from urllib.parse import quote, quote_plus

from nexuscore.redaction.lazy import pattern
from nexuscore.redaction.markers import Secret
from nexuscore.redaction.randomness import looks_random

KIND = "known_secret"

# A shorter piece of a secret, or of its base64, would turn up by chance.
_SHORTEST_PIECE = 8
_CUT = pattern(r"[\r\\ ]{0,8}+(?:\n|\Z)|…|\.\.\.")
_PADDING = pattern(r"[\w+/-]?={1,2}(?![\w=])")


@lru_cache(maxsize=32)
def spellings_of(secrets: tuple[str, ...]) -> tuple[str, ...]:
    """Every way in which one of `secrets` may be written within a line."""
    spellings = {
        spelling
        for secret in secrets
        for value in (secret.strip(), *_long_lines(secret))
        for spelling in _spellings(value)
    }
    return tuple(sorted(spelling for spelling in spellings if spelling and "\n" not in spelling))


def find_known(text: str, spellings: tuple[str, ...], start: int) -> Iterator[Secret]:
    for spelling in spellings:
        yield from _from_the_front(text, spelling, start)
        if len(spelling) > _SHORTEST_PIECE:
            yield from _ends_of_wrapped(text, spelling, start)


def _long_lines(secret: str) -> list[str]:
    lines = (line.strip() for line in secret.splitlines())
    return [line for line in lines if len(line) >= _SHORTEST_PIECE and not line.startswith("-----")]


def _spellings(value: str) -> Iterator[str]:
    yield value
    for escaped in (json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1]):
        # As Python, PHP and Go write it, and inside a second string.
        yield from (escaped, escaped.replace("/", "\\/"), json.dumps(escaped)[1:-1])
        yield re.sub("[<>&]", lambda match: f"\\u{ord(match[0]):04x}", escaped)
    yield repr(value)[1:-1]
    data = value.encode(errors="replace")
    for encoded in (quote(data), quote(data, safe=""), quote(data, safe="!*'()"), quote_plus(data)):
        yield from (encoded, re.sub("%..", lambda match: match[0].lower(), encoded))
    for shift in range(3):
        # Only the characters that do not depend on the bytes on either side.
        encoded = base64.b64encode(bytes(shift) + data).decode()
        core = encoded[(0, 2, 3)[shift] : (shift + len(data)) * 4 // 3]
        if len(core) >= _SHORTEST_PIECE - 1:
            yield from (core, core.replace("+", "-").replace("/", "_"))


def _from_the_front(text: str, spelling: str, start: int) -> Iterator[Secret]:
    """Whole occurrences, and beginnings that a line end or an ellipsis cut short."""
    head = spelling[:_SHORTEST_PIECE]
    while (start := text.find(head, start)) >= 0:
        if text.startswith(spelling, start):
            padding = _PADDING.match(text, start + len(spelling))
            yield Secret(start, padding.end() if padding else start + len(spelling), KIND)
        else:
            piece = _shared_beginning(spelling, text[start : start + len(spelling)])
            if _CUT.match(text, start + len(piece)) and looks_random(piece):
                yield Secret(start, start + len(piece), KIND)
        start += 1


def _shared_beginning(one: str, other: str) -> str:
    return one[: sum(takewhile(bool, map(eq, one, other)))]


def _ends_of_wrapped(text: str, spelling: str, start: int) -> Iterator[Secret]:
    tail = spelling[-_SHORTEST_PIECE:]
    while (start := text.find(tail, start)) >= 0:
        end = start + len(tail)
        piece = text[max(0, end - len(spelling) - 16) : end]
        piece = piece.rpartition("\n")[2].rpartition("…")[2].lstrip()
        if spelling.endswith(piece) and looks_random(piece):
            yield Secret(end - len(piece), end, KIND)
        start += 1
