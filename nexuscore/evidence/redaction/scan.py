"""Runs every rule over whole lines. Rules run only where a cue or a long word invites them."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate

from nexuscore.evidence.redaction import guesses, keys, known, names, patterns, sequels, settings
from nexuscore.evidence.redaction.lazy import pattern
from nexuscore.evidence.redaction.markers import MARKER, Secret
from nexuscore.evidence.redaction.sequels import Opening, Sequel

# Colour and erase codes, as they are or as JSON, Python and shells escape them.
COLOUR = pattern(r"(?:\x1b|\\{1,4}(?:u001[bB]|x1[bB]|033))(?:\[[0-9;:?]{0,40}+[A-Za-z]|\(B)")
_RAW_COLOUR = pattern(r"\x1b(?:\[[0-9;:?]{0,40}+[A-Za-z]|\(B)")
_ESCAPED_SPACE = re.compile(r"\\\\{0,3}+[nrt]")

_FIXED_CUES = [*patterns.RULES_OF_CUE, patterns.PRIVATE_KEY_CUE, patterns.GO_ADDRESS_CUE]
_CUE = re.compile("|".join([*map(re.escape, _FIXED_CUES), *names.STEMS]).encode())
_LOCAL_CUE = pattern("|".join(names.LOCAL_NAMES))


def is_plainly_clean(text: str) -> bool:
    """A quick answer for the many short texts that no rule would look at."""
    if not text.isascii() or "\x1b" in text or "\\" in text:
        return False
    data = text.encode()
    return not _CUE.search(data.lower()) and not keys.has_long_word(data)


def find_secrets(
    text: str, spellings: tuple[str, ...] = (), start: int = 0, sequel: Sequel | None = None
) -> tuple[list[Secret], Sequel | None]:
    """The secrets from `start` on, in order and apart, and the sequel that awaits the next line.

    `sequel` is the one that awaited the line at `start`.
    """
    colour = COLOUR if "\\" in text else _RAW_COLOUR
    codes = list(colour.finditer(text)) if "\x1b" in text or _has_escaped_colour(text) else []
    if not codes:
        return _find_in_plain(text, spellings, start, sequel)

    # Rules see the text without its colours, and their findings are moved back afterwards.
    removed = [0, *accumulate(code.end() - code.start() for code in codes)]
    places = [code.start() - before for code, before in zip(codes, removed, strict=False)]
    plain_start = len(colour.sub("", text[:start]))
    secrets, sequel = _find_in_plain(colour.sub("", text), spellings, plain_start, sequel)
    return [
        secret._replace(
            start=secret.start + removed[bisect_right(places, secret.start)],
            end=secret.end + removed[bisect_left(places, secret.end)],
        )
        for secret in secrets
    ], sequel


def _has_escaped_colour(text: str) -> bool:
    return "\\" in text and any(code in text for code in ("1b[", "1B[", "\\033["))


def _find_in_plain(
    text: str, spellings: tuple[str, ...], start: int, sequel: Sequel | None
) -> tuple[list[Secret], Sequel | None]:
    # Both stand-ins have the length of what they replace, so that positions hold.
    unsplit = MARKER.sub(lambda match: "\0" * len(match[0]), text)
    text = _ESCAPED_SPACE.sub(_unescape, unsplit)
    data = text.encode("ascii", "replace")

    secrets = list(keys.find_keys(text, data, start))
    openings = {start: sequel} if sequel else {}
    for found in _find_at_cues(text, unsplit, data.lower(), start):
        if isinstance(found, Secret):
            secrets.append(found)
        else:
            openings.setdefault(*found)
    secrets += known.find_known(unsplit, spellings, start)
    if not secrets and not openings:
        return [], None

    for secret in secrets:
        if opening := sequels.wrapped(text, secret):
            openings.setdefault(*opening)
    later, sequel = sequels.follow(text, openings)
    return _merged(later + secrets), sequel


def _unescape(match: re.Match[str]) -> str:
    """An escaped line end as a real one, so that a file inside a JSON string reads as a file."""
    filler, last = {"n": "\r\n", "r": "\r\r", "t": " \t"}[match[0][-1]]
    return filler * (len(match[0]) - 1) + last


def _find_at_cues(text: str, unsplit: str, lower: bytes, start: int) -> Iterator[Secret | Opening]:
    cues = [(match.start(), match[0].decode()) for match in _CUE.finditer(lower, start)]
    if not text.isascii():
        cues += [(match.start(), match[0]) for match in _LOCAL_CUE.finditer(text, start)]
    covered = range(0)
    for position, cue in cues:
        if position not in covered:
            for found in _find_at_cue(text, unsplit, cue, position):
                covered = range(found.start, found.end) if isinstance(found, Secret) else covered
                yield found


def _find_at_cue(text: str, unsplit: str, cue: str, start: int) -> Iterable[Secret | Opening]:
    if cue in patterns.RULES_OF_CUE:
        return patterns.find_at_cue(text, cue, start)
    if cue == patterns.PRIVATE_KEY_CUE:
        return patterns.find_private_key(text, start)
    if cue == patterns.GO_ADDRESS_CUE:
        return patterns.find_go_password(text, start)
    return settings.find_setting(text, unsplit, start, start + len(cue))


def _merged(secrets: list[Secret]) -> list[Secret]:
    """Secrets that overlap become one, of the kind of the first that was found at its start."""
    merged: list[Secret] = []
    for secret in sorted(secrets, key=lambda secret: secret.start):
        if not merged or secret.start >= merged[-1].end:
            merged.append(secret)
        elif secret.end > merged[-1].end:
            merged[-1] = merged[-1]._replace(end=secret.end)
        if merged[-1].kind == guesses.KIND:
            merged[-1] = merged[-1]._replace(kind=secret.kind, by_form=secret.by_form)
    return merged
