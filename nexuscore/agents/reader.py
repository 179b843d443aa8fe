"""What every reader finds out, and tolerant ways of reading another program's JSON."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from nexuscore.core.taxonomy import Stream

Event = dict[str, Any]

MAX_ANSWER_CHARS = 8 * 1024 * 1024

# Beyond these, a figure is a mistake and would only get the whole report refused.
_MAX_COUNT = 2**31 - 1
_MAX_DOLLARS = 10**6


@dataclass(frozen=True)
class Tokens:
    """`input` includes what was read from or written to the cache; `output` includes reasoning."""

    input: int | None = None
    output: int | None = None
    cache_read: int | None = None
    cache_write: int | None = None

    def __add__(self, other: "Tokens") -> "Tokens":
        return Tokens(*map(total, vars(self).values(), vars(other).values()))


@dataclass
class AgentSummary:
    """An agent's own summary of its work. None means that it did not say."""

    version: str | None = None
    model: str | None = None
    error: str | None = None
    """The failure that ended its work, never one that it got past."""
    answer: str | None = None
    tokens: dict[str | None, Tokens] = field(default_factory=dict)
    """By model. Under None when the agent does not say which model used them."""
    cost_usd: float | None = None
    turns: int | None = None
    internal_retries: int | None = None
    facts: dict[str, Any] = field(default_factory=dict)
    """Anything else worth keeping, for the attempt's `details`."""


class Reader:
    """Reads one attempt's output as it passes, and keeps `summary` up to date."""

    name: ClassVar[str]
    programs: ClassVar[tuple[str, ...]]
    """The names of its executable and its packages."""
    markers: ClassVar[tuple[bytes, ...]]
    """Text in whatever `recognises` accepts, so that other output is skipped unparsed."""
    model_flags: ClassVar[tuple[str, ...]] = ("--model", "-m")

    def __init__(self) -> None:
        self.summary = AgentSummary()

    @classmethod
    def recognises(cls, item: Event | str) -> bool:
        """Whether this JSON object or line of text can only have come from this agent."""
        raise NotImplementedError

    @classmethod
    def prints_one_document(cls, argv: Sequence[str]) -> bool:
        """Whether, with these arguments, all of stdout is one JSON document."""
        return False

    @classmethod
    def is_document(cls, event: Event) -> bool:
        """Whether this object is such a document."""
        return False

    def read_event(self, event: Event, stream: Stream) -> None:
        """Take in a JSON object, whether it came on one line or several."""

    def read_line(self, line: str, stream: Stream) -> None:
        """Take in a line of text, without its colours."""

    def tally(self, fact: str, amount: int = 1) -> None:
        self.summary.facts[fact] = self.summary.facts.get(fact, 0) + amount

    def count_retry(self) -> None:
        self.summary.internal_retries = (self.summary.internal_retries or 0) + 1


def mapping(value: object) -> Event:
    return value if isinstance(value, dict) else {}


def items(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def text(value: object) -> str | None:
    return value if isinstance(value, str) and value.strip() else None


def count(value: object) -> int | None:
    return value if type(value) is int and 0 <= value <= _MAX_COUNT else None


def dollars(value: object) -> float | None:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return float(value) if 0 <= value <= _MAX_DOLLARS else None


def total(*amounts: int | None) -> int | None:
    """The sum of those that are known, or None if none is."""
    known = [amount for amount in amounts if amount is not None]
    return sum(known) if known else None


def with_status(message: str, status: object) -> str:
    """Put an HTTP status that came in a field of its own where diagnosis will see it."""
    if type(status) is int and 400 <= status < 600 and str(status) not in message:
        return f"{message} (HTTP {status})"
    return message
