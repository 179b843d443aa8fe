"""A rule: a named pattern that puts a line in a class."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Rule:
    name: str
    error_class: str
    pattern: str
