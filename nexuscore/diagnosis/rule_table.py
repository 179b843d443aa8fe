"""Check one `[[rule]]` table of a project's rules."""

import re
from typing import Annotated

from pydantic import AfterValidator, BaseModel, Field, ValidationError
from pydantic_core import SchemaError

from nexuscore.diagnosis.patterns import Pattern
from nexuscore.diagnosis.rule import Rule
from nexuscore.taxonomy import ERROR_CLASSES

MAX_PATTERN_SIZE = 300
_KEYS = "name, class, pattern, unless, advice"


def rule_of(table: dict[str, object]) -> Rule:
    """Raises `ValueError`, which names the key at fault."""
    try:
        return Rule(**dict(_Table.model_validate(table)))
    except ValidationError as invalid:
        fault = invalid.errors()[-1]
    key = fault["loc"][0]
    if fault["type"] == "extra_forbidden":
        raise ValueError(f"unknown key {key!r}; the keys are {_KEYS}")
    if fault["type"] == "value_error":
        raise ValueError(f"{key} {fault['ctx']['error']}")
    raise ValueError(f"needs {key}, as text")


def _name(name: str) -> str:
    if len(name) > 64 or not name.isprintable():
        raise ValueError("must be one line of at most 64 characters")
    return name


def _error_class(name: str) -> str:
    if name not in ERROR_CLASSES:
        raise ValueError(f"must be one of {', '.join(ERROR_CLASSES)}")
    return name


def _pattern(source: str) -> Pattern:
    if _size(source) > MAX_PATTERN_SIZE:
        limit = f"{MAX_PATTERN_SIZE} characters with its counted repeats written out"
        raise ValueError(f"is longer than {limit}; use * or +, or split the rule")
    pattern = Pattern(f"(?im){source}")
    try:
        matches_anything = pattern.found_in("")
    except SchemaError as error:
        reason = str(error).rpartition("rror: ")[2]
        raise ValueError(f"is not a valid regular expression: {reason}") from None
    if matches_anything:
        raise ValueError("matches an empty line, so it tells nothing")
    return pattern


_Text = Annotated[str, Field(pattern=r"\S")]
_Pattern = Annotated[_Text, AfterValidator(_pattern)]


class _Table(BaseModel, extra="forbid"):
    name: Annotated[_Text, AfterValidator(_name)]
    error_class: Annotated[_Text, AfterValidator(_error_class)] = Field(alias="class")
    pattern: _Pattern
    unless: _Pattern | None = None
    advice: _Text = ""


def _size(source: str) -> int:
    """An upper estimate of the pattern's length with each `{n,m}` written out."""
    size = len(source)
    if size > MAX_PATTERN_SIZE:
        return size
    for before, counts in re.findall(r"(?<=(.))\s*\{([\d,\s]+)\}", source, re.DOTALL):
        count = max(map(int, re.findall(r"\d+", counts)), default=1)
        size = size * max(count, 1) if before in ")}?*+" else size + count
    return size * 5 if r"\p" in source.lower() else size  # Unicode classes are large.
