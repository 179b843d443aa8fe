"""Turn an agent's summary of its work into an attempt's fields, or into a whole report."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any

from nexuscore.agents.steps import Span, Step, Tokens
from nexuscore.agents.summary import NO_WORK, AgentSummary
from nexuscore.diagnosis.classify import class_of
from nexuscore.reporting.usage import estimate_calls_usd, estimate_usd
from nexuscore.reporting.values import is_session_id
from nexuscore.reporting.wire import MAX_SENT_STEPS, MAX_SUMMARY_CHARS, SESSION_RUN, kept_steps

Redact = Callable[[str], str]
_MAX_ERROR_CHARS = 2000
_HALF_HOUR_S = 1800


def session_report(agent: str, summary: AgentSummary, span: Span, redact: Redact) -> dict[str, Any]:
    """A session that Nexus did not start, as a run of one attempt."""
    last_call = summary.steps.last_error()
    error = summary.error
    if last_call and not last_call.will_retry and summary.answer is None:
        error = error or last_call.error or "The last model call failed"
    has_answered = summary.answer is not None
    status = "failed" if error else "succeeded" if has_answered else "cancelled"
    shared = {"status": status, "started_at": _time(span[0]), "finished_at": _time(span[1])}
    attempt = {"stage": "agent", "kind": "agent", **shared, **usage_fields(summary, redact)}
    if error:
        attempt["error"] = {"message": redact(error)[:_MAX_ERROR_CHARS]}
    elif summary.has_done_nothing and has_answered:
        attempt["error"] = {"class": "not_done", "message": NO_WORK}
        attempt["status"] = shared["status"] = status = "failed"
    return {
        **shared,
        "run_id": f"{SESSION_RUN}{summary.session_id}",
        "revision": round((span[1] or 0) * 1000),
        "task": agent,
        "agent": agent,
        "agent_version": summary.version,
        "warnings": list(summary.doubts()) if status == "succeeded" else [],
        "attempts": [attempt],
    }


def usage_fields(
    summary: AgentSummary, redact: Redact, model: str | None = None, *, priced: bool = True
) -> dict[str, Any]:
    """`model` stands in where the agent names none. Without `priced`, nothing is estimated."""
    model = main_model(summary) or model
    by_model = {name: used.fields() for name, used in summary.tokens.items() if name}
    facts = summary.facts | {"models": by_model or None}
    steps = [_step_fields(step, model, redact) for step in summary.steps]
    return {
        "model": model,
        **sum(summary.tokens.values(), Tokens()).fields(),
        **(cost_fields(summary, model) if priced else {}),
        "turns": summary.turns,
        "internal_retries": _retries_made(summary),
        "session_id": summary.session_id if is_session_id(summary.session_id or "") else None,
        "steps": kept_steps(steps, MAX_SENT_STEPS) or None,
        "details": {name: fact for name, fact in facts.items() if fact is not None} or None,
    }


def _retries_made(summary: AgentSummary) -> int | None:
    """One that the agent had only announced when it was stopped does not count."""
    last = [*summary.steps][-1:]
    was_pending = bool(last and last[0].will_retry and summary.answer is None)
    return summary.internal_retries and summary.internal_retries - was_pending


def main_model(summary: AgentSummary) -> str | None:
    """The model that the agent started with, unless others did the work: then the busiest."""
    named = {name: tokens for name, tokens in summary.tokens.items() if name}
    if summary.model in named or not named:
        return summary.model
    return max(named, key=lambda name: (named[name].output or 0, named[name].input or 0))


def cost_fields(summary: AgentSummary, model: str | None) -> dict[str, Any]:
    """Each call has its own price, and a sum that lacks one of them is no cost at all."""
    if summary.cost_usd is not None:
        return {"cost_usd": summary.cost_usd}
    calls = [step for step in summary.steps if step.tokens != Tokens()]
    in_calls = sum((call.tokens for call in calls), Tokens())
    if in_calls.input != sum(summary.tokens.values(), Tokens()).input:
        used = summary.tokens.items()
        costs = [estimate_usd(t.fields(), name or model, is_total=True) for name, t in used]
        calls = []
    else:
        unpriced = [call for call in calls if not call.cost_usd]
        costs = [*filter(None, (call.cost_usd for call in calls)), *_estimates(unpriced, model)]
    if not costs or None in costs:
        return {}
    is_stated = calls and all(call.cost_usd for call in calls)
    cost = {"cost_usd": round(sum(filter(None, costs)), 9)}
    return cost if is_stated else cost | {"cost_estimated": True}


def _estimates(calls: list[Step], model: str | None) -> Iterator[float | None]:
    """Prices can change with the time of day, so calls are priced by the half hour."""
    alike = defaultdict(list)
    for call in calls:
        usage = {**call.tokens.fields(), **call.extras}
        alike[call.name or model, call.at - call.at % _HALF_HOUR_S].append(usage)
    for (name, at), usages in alike.items():
        yield estimate_calls_usd(usages, name, at=datetime.fromtimestamp(at, UTC) if at else None)


def _step_fields(step: Step, model: str | None, redact: Redact) -> dict[str, Any]:
    fields: dict[str, Any] = {
        "type": step.type,
        "name": step.name or (model if step.type == "model" else None),
        "status": step.status,
        "started_at": _time(step.started_at),
        "finished_at": _time(step.finished_at),
        "wait_s": step.wait_s,
        "cost_usd": step.cost_usd,
        "summary": step.summary and redact(step.summary)[:MAX_SUMMARY_CHARS],
        **step.tokens.fields(),
    }
    if step.type == "model" and step.status == "failed":
        message = step.error and redact(step.error)[:MAX_SUMMARY_CHARS]
        fields["error"] = {"class": step.error_class or class_of(step.error), "message": message}
    return {name: value for name, value in fields.items() if value is not None}


def _time(at: float | None) -> str | None:
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds") if at else None
