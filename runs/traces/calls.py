"""Finds the calls in a trace: one span for each, and each token on exactly one of them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from runs.traces.spans import Span

# Two libraries that trace one call see it end within this time of each other.
_SAME_END_US = 100_000


def calls_of(spans: Mapping[str, Span]) -> list[Span]:
    """In the order in which they started."""
    spans = _with_twins_nested(_with_resends(spans))
    beneath: dict[str, list[Span]] = defaultdict(list)
    for span in reversed(list(_parents_first(spans))):
        calls = _calls_within(span, beneath.pop(span.span_id, []))
        beneath[span.parent_id] += calls
    # What is left is filed under the parents that are not there.
    return sorted((call for calls in beneath.values() for call in calls), key=start_order)


def tops_of(spans: Mapping[str, Span]) -> list[Span]:
    """The spans whose parent is not there, if they have one."""
    return sorted((s for s in spans.values() if s.parent_id not in spans), key=start_order)


def start_order(span: Span) -> tuple[int, int, str]:
    return span.start_us, span.end_us, span.span_id


def end_order(span: Span) -> tuple[int, int, str]:
    return span.end_us, span.start_us, span.span_id


def _with_resends(spans: Mapping[str, Span]) -> dict[str, Span]:
    """An HTTP client counts resends on spans of its own, beneath the call that they belong to."""
    counted = dict(spans)
    for parent_id, children in children_of(spans).items():
        if (call := spans.get(parent_id)) and call.role:
            requests = [span for span in children if span.is_http and call.role == "model"]
            errors = [request.error for request in requests[:-1] if request.error is not None]
            stated = (span.resends for span in children if not span.role)
            resends = max(call.resends, len(errors), *stated)
            counted[parent_id] = replace(call, resends=resends, resent_after=errors)
    return counted


def children_of(spans: Mapping[str, Span]) -> dict[str, list[Span]]:
    children: dict[str, list[Span]] = defaultdict(list)
    for span in sorted(spans.values(), key=start_order):
        children[span.parent_id].append(span)
    return children


def _with_twins_nested(spans: Mapping[str, Span]) -> dict[str, Span]:
    """An SDK and its instrumentation can each trace a call, side by side. Put one in the other."""
    nested = dict(spans)
    for siblings in children_of(spans).values():
        calls = sorted((span for span in siblings if span.role == "model"), key=end_order)
        by_response = {call.response_id: call for call in sorted(calls, key=start_order)[::-1]}
        for index, call in enumerate(calls):
            near = (each for each in calls[index + 1 : index + 4] if _is_twin(each, call))
            outer = by_response[call.response_id] if call.response_id else call
            outer = next(near, call) if outer is call else outer
            if outer.scope != call.scope:
                nested[call.span_id] = replace(call, parent_id=outer.span_id)
    return nested


def _is_twin(outer: Span, inner: Span) -> bool:
    """A failed call has no response id, so times and the model have to tell."""
    return (
        not (outer.response_id and inner.response_id)
        and outer.start_us <= inner.start_us
        and outer.end_us - inner.end_us <= _SAME_END_US
        and outer.requested_model == inner.requested_model
        and (outer.error is None) == (inner.error is None)
    )


def _parents_first(spans: Mapping[str, Span]) -> Iterator[Span]:
    children, seen = children_of(spans), set()
    # Spans that are their own ancestors hang from no top, and still count.
    for start in (*tops_of(spans), *sorted(spans.values(), key=start_order)):
        waiting = [start]
        while waiting:
            if (span := waiting.pop()).span_id not in seen:
                seen.add(span.span_id)
                waiting += children[span.span_id]
                yield span


def _calls_within(span: Span, calls: list[Span]) -> list[Span]:
    """`calls` are those beneath `span`. It wraps them, joins them or only holds them."""
    if not span.role and not has_usage(span):
        return calls
    if span.role in ("model", "tool") and any(call.stage == span.stage for call in calls):
        calls = _unwrapped(span, calls)
    elif _is_a_call(span, calls):
        return [*calls, _without_repeated_usage(span, calls)]
    return _with_usage_of(span, calls) if has_usage(span) else calls


def _is_a_call(span: Span, calls: Sequence[Span]) -> bool:
    """An agent is one only where its model calls are not traced."""
    if span.role != "agent":
        return span.role is not None
    return not calls or (has_usage(span) and not any(map(_can_use_tokens, calls)))


def _unwrapped(wrapper: Span, calls: list[Span]) -> list[Span]:
    """Two libraries traced one call. The inner spans stand for it, and for any retries in it."""
    last = max((call for call in calls if call.stage == wrapper.stage), key=end_order)

    def lifted(call: Span) -> Span:
        if call is last and wrapper.error is not None:
            call = replace(call, error=wrapper.error | (call.error or {}))
        if call.stage == wrapper.stage:
            call = replace(call, model=call.model or wrapper.model)
        return call

    unwrapped = [lifted(call) for call in calls]
    if last.error is not None and wrapper.error is None and has_usage(wrapper):
        # Only the failures have spans of their own. The wrapper is the call that was answered.
        unwrapped.append(replace(wrapper, start_us=min(last.end_us, wrapper.end_us)))
    return unwrapped


def _with_usage_of(parent: Span, calls: list[Span]) -> list[Span]:
    """A parent's usage repeats its children's, so it counts only where they state none."""
    users = [call for call in calls if _can_use_tokens(call)] or calls
    if not users:
        return calls
    last = taker = max(users, key=lambda call: (call.error is None, end_order(call)))
    if parent.tokens and not any(call.tokens for call in calls):
        taker = replace(taker, tokens=parent.tokens)
    if parent.cost_usd is not None and all(call.cost_usd is None for call in calls):
        taker = replace(taker, cost_usd=parent.cost_usd)
        # The parent's cost covers these too, so nothing is to be estimated for them.
        calls = [replace(c, cost_usd=0) if c.tokens and c is not last else c for c in calls]
    return [taker if call is last else call for call in calls]


def _without_repeated_usage(span: Span, calls: Sequence[Span]) -> Span:
    """A model call's usage is its own, whatever ran beneath it. A tool's can be a sum."""
    if span.role != "model" and any(map(has_usage, calls)):
        return replace(span, tokens={}, cost_usd=None)
    return span


def has_usage(span: Span) -> bool:
    return bool(span.tokens) or span.cost_usd is not None


def _can_use_tokens(call: Span) -> bool:
    return call.role != "tool" or has_usage(call)
