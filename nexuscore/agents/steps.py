"""An agent's model calls and tool calls, whichever source told of them. Times are epoch seconds."""

import hashlib
import time
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

Status = Literal["succeeded", "failed", "denied", "running"]

# The arguments that say what a tool acted on. Others can hold a prompt or a file's content.
_SUMMARY_ARGUMENTS = (
    "command",
    "cmd",
    "file_path",
    "filePath",
    "path",
    "dir_path",
    "notebook_path",
)
_MAX_TEXT_CHARS = 4000
_UNIQUE_ID_CHARS = 16


def total(*amounts: int | None) -> int | None:
    """The sum of those that are known, or None if none is."""
    known = [amount for amount in amounts if amount is not None]
    return sum(known) if known else None


@dataclass(frozen=True)
class Tokens:
    """`input` includes what was read from or written to the cache; `output` includes reasoning."""

    input: int | None = None
    output: int | None = None
    cache_read: int | None = None
    cache_write: int | None = None

    def __add__(self, other: "Tokens") -> "Tokens":
        return Tokens(*map(total, vars(self).values(), vars(other).values()))

    def fields(self) -> dict[str, int]:
        return {f"{name}_tokens": n for name, n in vars(self).items() if n is not None}


@dataclass(slots=True)
class Step:
    type: Literal["model", "tool"]
    name: str | None
    status: Status
    started_at: float | None = None
    finished_at: float | None = None
    tokens: Tokens = Tokens()
    extras: Mapping[str, int | str] = field(default_factory=dict)
    """What else decides its price, such as `web_searches` and `service_tier`."""
    cost_usd: float | None = None
    error: str | None = None
    error_class: str | None = None
    """Where more than the error's text is known."""
    will_retry: bool = False
    wait_s: float | None = None
    summary: str | None = None
    id: str | int | None = None
    """The provider's or the agent's, or its digest."""
    session_id: str | None = None
    """If it is a subagent's, which has a session of its own."""

    @property
    def at(self) -> float:
        return self.finished_at or self.started_at or 0


class Steps:
    """In order. Sources repeat themselves, so a step with a key replaces the one that had it."""

    def __init__(self, steps: Iterable[Step] = ()) -> None:
        self.by_key: dict[Hashable, Step] = {object(): step for step in steps}

    def __iter__(self) -> Iterator[Step]:
        return iter(self.by_key.values())

    def __len__(self) -> int:
        return len(self.by_key)

    def add(self, key: Hashable, step: Step) -> None:
        if earlier := self.by_key.get(key):
            step.started_at = earlier.started_at
        step.id = key if isinstance(key, str | int) else None
        self.by_key[key or object()] = step

    def model_answered(
        self, key: Hashable, model: str | None, tokens: Tokens, span: "Span", **more: Any
    ) -> None:
        self.add(key, Step("model", model, "succeeded", *span, tokens, **more))

    def model_failed(
        self, model: str | None, error: str | None, span: "Span", key: Hashable = None, **more: Any
    ) -> None:
        text = error and error[:_MAX_TEXT_CHARS]
        self.add(key, Step("model", model, "failed", *span, error=text, **more))

    def tool_started(
        self, key: Hashable, name: str | None, arguments: Mapping[str, Any], at: float | None
    ) -> None:
        self.add(key, Step("tool", name, "running", at, summary=command_or_path(arguments)))

    def tool_ended(self, key: Hashable, status: Status, at: float | None) -> None:
        if step := self.by_key.get(key):
            step.status, step.finished_at = status, at or step.finished_at

    def forget_summaries(self) -> None:
        for step in self:
            step.summary = None

    def of_type(self, name: str) -> list[Step]:
        return [step for step in self if step.type == name]

    def last_error(self) -> Step | None:
        """The last model call, if that failed."""
        calls = self.of_type("model")
        return calls[-1] if calls and calls[-1].status == "failed" else None

    def note_answer(self, model: str | None) -> None:
        """The work succeeded. Some output shows only failed calls, and not the answer to them."""
        if self.last_error():
            self.model_answered(None, model, Tokens(), just_now())

    def tokens_by_model(self) -> dict[str | None, Tokens]:
        used: dict[str | None, Tokens] = {}
        for step in self:
            if step.tokens != Tokens():
                used[step.name] = used.get(step.name, Tokens()) + step.tokens
        return used


Span = tuple[float | None, float | None]


def digest_of(call_id: str | int, session_id: str | None) -> int:
    """A number that JSON holds exactly. A short id is a counter, unique only in its session."""
    if isinstance(call_id, int):
        return call_id
    name = call_id if len(call_id) >= _UNIQUE_ID_CHARS else f"{session_id} {call_id}"
    return int.from_bytes(hashlib.sha256(name.encode(errors="replace")).digest()[:7]) >> 3


def command_or_path(arguments: Mapping[str, Any]) -> str | None:
    values = (arguments.get(each) for each in _SUMMARY_ARGUMENTS)
    value = next((each for each in values if each and isinstance(each, str | list)), "")
    text = value if isinstance(value, str) else " ".join(map(str, value))
    return text[:_MAX_TEXT_CHARS] or None


def just_now() -> Span:
    """For output that carries no times."""
    return None, time.time()
