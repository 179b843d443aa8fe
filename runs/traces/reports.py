"""A trace's report, which depends on its spans and never on the order in which they came."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from runs.traces.calls import CLOCK_SLACK_US, calls_of, children_of, end_order, start_order, tops_of
from runs.traces.spans import Span, moment

Document = dict[str, Any]

# Keeps the work linear when thousands of calls fail side by side.
_FAILURES_IN_SIGHT = 200
_RELEASE_DATE = re.compile(r"-\d{4}-?\d\d-?\d\d$")
_LABELS = ("service", "environment")
_ROOT_STAGE = "trace"


def report_of(
    trace_id: str, spans: Mapping[str, Span], *, gave_up: bool = False
) -> Document | None:
    """None if the trace is no agent's. `gave_up` means that no more spans are awaited."""
    if not (calls := calls_of(spans)):
        return None
    roots = _roots(spans, calls, gave_up=gave_up)
    attempts = list(_attempts(calls))
    last_failed = max(calls, key=end_order).error is not None
    children = children_of(spans)
    endings = (root if root.error is not None else _failed_agent(root, children) for root in roots)
    failed_roots = list(filter(None, endings))
    if failed_roots and not last_failed:
        attempts.append(_own_failure(failed_roots[-1]))
    if not roots:
        status = "cancelled" if gave_up else "running"
    elif failed_roots or (last_failed and not any(root.is_ok for root in roots)):
        status = "failed"
    else:
        status = "succeeded"
    return {
        **_described(roots, spans),
        "run_id": trace_id,
        "status": status,
        "started_at": moment(min(span.start_us for span in spans.values())),
        "finished_at": moment(max(span.end_us for span in roots or spans.values())),
        "details": {"trace_id": trace_id, "spans": len(spans), "has_root": bool(roots)},
        "attempts": attempts,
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
    names = (roots and roots[0].name, fields.get("agent"), labels.get("service"), _ROOT_STAGE)
    return fields | {"labels": labels, "task": next(filter(None, names))}


def _attempts(calls: Sequence[Span]) -> Iterator[Document]:
    uses: Counter[str] = Counter()
    for tries in _with_retries(calls):
        stage = tries[0].stage
        uses[stage] += 1
        for number, span in enumerate(tries, 1):
            attempt = {"stage": stage, "call": uses[stage], "number": number, **_attempt(span)}
            if number < len(tries):
                wait_us = max(0, tries[number].start_us - span.end_us)
                attempt |= {"action": "retry", "wait_s": min(wait_us / 1e6, 10**9)}
            yield attempt


def _with_retries(calls: Sequence[Span]) -> list[list[Span]]:
    """Each call, followed by the calls that repeat it after it has failed."""
    chains: list[list[Span]] = []
    failing: dict[tuple[str, str], list[list[Span]]] = defaultdict(list)
    for call in calls:
        siblings = failing[call.parent_id, call.stage]
        latest = range(len(siblings))[::-1][:_FAILURES_IN_SIGHT]
        found = (at for at in latest if _repeats(call, siblings[at][-1]))
        if (at := next(found, None)) is None:
            chains.append(chain := [])
        else:
            chain = siblings.pop(at)
        chain.append(call)
        if call.error is not None:
            siblings.append(chain)
    return chains


def _repeats(call: Span, failure: Span) -> bool:
    """A call that overlaps a failure ran beside it, and one to another model is a failover."""
    if call.start_us + CLOCK_SLACK_US < failure.end_us:
        return False
    models = {_RELEASE_DATE.sub("", span.requested_model or span.model) for span in (call, failure)}
    return len(models - {""}) <= 1


def _attempt(span: Span) -> Document:
    attempt: Document = {
        "status": "succeeded" if span.error is None else "failed",
        "kind": {"model": "llm", "tool": "sandbox"}.get(span.role or "", "agent"),
        "started_at": moment(span.start_us),
        "finished_at": moment(span.end_us),
        "model": span.model or None,
        "internal_retries": span.resends or None,
        "details": {"span_id": span.span_id, "span_name": span.name},
        **span.tokens,
    }
    if span.cost_usd is not None:
        attempt["cost_usd"] = span.cost_usd
    elif span.estimated_usd is not None:
        attempt |= {"cost_usd": min(span.estimated_usd, 10**6), "cost_estimated": True}
    if span.error is not None:
        attempt["error"] = {name: span.error.get(name) for name in ("type", "message")}
        if text := span.error.get("stacktrace") or ": ".join(span.error.values()):
            attempt["logs"] = [{"stream": "stderr", "text": text}]
    return attempt


def _own_failure(root: Span) -> Document:
    """What ended a run whose last call went well. With no start, it stands at its end."""
    bare = replace(root, role=None, tokens={}, cost_usd=None, estimated_usd=None, resends=0)
    return _attempt(bare) | {"stage": _ROOT_STAGE, "call": 1, "number": 1, "started_at": None}
