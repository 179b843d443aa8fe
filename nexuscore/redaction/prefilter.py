"""Find the keywords at which a redaction rule is worth trying."""

import re
from collections.abc import Iterator

from nexuscore.redaction import names, patterns
from nexuscore.redaction.lazy import pattern

# SSHPASS=… is a setting, and not the command.
_CONDITIONS = {**dict.fromkeys(patterns.KEYWORDS, ""), "sshpass": "(?!=)", **names.STEMS}
# The longest first, so that "--user" is not taken for "-u".
_KEYWORDS = sorted(_CONDITIONS, key=len, reverse=True)
_COMMONEST_FIRST = " eatsoirnl.d/c-pmuh_:gf=bywvk(@%xjqz"
_LOCAL_KEYWORD = pattern("|".join(names.LOCAL_NAMES))


def _compile() -> re.Pattern[bytes]:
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


_KEYWORD = _compile()
_KEYWORD_OF_GROUP: dict[str | None, str] = {
    f"_{number}": keyword for number, keyword in enumerate(_KEYWORDS)
}


def has_keyword(data: bytes) -> bool:
    return _KEYWORD.search(data.lower()) is not None


def find_keywords(text: str, data: bytes, start: int) -> Iterator[tuple[str, int]]:
    """Each keyword with its position. `data` is `text` with one byte for each character."""
    for match in _KEYWORD.finditer(data.lower(), start):
        keyword = _KEYWORD_OF_GROUP[match.lastgroup]
        yield keyword, match.end() - len(keyword)
    if not text.isascii():
        yield from ((local[0], local.start()) for local in _LOCAL_KEYWORD.finditer(text, start))
