"""A span as it arrives, and the little that is kept of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, Self

Attributes = Mapping[str, str | int | float | bool]
Role = Literal["model", "tool", "agent"]

_EPOCH = datetime.fromtimestamp(0, UTC)


@dataclass(frozen=True)
class SentSpan:
    """Ids are in hexadecimal. `exception` holds the attributes of the last exception event."""

    trace_id: str
    span_id: str
    parent_id: str
    has_remote_parent: bool
    name: str
    start_us: int
    end_us: int
    status: Literal["unset", "ok", "error"]
    status_message: str
    attributes: Attributes
    exception: Attributes
    resource: Attributes
    scope: str = ""
    is_log: bool = False
    """A log record, which has no ids and one time."""


@dataclass(frozen=True)
class Span:
    """Holds no prompt, completion or tool argument, and all of its text is redacted."""

    span_id: str
    start_us: int
    end_us: int
    name: str = ""
    parent_id: str = ""
    has_remote_parent: bool = False
    is_ok: bool = False
    """Its author said so, which an unset status does not."""
    role: Role | None = None
    stage: str = ""
    """What it calls: `chat`, `embeddings`, `tool NAME` or `agent NAME`."""
    model: str = ""
    requested_model: str = ""
    tokens: dict[str, int] = field(default_factory=dict)
    tier: str = ""
    """The provider's service tier."""
    cost_usd: float | None = None
    resends: int = 0
    resent_after: list[dict[str, str]] = field(default_factory=list)
    """The errors of the requests that were sent again, as far as spans beneath it tell."""
    error: dict[str, str] | None = None
    """`type`, `message` and `stacktrace`, as far as they are known. None unless it failed."""
    run: dict[str, Any] = field(default_factory=dict)
    """What it says of the whole run, as fields of a report."""
    scope: str = ""
    """The library that made it."""
    response_id: str = ""
    is_http: bool = False
    observed: dict[str, Any] = field(default_factory=dict)
    """In an agent CLI's session, the fields of an `Observation` that are set."""

    @classmethod
    def of(cls, facts: Mapping[str, Any]) -> Self:
        """A stored span may hold facts that are no longer read."""
        return cls(**{name: facts[name] for name in facts.keys() & cls.__annotations__})

    def facts(self) -> dict[str, Any]:
        blank = vars(Span("", -1, -1))
        return {name: value for name, value in vars(self).items() if value != blank[name]}


def moment(microseconds: int) -> datetime:
    return _EPOCH + timedelta(microseconds=microseconds)
