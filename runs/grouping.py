"""Group the errors that are the same failure."""

import re
from functools import lru_cache
from typing import NamedTuple

from runs.facts import digest

# Group keys are stored, so a change here splits old groups from new ones.
_VARYING = {
    "url": r"\b[a-z]{2,10}://[^\s'\"<>]+",
    "time": r"\b\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:[.,]\d+)?)?(?:Z|[+-]\d\d:?\d\d)?)?"
    r"|\b\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]m\b)?"
    r"|\b(?:\d+(?:\.\d+)? ?(?:ms|s|m|h|sec|seconds?|minutes?|hours?))+\b",
    "path": r"(?<![\w/])(?:[A-Za-z]:\\|~?\.{0,2}/)[\w.@+-]+(?:[/\\][\w.@+-]+)*"
    r"|(?<![\w./-])(?:[\w.@+-]+[/\\])+[\w@+-]+(?:\.[\w-]+)*\.[A-Za-z]{1,5}\b",
    "id": r"\b[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}\b|\b0x[0-9a-fA-F]+\b"
    r"|\b(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{7,}\b"
    r"|\b(?:req|msg|resp|toolu|call|chatcmpl|org|proj)[_-](?=[a-z]*[\dA-Z])[A-Za-z0-9]{8,}\b"
    r"|(?<![A-Za-z0-9])(?=(?:[A-Za-z]*\d){3})(?=\d*[A-Za-z])[A-Za-z0-9]{12,}\b",
    "n": r"(?<![A-Za-z\d])\d+(?:[.,]\d+)*",
}
# A number, but one that tells failures apart.
_HTTP_STATUS = r"(?:[Cc]ode|[Ss]tatus|Error|HTTP)['\"]?[:= ]+[45]\d\d\b(?![.,]\d)"
_PATTERN = re.compile(
    "|".join([_HTTP_STATUS, *(f"(?P<{name}>{rule})" for name, rule in _VARYING.items())]), re.ASCII
)


class Group(NamedTuple):
    key: str
    error_class: str
    pattern: str


@lru_cache(maxsize=4096)
def group_of(error_class: str, cause: str) -> Group:
    pattern = " ".join(_PATTERN.sub(_placeholder, cause).split())
    return Group(f"{digest(error_class, pattern) % 2**64:016x}", error_class, pattern)


def _placeholder(found: re.Match[str]) -> str:
    return f"<{found.lastgroup}>" if found.lastgroup else found[0]
