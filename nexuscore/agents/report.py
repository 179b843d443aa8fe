"""Turn an agent's summary of its work into an attempt's fields, or into a whole report."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from nexuscore.agents.steps import Span, Step, Tokens, digest_of
from nexuscore.agents.summary import NO_WORK, AgentSummary
from nexuscore.diagnosis.classify import class_of
from nexuscore.reporting.usage import estimate_usd
from nexuscore.reporting.values import is_session_id
from nexuscore.reporting.wire import MAX_SENT_STEPS, MAX_SUMMARY_CHARS, SESSION_RUN, kept_steps

Redact = Callable[[str], str]
_MAX_ERROR_CHARS = 2000
_MAX_USD = 10**6
_MOST_SESSIONS = 50


def session_report(agent: str, summary: AgentSummary, span: Span, redact: Redact) -> dict[str, Any]:
    """A session that Nexus did not start, as a run of one attempt with all its steps."""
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


def usage_fields(summary: AgentSummary, redact: Redact, model: str | None = None) -> dict[str, Any]:
    """`model` stands in where the agent names none."""
    model = main_model(summary) or model
    by_model = {name: used.fields() for name, used in summary.tokens.items() if name}
    cost, unpriced = _cost(summary, model)
    facts = summary.facts | {"models": by_model or None}
    if summary.sessions:
        listed = summary.sessions[-_MOST_SESSIONS:]
        facts["sessions"] = [_session_fields(each, redact, model) for each in listed]
    if cost:
        facts["unpriced_models"] = {n: used.fields() for n, used in unpriced.items() if n} or None
    return {
        "model": model,
        **sum(summary.tokens.values(), Tokens()).fields(),
        **cost,
        "turns": summary.turns,
        "internal_retries": _retries_made(summary),
        "session_id": summary.session_id if is_session_id(summary.session_id or "") else None,
        "steps": step_list(summary, redact, model) or None,
        "details": {name: fact for name, fact in facts.items() if fact is not None} or None,
    }


def _session_fields(session: AgentSummary, redact: Redact, model: str | None) -> dict[str, Any]:
    model = main_model(session) or model
    fields = {
        "agent": session.agent,
        "session_id": session.session_id if is_session_id(session.session_id or "") else None,
        "model": model,
        "turns": session.turns,
        "error_class": session.error and class_of(redact(session.error)),
        **cost_fields(session, model),
    }
    return {name: value for name, value in fields.items() if value is not None}


def step_list(summary: AgentSummary, redact: Redact, model: str | None) -> list[dict[str, Any]]:
    return [_step_fields(step, summary, model, redact) for step in summary.steps]


def within_step_limit(attempt: dict[str, Any]) -> dict[str, Any]:
    """With the steps that one report has no room for counted, and not listed."""
    if len(steps := attempt.get("steps") or []) <= MAX_SENT_STEPS:
        return attempt
    kept = kept_steps(steps, MAX_SENT_STEPS)
    listed = set(map(id, kept))
    sums: dict[tuple[str, str, str | None], Counter[str]] = defaultdict(Counter)
    for step in (step for step in steps if id(step) not in listed):
        alike = sums[step["type"], step["status"], step.get("name")]
        alike["count"] += 1
        if "started_at" in step and "finished_at" in step:
            began, ended = (datetime.fromisoformat(step[n]) for n in ("started_at", "finished_at"))
            alike.update(timed=1, duration_ms=max(round((ended - began).total_seconds() * 1e3), 0))
    omitted = [{"type": k[0], "status": k[1], "name": k[2], **each} for k, each in sums.items()]
    return attempt | {"steps": kept, "omitted_steps": omitted[:MAX_SENT_STEPS]}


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
    """The agent's own figure, else the sum over the calls whose price is known."""
    return _cost(summary, model)[0]


