"""What a scrub removes: one value, or whatever today's rules find."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from nexuscore.diagnosis.grouping import group_of
from nexuscore.redaction import (
    holds_credential,
    holds_known_secret,
    redact_json,
    redact_sensitive_text,
)
from nexuscore.reporting import wire
from nexuscore.taxonomy import ERROR_CLASSES, FAILURE_CLASSES
from runs.records import ErrorSummary

SHORTEST_VALUE = 6
LONGEST_VALUE = 64 * 1024

# Runs would be counted differently, or could not be read, without these.
_OWN_WORDS = {
    *ERROR_CLASSES,
    *FAILURE_CLASSES,
    *wire.OUTCOME_OF_STATUS,
    *ErrorSummary.model_fields,
}


class Eraser:
    """Applies today's rules."""

    description = "today's rules"

    def text(self, text: str) -> str:
        return redact_sensitive_text(text)

    def data(self, data: Any) -> Any:
        return redact_json(data)

    def name(self, name: str) -> str:
        """A name that senders rely on changes only if it would be refused today."""
        return self.text(name) if holds_credential(name) else name

    def pattern(self, pattern: str) -> str:
        """A failure group's pattern, in which numbers and ids have become placeholders."""
        return self.text(pattern)


@dataclass(frozen=True, repr=False)
class ValueEraser(Eraser):
    """Removes one value, and leaves every text that does not hold it as it is."""

    value: str
    description = "the removal of one value"

    def __post_init__(self) -> None:
        if len(self.value) < SHORTEST_VALUE:
            raise ValueError(
                f"The value must have at least {SHORTEST_VALUE} characters, "
                "or it would also be removed from where it stands by chance."
            )
        if len(self.value) > LONGEST_VALUE:
            raise ValueError(f"The value must have at most {LONGEST_VALUE:,} characters.")
        if any(self.value.lower() in word for word in _OWN_WORDS):
            raise ValueError("The value is one of Nexus's own words, which the figures need.")

    def text(self, text: str) -> str:
        return _without((self.value,), text)

    def data(self, data: Any) -> Any:
        if any(holds_known_secret(text, (self.value,)) for text in _texts_in(data)):
            return redact_json(data, known_secrets=(self.value,))
        return data

    def name(self, name: str) -> str:
        return self.text(name)

    def pattern(self, pattern: str) -> str:
        return _without(self._as_in_patterns, pattern)

    @cached_property
    def _as_in_patterns(self) -> tuple[str, ...]:
        generalised = group_of("", self.value).pattern
        # A bare "<id>" says nothing of the value, and stands in many other patterns.
        is_telling = sum(map(str.isalnum, generalised)) >= SHORTEST_VALUE
        return (self.value, generalised) if is_telling else (self.value,)


def _without(values: tuple[str, ...], text: str) -> str:
    if holds_known_secret(text, values):
        return redact_sensitive_text(text, known_secrets=values)
    return text


def _texts_in(data: Any) -> Iterator[str]:
    if isinstance(data, dict):
        data = [*data, *data.values()]
    if isinstance(data, list):
        for item in data:
            yield from _texts_in(item)
    else:
        yield str(data)
