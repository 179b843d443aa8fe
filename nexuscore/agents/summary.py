"""What an agent tells of its work, and tolerant ways of reading another program's JSON."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from nexuscore.agents.steps import Span, Steps, Tokens
from nexuscore.reporting.wire import Doubt

Event = dict[str, Any]

MAX_ANSWER_CHARS = 8 * 1024 * 1024
NO_WORK = "The agent made no turn, and gave no answer"
# Beyond these, a figure is a mistake and would only get the whole report refused.
_MAX_COUNT = 2**31 - 1
_MAX_DOLLARS = 10**6
_YEARS_2001_TO_2100 = (10**9, 4.1 * 10**9)


@dataclass
class AgentSummary:
    """An agent's own summary of its work. None means that it did not say."""

    version: str | None = None
    model: str | None = None
    session_id: str | None = None
    error: str | None = None
    """The failure that ended its work, never one that it got past."""
    resets_at: float | None = None
    """When the limit that stopped it resets."""
    answer: str | None = None
    steps: Steps = field(default_factory=Steps)
    tokens: dict[str | None, Tokens] = field(default_factory=dict)
    """By model. Under None when the agent does not say which model used them."""
    cost_usd: float | None = None
    turns: int | None = None
    internal_retries: int | None = None
    denied_tools: list[str] = field(default_factory=list)
    is_unfinished: bool = False
    is_rewound: bool = False
    """The agent has dropped its latest work from the session, so resuming would repeat it."""
    facts: dict[str, Any] = field(default_factory=dict)
    """Anything else worth keeping, for the attempt's `details`."""

    @property
    def has_done_nothing(self) -> bool:
        return self.turns == 0 and not self.answer

    def doubts(self) -> dict[Doubt, str]:
        """Reasons to doubt its success, each with its words for the user."""
        doubts: dict[Doubt, str] = {}
        if self.denied_tools:
            doubts["tools_denied"] = f"the agent was denied {', '.join(self.denied_tools)}"
        if self.answer is not None and not self.answer.strip():
            doubts["empty_answer"] = "the agent's answer is empty"
        if self.is_unfinished or any(step.status == "running" for step in self.steps):
            doubts["unfinished"] = "the agent ended on a tool call, or left work running"
        return doubts

    def tally(self, fact: str, amount: int = 1) -> None:
        self.facts[fact] = self.facts.get(fact, 0) + amount

    def will_retry(
        self, error: str | None, span: Span, wait_s: float | None = None, key: str | None = None
    ) -> None:
        """Note a model call that failed, and that the agent means to make again."""
        self.internal_retries = (self.internal_retries or 0) + 1
        self.steps.model_failed(self.model, error, span, key, will_retry=True, wait_s=wait_s)


def mapping(value: object) -> Event:
    return value if isinstance(value, dict) else {}


def items(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def text(value: object) -> str | None:
    return value if isinstance(value, str) and value.strip() else None


def text_of(content: object) -> str:
    """The text of a message, which is a string or a list of blocks."""
    blocks = (text(mapping(block).get("text")) for block in items(content))
    return text(content) or "".join(filter(None, blocks))


def count(value: object) -> int | None:
    return value if type(value) is int and 0 <= value <= _MAX_COUNT else None


def dollars(value: object) -> float | None:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return float(value) if 0 <= value <= _MAX_DOLLARS else None


def seconds(milliseconds: object) -> float | None:
    is_amount = isinstance(milliseconds, int | float) and 0 <= milliseconds <= _MAX_COUNT
    return round(milliseconds / 1000, 3) if is_amount else None  # type: ignore[operator]


def moment(value: object) -> float | None:
    """Epoch seconds, from those, from epoch milliseconds or from ISO 8601."""
    earliest, latest = _YEARS_2001_TO_2100
    if isinstance(value, str):
        with suppress(ValueError, OverflowError):
            value = datetime.fromisoformat(value).timestamp()
    if not isinstance(value, int | float):
        return None
    return next((at for at in (value, value / 1000) if earliest <= at <= latest), None)


def with_status(message: str, status: object) -> str:
    """Put an HTTP status that came in a field of its own where diagnosis will see it."""
    if type(status) is int and 400 <= status < 600 and str(status) not in message:
        return f"{message} (HTTP {status})"
    return message
