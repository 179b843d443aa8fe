"""Finds the secrets that need no label, among the long unbroken words of a text."""

import re
import string
from collections.abc import Iterator
from functools import cache

from nexuscore.redaction import providers
from nexuscore.redaction.entropy import guess_key, is_id
from nexuscore.redaction.lazy import pattern
from nexuscore.redaction.markers import Secret
from nexuscore.redaction.randomness import UUID, looks_random, mixes_cases

_SHORTEST = 16
_LONGEST_PREFIX = 24
_SAMPLE_LENGTH = 128
_WORD = string.ascii_letters + string.digits + "_-+"
# With every word character turned into "w", a long word is a literal, and so quick to find.
_TO_OUTLINE = bytes(ord("w" if chr(byte) in _WORD else " ") for byte in range(256))
_LONG_WORD = re.compile(b"w" * _SHORTEST + b"w*+")

# Most long words are hashes, ids, or names made of short parts, and need no closer look.
_ORDINARY = pattern(
    rf"(?<!\.)(?:{UUID.pattern}|[0-9a-f]++)"
    r"|AAAA(?:B3NzaC1|C3NzaC1|E2VjZHNh)[\w+]++"  # An SSH public key.
    r"|(?:msg_|req_|toolu_|call_|resp_|chatcmpl-)[A-Za-z0-9]++"
    r"|(?:(?:[a-z]{0,15}+|[A-Z][a-z]{1,11}+|[A-Z]{1,11}+|[0-9]{1,10}+)[_+-])*+"
    r"(?:[a-z]{0,15}+[0-9]{0,3}+|[A-Z]{1,11}+|[0-9]++(?:T[0-9]++)?|[0-9a-f]{7,8}+)"
    r"|(?:[A-Z]?[a-z]{3,12}+){3,}+"
)
# But some keys begin with a hash or an id.
_JOINED = pattern(r"[.:][A-Za-z0-9]{16}")
_BODY = pattern(r"[\w-]++(?:(?:[.+/~]++|\\/|%2[BF])(?=[\w+/-]{6})[\w-]++)*+(?:=++\w*+)?")
_BASE64_BODY = pattern(r"[\w+/.=-]*[\w+/=-]")
_UNBROKEN = pattern(r"[A-Za-z0-9]{14}")
_LINE_BREAK = pattern(r"([\w.-]{1,24})\\?\r*\n[ \t]{0,16}\Z")

_KIND_OF_PREFIX = {
    prefix: kind for kind, prefixes in providers.PREFIXES.items() for prefix in prefixes.split()
}


def find_keys(text: str, data: bytes, start: int) -> Iterator[Secret]:
    """The keys from `start` on. `data` is `text` with one byte for each character."""
    for word in _LONG_WORD.finditer(data.translate(_TO_OUTLINE), start):
        first, last = word.span()
        if last <= start or (
            _ORDINARY.fullmatch(text, first, last) and not _JOINED.match(text, last)
        ):
            continue
        floor = max(start, first - _LONGEST_PREFIX)
        keys = list(_listed_keys(text, max(floor, text.rfind("\n", floor, first)), last))
        if not keys and (key := _wrapped_key(text, first, last) or guess_key(text, first, last)):
            keys = [key]
        yield from (key._replace(by_form=True) for key in keys)
        start = keys[-1].end if keys else start


@cache
def _key_start() -> re.Pattern[str]:
    by_initial: dict[str, list[str]] = {}
    for prefix in sorted(_KIND_OF_PREFIX, key=len, reverse=True):
        by_initial.setdefault(prefix[0], []).append(re.escape(prefix[1:]))
    prefixes = "|".join(f"{initial}(?:{'|'.join(rest)})" for initial, rest in by_initial.items())
    forms = "|".join(f"(?:{form})(?P<{kind}>)" for kind, form in providers.FORMS.items())
    # A key begins a word, or follows a percent-encoded or escaped character.
    boundary = r"(?=[\w$])(?:(?<![A-Za-z0-9])|(?<=%[0-9A-F]{2})|(?<=\\u[0-9a-f]{4}))"
    return re.compile(f"{boundary}(?:{prefixes}|{forms})", re.ASCII)


def _listed_keys(text: str, start: int, end: int) -> Iterator[Secret]:
    """The keys that begin between `start` and `end`, wherever they finish."""
    after = text[end : end + _SAMPLE_LENGTH]
    reach = end + len(after) - len(after.lstrip(_WORD + ".:~/$%=!|"))
    while (match := _key_start().search(text, start, reach)) and match.start() < end:
        if match.lastgroup:
            whole = _key_start().match(text, match.start()) or match
            key: Secret | None = Secret(*whole.span(), match.lastgroup)
        else:
            key = _prefixed_key(text, match[0], match.start())
        if key:
            yield key
        start = key.end if key else match.start() + 1


def _prefixed_key(text: str, prefix: str, start: int) -> Secret | None:
    middle = start + len(prefix)
    body = _BASE64_BODY if prefix in providers.BASE64_PREFIXES else _BODY
    sample = body.match(text, middle, middle + _SAMPLE_LENGTH)
    if not sample or not _is_key_body(prefix, sample[0], before=text[start - 1 : start]):
        return None
    return Secret(start, (body.match(text, middle) or sample).end(), _KIND_OF_PREFIX[prefix])


def _is_key_body(prefix: str, body: str, *, before: str) -> bool:
    if len(prefix) + len(body) < _SHORTEST or not body.strip("xX-_."):
        return False
    if prefix.isalnum() or prefix in providers.AMBIGUOUS_PREFIXES:
        if before in ("-", "+", "/") or len(body) < 18:
            return False
        if not prefix.isalnum() and (before == "_" or not _UNBROKEN.search(body)):
            return False
    return looks_random(body, common_share=0.75) if mixes_cases(body) else looks_random(body)


def _wrapped_key(text: str, start: int, end: int) -> Secret | None:
    """The rest of a key that the line before began, with too little of it to be noticed there."""
    before = text[max(0, start - 2 * _LONGEST_PREFIX) : start]
    if not before.rstrip(" \t").endswith("\n") or not (line_break := _LINE_BREAK.search(before)):
        return None
    head, word = line_break[1], text[start:end]
    if max(map(len, head.split("."))) >= _SHORTEST or is_id(word) or not looks_random(word):
        return None
    keys = _listed_keys(head + word, 0, len(head))
    return next((Secret(start, end, key.kind) for key in keys if key.end > len(head)), None)
