"""Finds the places in a text at which a rule is worth trying."""

import re
from collections.abc import Iterator

from nexuscore.redaction import names, patterns
from nexuscore.redaction.lazy import pattern

# SSHPASS=… is a setting, and not the command.
_CONDITIONS = {**dict.fromkeys(patterns.CUES, ""), "sshpass": "(?!=)", **names.STEMS}
# The longest first, so that "--user" is not taken for "-u".
_CUES = sorted(_CONDITIONS, key=len, reverse=True)
_COMMONEST_FIRST = " eatsoirnl.d/c-pmuh_:gf=bywvk(@%xjqz"
_LOCAL_CUE = pattern("|".join(names.LOCAL_NAMES))


def _compile() -> re.Pattern[bytes]:
    """One pattern for all cues, which enters each at its rarest character and then looks back.

    `re` skips quickly over characters that begin no alternative, so this is three times as fast
    as a plain list.
    """
    branches: dict[str, list[str]] = {character: [] for character in _COMMONEST_FIRST}
    for number, cue in enumerate(_CUES):
        rarest = max(cue, key=_COMMONEST_FIRST.find)
        rest = re.escape(cue.partition(rarest)[2])
        branch = f"{rest}(?<={re.escape(cue)}){_CONDITIONS[cue]}(?P<_{number}>)"
        branches[rarest].append(branch)
    sources = (f"{re.escape(at)}(?:{'|'.join(rest)})" for at, rest in branches.items() if rest)
    return re.compile("|".join(sources).encode())


_CUE = _compile()
_CUE_OF_GROUP: dict[str | None, str] = {f"_{number}": cue for number, cue in enumerate(_CUES)}


def has_cue(data: bytes) -> bool:
    return _CUE.search(data.lower()) is not None


def find_cues(text: str, data: bytes, start: int) -> Iterator[tuple[str, int]]:
    """Each cue with its position. `data` is `text` with one byte for each character."""
    for match in _CUE.finditer(data.lower(), start):
        cue = _CUE_OF_GROUP[match.lastgroup]
        yield cue, match.end() - len(cue)
    if not text.isascii():
        yield from ((local[0], local.start()) for local in _LOCAL_CUE.finditer(text, start))
