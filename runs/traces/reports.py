"""A trace's report, which depends on its spans and never on the order in which they came."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise, zip_longest
from typing import Any

from nexuscore.agents.report import usage_fields, within_step_limit
from nexuscore.agents.session import with_totals
from nexuscore.agents.steps import Status, Step, Steps, Tokens
from nexuscore.agents.summary import AgentSummary
from runs.traces.calls import calls_of, children_of, end_order, has_usage, start_order, tops_of
from runs.traces.spans import Span, moment

Document = dict[str, Any]

# The stage of a trace's one attempt.
STAGE = "trace"
_LABELS = ("service", "environment")
# Each resend becomes a step, and its count is only a sender's word.
_MAX_RESENDS = 100


def report_of(
    trace_id: str, spans: Mapping[str, Span], *, gave_up: bool = False
) -> Document | None:
    """None if the trace is no agent's. `gave_up` means that no more spans are awaited."""
    if not (calls := calls_of(spans)):
        return None
    roots = _roots(spans, calls, gave_up=gave_up)
    last, children = max(calls, key=end_order), children_of(spans)
    endings = (root if root.error is not None else _failed_agent(root, children) for root in roots)
    failed_roots = list(filter(None, endings))
    failure = None
    if not roots:
        status = "cancelled" if gave_up else "running"
    elif failed_roots or (last.error is not None and not any(root.is_ok for root in roots)):
        status, failure = "failed", last if last.error is not None else failed_roots[-1]
    else:
        status = "succeeded"
    shared = {
        "status": status,
        "started_at": moment(min(span.start_us for span in spans.values())),
        "finished_at": moment(max(span.end_us for span in roots or spans.values())),
    }
    attempt = {"stage": STAGE, "kind": "agent", **shared, **_usage(calls), **_error(failure)}
    if status == "running":
        del attempt["finished_at"]
    return {
        **_described(roots, spans),
        **shared,
        "run_id": trace_id,
        "details": {"trace_id": trace_id, "spans": len(spans), "has_root": bool(roots)},
        "attempts": [attempt],
    }


def _roots(spans: Mapping[str, Span], calls: Sequence[Span], *, gave_up: bool) -> list[Span]:
    """The spans that say how the run ended, if they have come."""
    tops = tops_of(spans)
    if roots := [span for span in tops if not span.parent_id]:
        return roots
    # An agent that continues a caller's trace has no other root. But a lone tool may be a
    # server that the agent called, whose spans have come first.
    is_whole = gave_up or any(call.role != "tool" for call in calls)
    return tops if is_whole and all(span.has_remote_parent for span in tops) else []


def _failed_agent(root: Span, children: Mapping[str, list[Span]]) -> Span | None:
    """OpenInference marks a workflow OK however it ends. Any error is on its last agent."""
    span, is_automatic = root, False
    while span.error is None and (below := children.get(span.span_id)):
        is_automatic = span.scope.startswith("openinference.")
        if span.is_ok and not is_automatic:
            return None
        span = max(below, key=end_order)
    return span if is_automatic and span.role == "agent" and span.error is not None else None


def _described(roots: Sequence[Span], spans: Mapping[str, Span]) -> Document:
    """The root's word comes first, then that of whichever span started first."""
    fields: Document = {}
    for span in reversed([*roots, *sorted(spans.values(), key=start_order)]):
        fields |= span.run
    labels = {name: fields.pop(name) for name in _LABELS if name in fields}
    names = (roots and roots[0].name, fields.get("agent"), labels.get("service"), STAGE)
    return fields | {"labels": labels, "task": next(filter(None, names))}


def _usage(calls: Sequence[Span]) -> Document:
    """The attempt's steps and their totals, by the code that reads an agent's session."""
    steps = Steps(step for call in calls for step in _steps_of(call))
    summary = with_totals(AgentSummary(steps=steps))
    model_calls = summary.steps.of_type("model")
    for call, then in pairwise(model_calls):
        if call.status == "failed" and call.finished_at and then.started_at:
            wait_s = round(then.started_at - call.finished_at, 3)
            call.wait_s = min(wait_s, 10**9) if wait_s >= 0 else None
    model = next((call.name for call in reversed(model_calls) if call.name), None)
    return within_step_limit(usage_fields(summary, str, model))


def _steps_of(call: Span) -> Iterator[Step]:
    started_at, finished_at = call.start_us / 1e6, call.end_us / 1e6
    status: Status = "succeeded" if call.error is None else "failed"
    if call.role == "tool":
        name = call.stage.removeprefix("tool").strip()
        yield Step("tool", name or None, status, started_at, finished_at)
    # A tool or an agent that states usage stands for model calls that were not traced.
    if call.role != "model" and not has_usage(call):
        return
    model = call.model or None
    for _, error in zip_longest(range(min(call.resends, _MAX_RESENDS)), call.resent_after):
        yield Step("model", model, "failed", started_at, error=_headline(error))
    yield Step(
        "model",
        model,
        "succeeded" if call.role == "tool" else status,
        started_at,
        finished_at,
        Tokens(**{name.removesuffix("_tokens"): count for name, count in call.tokens.items()}),
        extras={"service_tier": call.tier} if call.tier else {},
        cost_usd=call.cost_usd,
        error=_headline(call.error),
    )


def _headline(error: Mapping[str, str] | None) -> str | None:
    parts = [error[name] for name in ("type", "message") if name in error] if error else []
    return ": ".join(parts) or None


def _error(failure: Span | None) -> Document:
    """The span whose error ended the run. Its stack trace is the attempt's log."""
    if not (failure and failure.error):
        return {}
    error = {name: failure.error.get(name) for name in ("type", "message")}
    text = failure.error.get("stacktrace") or _headline(failure.error)
    return {"error": error, "logs": [{"stream": "stderr", "text": text}]}
