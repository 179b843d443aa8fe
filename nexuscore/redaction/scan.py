"""Run the rules over whole lines, wherever the prefilter finds a keyword or a long word."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import accumulate

from nexuscore.redaction import (
    deltas,
    entropy,
    key_value,
    keys,
    known,
    multiline,
    names,
    patterns,
)
from nexuscore.redaction.lazy import pattern
from nexuscore.redaction.markers import MARKER, Secret
from nexuscore.redaction.multiline import Continuation, NextLine
from nexuscore.text import COLOUR, has_colour

_OUTER_ESCAPES = pattern(r"\\\\{0,6}+(?=(\r| (?=\t)))")

# Stands for each character of a marker, so that no rule reads "password" in one.
_BLANK = "\0"

# SSHPASS=… is a setting, and not the command.
_CONDITIONS = {**dict.fromkeys(patterns.KEYWORDS, ""), "sshpass": "(?!=)", **names.STEMS}
# The longest first, so that "--user" is not taken for "-u".
_KEYWORDS = sorted(_CONDITIONS, key=len, reverse=True)
_COMMONEST_FIRST = " eatsoirnl.d/c-pmuh_:gf=bywvk(@%xjqz"
_LOCAL_KEYWORD = pattern("|".join(names.LOCAL_NAMES))


def _prefilter() -> re.Pattern[bytes]:
    """One pattern for all keywords, which enters each at its rarest character and then looks back.

    `re` skips quickly over characters that begin no alternative, so this is three times as fast
    as a plain list.
    """
    branches: dict[str, list[str]] = {character: [] for character in _COMMONEST_FIRST}
    for number, keyword in enumerate(_KEYWORDS):
        rarest = max(keyword, key=_COMMONEST_FIRST.find)
        rest = re.escape(keyword.partition(rarest)[2])
        branch = f"{rest}(?<={re.escape(keyword)}){_CONDITIONS[keyword]}(?P<_{number}>)"
        branches[rarest].append(branch)
    sources = (f"{re.escape(at)}(?:{'|'.join(rest)})" for at, rest in branches.items() if rest)
    return re.compile("|".join(sources).encode())


_KEYWORD = _prefilter()
_KEYWORD_OF_GROUP: dict[str | None, str] = {
    f"_{number}": keyword for number, keyword in enumerate(_KEYWORDS)
}
_MOST_REREADINGS = 3


def is_plainly_clean(text: str) -> bool:
    """A quick answer for the many short texts that hold no keyword and no key."""
    if not text.isascii() or "\x1b" in text or "\\" in text or 'delta"' in text:
        return False
    data = text.encode()
    return not _KEYWORD.search(data.lower()) and not any(keys.find_keys(text, data, 0))


def find_secrets(
    text: str,
    spellings: tuple[str, ...] = (),
    start: int = 0,
    continuation: Continuation | None = None,
) -> tuple[list[Secret], Continuation | None]:
    """The secrets from `start` on, in order, and the continuation for the next line.

    `continuation` is the one that awaited the line at `start`.
    """
    codes = list(COLOUR.finditer(text)) if has_colour(text) else []
    if not codes:
        return _find_in_plain(text, spellings, start, continuation)

    # Rules see the text without its colours, and their findings are moved back afterwards.
    removed = [0, *accumulate(code.end() - code.start() for code in codes)]
    places = [code.start() - before for code, before in zip(codes, removed, strict=False)]
    plain_start = len(COLOUR.sub("", text[:start]))
    secrets, continuation = _find_in_plain(
        COLOUR.sub("", text), spellings, plain_start, continuation
    )
    return [
        secret._replace(
            start=secret.start + removed[bisect_right(places, secret.start)],
            end=secret.end + removed[bisect_left(places, secret.end)],
        )
        for secret in secrets
    ], continuation


def _find_in_plain(
    text: str, spellings: tuple[str, ...], start: int, continuation: Continuation | None
) -> tuple[list[Secret], Continuation | None]:
    text = MARKER.sub(lambda match: _BLANK * len(match[0]), text)
    split = deltas.split_secrets(text, lambda joined: _apply_rules(joined, spellings, 0, None)[0])
    secrets, continuation = _apply_rules(text, spellings, start, continuation)
    if secrets := _merged([*secrets, *(secret for secret in split if secret.start >= start)]):
        secrets = _merged([*secrets, *_uncovered(text, secrets, spellings)])
    return secrets, continuation


def _uncovered(text: str, secrets: list[Secret], spellings: tuple[str, ...]) -> Iterator[Secret]:
    """What the rules see in a line once its secrets are gone, as a second redaction would."""
    end = 0
    for index, secret in enumerate(secrets):
        if secret.start < end:
            continue
        start = text.rfind("\n", 0, secret.start) + 1
        end = text.find("\n", secret.start) + 1 or len(text)
        on_line = secrets[index : bisect_left(secrets, end, index, key=lambda other: other.start)]
        line, found = text[start:end], [other.moved(-start) for other in on_line]
        for _ in range(_MOST_REREADINGS):
            line = _blanked(line, found)
            if not (found := _apply_rules(line, spellings, 0, None)[0]):
                break
            yield from (other.moved(start) for other in found)


def _blanked(text: str, secrets: list[Secret]) -> str:
    parts, position = [], 0
    for secret in secrets:
        parts += [text[position : secret.start], _BLANK * (secret.end - secret.start)]
        position = secret.end
    return "".join([*parts, text[position:]])


def _apply_rules(
    unsplit: str, spellings: tuple[str, ...], start: int, continuation: Continuation | None
) -> tuple[list[Secret], Continuation | None]:
    text = _unescaped(unsplit)
    data = text.encode("ascii", "replace")

    secrets = list(keys.find_keys(text, data, start))
    next_lines = {start: continuation} if continuation else {}
    for found in _find_at_keywords(text, unsplit, data, start):
        if isinstance(found, Secret):
            secrets.append(found)
        else:
            next_lines.setdefault(*found)
    secrets += known.find_known(unsplit, spellings, start)
    if not secrets and not next_lines:
        return [], None

    for secret in secrets:
        if next_line := multiline.wrapped(text, secret):
            next_lines.setdefault(*next_line)
    later, continuation = multiline.follow(text, next_lines)
    return _merged(secrets + later), continuation


def _unescaped(text: str) -> str:
    """Escaped line ends and tabs as real ones of the same length, as in a file inside a string."""
    if "\\" not in text:
        return text
    text = text.replace("\\n", "\r\n").replace("\\r", "\r\r").replace("\\t", " \t")
    return _OUTER_ESCAPES.sub(lambda match: match[1] * len(match[0]), text)


def _find_at_keywords(
    text: str, unsplit: str, data: bytes, start: int
) -> Iterator[Secret | NextLine]:
    covered = range(0)
    for keyword, position in _find_keywords(text, data, start):
        if position in covered:
            continue
        if keyword in patterns.KEYWORDS:
            findings = patterns.find_at_keyword(text, keyword, position)
        else:
            end = position + len(keyword.rstrip("="))
            findings = key_value.find_setting(text, unsplit, position, end)
        for found in findings:
            covered = range(found.start, found.end) if isinstance(found, Secret) else covered
            yield found


def _merged(secrets: list[Secret]) -> list[Secret]:
    """Secrets that overlap become one, of the kind of the first that was found at its start."""
    merged: list[Secret] = []
    for secret in sorted(secrets, key=lambda secret: secret.start):
        if not merged or secret.start >= merged[-1].end:
            merged.append(secret)
        elif secret.end > merged[-1].end:
            merged[-1] = merged[-1]._replace(end=secret.end)
        if merged[-1].kind == entropy.KIND:
            merged[-1] = merged[-1]._replace(kind=secret.kind, by_form=secret.by_form)
    return merged


def _find_keywords(text: str, data: bytes, start: int) -> Iterator[tuple[str, int]]:
    """Each keyword with its position. `data` is `text` with one byte for each character."""
    for match in _KEYWORD.finditer(data.lower(), start):
        keyword = _KEYWORD_OF_GROUP[match.lastgroup]
        yield keyword, match.end() - len(keyword)
    if not text.isascii():
        yield from ((local[0], local.start()) for local in _LOCAL_KEYWORD.finditer(text, start))