def _cost(
    summary: AgentSummary, model: str | None
) -> tuple[dict[str, Any], dict[str | None, Tokens]]:
    """With the tokens, by model, that it leaves out."""
    if summary.lacks_session:
        known, left_out = _cost(replace(summary, lacks_session=False), model)
        return known and known | {"cost_partial": True}, left_out
    if summary.cost_usd is not None:
        return {"cost_usd": summary.cost_usd}, {}
    if summary.sessions:
        return _cost_of_all(summary.sessions, model)
    calls = [s for s in summary.steps if s.tokens != Tokens() or s.cost_usd is not None]
    in_calls = sum((call.tokens for call in calls), Tokens())
    if in_calls.input == sum(summary.tokens.values(), Tokens()).input:
        parts = [(call.name or model, call.tokens, _call_usd(call, model)) for call in calls]
        is_stated = all(call.cost_usd is not None for call in calls)
    else:
        used = [(name or model, tokens) for name, tokens in summary.tokens.items()]
        parts = [(name, t, estimate_usd(t.fields(), name, is_total=True)) for name, t in used]
        is_stated = False
    unpriced: dict[str | None, Tokens] = defaultdict(Tokens)
    for name, tokens, usd in parts:
        if usd is None and (tokens.input or tokens.output):
            unpriced[name] += tokens
    if not (costs := [usd for _, _, usd in parts if usd is not None]):
        return {}, unpriced
    flags = {"cost_estimated": not is_stated, "cost_partial": bool(unpriced)}
    cost = {"cost_usd": min(round(sum(costs), 9), _MAX_USD)}
    return cost | {name: True for name, is_set in flags.items() if is_set}, unpriced


def _cost_of_all(
    sessions: Sequence[AgentSummary], model: str | None
) -> tuple[dict[str, Any], dict[str | None, Tokens]]:
    costs, is_partial = [], False
    unpriced: dict[str | None, Tokens] = defaultdict(Tokens)
    for session in sessions:
        cost, left_out = _cost(session, main_model(session) or model)
        costs += [cost] if cost else []
        is_partial |= bool(left_out or (session.turns and not cost))
        for name, tokens in left_out.items():
            unpriced[name] += tokens
    if not costs:
        return {}, unpriced
    flags = {
        "cost_estimated": any("cost_estimated" in c for c in costs),
        "cost_partial": is_partial,
    }
    cost = {"cost_usd": min(round(sum(each["cost_usd"] for each in costs), 9), _MAX_USD)}
    return cost | {name: True for name, is_set in flags.items() if is_set}, unpriced


def _call_usd(call: Step, model: str | None) -> float | None:
    if call.cost_usd is not None:
        return call.cost_usd
    at = datetime.fromtimestamp(call.at, UTC) if call.at else None
    return estimate_usd({**call.tokens.fields(), **call.extras}, call.name or model, at=at)


def _step_fields(
    step: Step, summary: AgentSummary, model: str | None, redact: Redact
) -> dict[str, Any]:
    is_priced_by_call = summary.cost_usd is None and step.type == "model"
    usd = _call_usd(step, model) if is_priced_by_call else step.cost_usd
    fields: dict[str, Any] = {
        "type": step.type,
        "name": step.name or (model if step.type == "model" else None),
        "status": step.status,
        "started_at": _time(step.started_at),
        "finished_at": _time(step.finished_at),
        "wait_s": step.wait_s,
        "cost_usd": usd and min(round(usd, 9), _MAX_USD),
        "cost_estimated": usd != step.cost_usd or None,
        "digest": step.id and digest_of(step.id, step.session_id or summary.session_id),
        "session_id": step.session_id if is_session_id(step.session_id or "") else None,
        "summary": step.summary and redact(step.summary)[:MAX_SUMMARY_CHARS],
        **step.tokens.fields(),
    }
    if step.type == "model" and step.status == "failed":
        message = step.error and redact(step.error)[:MAX_SUMMARY_CHARS]
        fields["error"] = {"class": step.error_class or class_of(step.error), "message": message}
    return {name: value for name, value in fields.items() if value is not None}


def _time(at: float | None) -> str | None:
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds") if at else None
