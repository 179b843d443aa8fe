"""An agent CLI's own telemetry. Each record is read alone, since they arrive in any order."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal

from nexuscore.agents.steps import Status, Step, Tokens, command_or_path
from nexuscore.agents.summary import AgentSummary
from nexuscore.foreign_json import Event, count, parse

_STOPPED = "Reached max turns or another limit: the agent stopped after a tool, with no answer"
# Telemetry tells that there was an answer. Its text is never read.
_AN_ANSWER = "answered"


@dataclass(frozen=True)
class Observation:
    """What one record tells: a prompt, a call, or the end of the work on a prompt."""

    type: Literal["prompt", "model", "tool", "end"]
    at: float
    started_at: float | None = None
    is_span: bool = False
    status: Status = "succeeded"
    name: str | None = None
    key: str | int | None = None
    """Records with the same key are about the same call."""
    tokens: Sequence[int | None] = ()
    """The fields of `Tokens`."""
    tier: str | None = None
    """The provider's service tier."""
    cost_usd: float | None = None
    error: str | None = None
    summary: str | None = None
    earlier_tries: int | None = None
    """How often this call failed first, without a record of its own. None if that is unknown."""
    is_last: bool | None = None
    """Whether this model call ends the work on its prompt. None if the record does not say."""
    is_main: bool = True
    """It is not a subagent's, nor housekeeping such as a title."""
    is_interactive: bool = False


@dataclass(frozen=True)
class Record:
    """A log record, or a span if it has a start. Times are epoch seconds."""

    name: str
    at: float
    started_at: float | None = None
    error: str | None = None
    attributes: Mapping[str, object] = field(default_factory=dict)

    def text(self, name: str) -> str | None:
        return str(self.attributes.get(name, "")).strip() or None

    def count(self, name: str) -> int | None:
        """Some agents send their numbers as text."""
        with suppress(ValueError, OverflowError):
            return count(int(float(self.text(name) or "")))
        return None

    def flag(self, name: str) -> bool:
        return (self.text(name) or "").lower() == "true"

    def json(self, name: str) -> Event:
        return parse((self.text(name) or "").encode(errors="replace")) or {}

    def observed(self, type: Literal["prompt", "model", "tool", "end"]) -> Observation:
        ms = self.count("duration_ms")
        started_at = self.started_at or (None if ms is None else self.at - ms / 1000)
        return Observation(type, self.at, started_at, is_span=self.started_at is not None)

    def tool(
        self, name: str | None, status: Status, key: str | None, arguments: str
    ) -> Observation:
        facts = {"name": name, "status": status, "key": key}
        facts["summary"] = command_or_path(self.json(arguments))
        return Observation(**vars(self.observed("tool")) | facts)


def summary_of(observations: Iterable[Observation]) -> tuple[AgentSummary, bool]:
    """The session so far, and whether its last prompt is known to be finished with."""
    summary, has_ended, is_interactive = AgentSummary(), False, False
    chosen = _from_one_source(sorted(observations, key=lambda each: each.at))
    for each in _with_models_before_their_tools(chosen):
        is_interactive |= each.is_interactive
        if each.type == "end":
            stopped_on_a_tool = summary.answer is None and not summary.steps.last_error()
            if each.error:
                summary.error, summary.answer = each.error, None
                if last_call := summary.steps.last_error():
                    last_call.error = each.error
            elif stopped_on_a_tool and summary.steps and not is_interactive:
                summary.error = _STOPPED
            has_ended = True
            continue
        if each.type != "prompt":
            _add_step(summary, each)
        if each.is_main:
            is_answer = each.type == "model" and each.status == "succeeded"
            is_answer &= each.is_last is not False
            summary.answer, summary.error = _AN_ANSWER if is_answer else None, None
            has_ended = is_answer or bool(each.is_last)
    if any(step.status == "running" for step in [*summary.steps][-2:]) and not has_ended:
        summary.answer = None
    calls = summary.steps.of_type("model")
    for call in calls[:-1]:
        call.will_retry = call.status == "failed"
    if any(each.earlier_tries is not None for each in chosen):
        summary.internal_retries = sum(call.will_retry for call in calls)
    return summary, has_ended


def _from_one_source(observations: list[Observation]) -> list[Observation]:
    """Logs and spans can tell of the same calls. Take whichever has more of them, else spans."""

    def calls(type: str, is_span: bool) -> int:
        same = (each for each in observations if (each.type, each.is_span) == (type, is_span))
        return len({each.key or id(each) for each in same})

    wants_spans = {type: calls(type, True) >= calls(type, False) for type in ("model", "tool")}
    return [
        each for each in observations if wants_spans.get(each.type, each.is_span) == each.is_span
    ]


def _with_models_before_their_tools(observations: list[Observation]) -> list[Observation]:
    """A tool can start, and even end, while the answer that called it is still streaming."""

    def place(each: Observation) -> float:
        return each.at if each.type in ("prompt", "end") else each.started_at or each.at

    ordered = sorted(observations, key=place)
    for index, (call, then) in enumerate(pairwise(list(ordered))):
        if (call.type, then.type) == ("model", "tool") and place(then) < call.at:
            ordered[index] = Observation(**vars(call) | {"at": place(then)})
    return ordered


def _add_step(summary: AgentSummary, seen: Observation) -> None:
    steps, span = summary.steps, (seen.started_at, seen.at)
    if seen.type == "tool":
        earlier = steps.by_key.get(seen.key)
        if not earlier or earlier.status == "running":
            began = seen.started_at or seen.at
            step = Step("tool", seen.name, seen.status, began, seen.at, summary=seen.summary)
            steps.add(seen.key, step)
        return
    summary.model = summary.model or (seen.name if seen.is_main else None)
    for _ in range(min(seen.earlier_tries or 0, 100)):
        steps.model_failed(seen.name, None, (seen.started_at, None), error_class="unknown")
    if seen.status == "failed":
        steps.model_failed(seen.name, seen.error, span)
    else:
        extras = {"service_tier": seen.tier} if seen.tier else {}
        tokens, cost_usd = Tokens(*seen.tokens), seen.cost_usd or None
        steps.model_answered(seen.key, seen.name, tokens, span, cost_usd=cost_usd, extras=extras)
