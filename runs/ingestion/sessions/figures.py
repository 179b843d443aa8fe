"""A run's figures, from the steps that belong to it. What its reports stated is kept beneath."""

from collections import Counter
from collections.abc import Sequence

from django.db.models import Count, F, OuterRef, Q, QuerySet, Subquery, Sum

from nexuscore.reporting.wire import Usage
from runs.ingestion.sessions.matching import TRANSCRIPT, as_rows, matches
from runs.ingestion.sessions.owners import Claim
from runs.models import Session, SessionStep
from runs.records import (
    LOGS_EXPIRED,
    AttemptRecord,
    RunRecord,
    Stated,
    amend,
    restore,
)
from runs.steps import (
    FILLED_IN,
    MAX_STORED_STEPS,
    STEP_COUNTS,
    TOKENS,
    Step,
    figures_of,
    models_of,
    moment_of,
    own_steps,
    totals_of,
    without_summaries,
)

USAGE = tuple(Usage.model_fields)
_AMOUNTS = (*TOKENS, "cost_usd", "turns")
_ORDER = ("at_ms", "pk")
# Of a long session, the steps that are shown from each end, and the most failures between.
_SHOWN_FROM_AN_END, _SHOWN_FAILURES = 100, 200
_FAILURES = ("failed", "denied")
_ROUNDING_USD = 1e-6
_ENDING_OF_STEP = {("model", "succeeded"): "succeeded", ("model", "failed"): "failed"}

Rows = QuerySet[SessionStep]


def with_costs(steps: list[Step], stated: Stated) -> list[Step]:
    """Where only the attempt has a cost, each call gets a share by its tokens."""

    def tokens(holder: Stated) -> int:
        return int(holder.get("input_tokens", 0) + holder.get("output_tokens", 0))

    whole = max(tokens(stated), sum(map(tokens, steps)))
    if "cost_usd" not in stated or not whole or any("cost_usd" in step for step in steps):
        return steps
    share = stated["cost_usd"] / whole
    return [
        step | {"cost_usd": share * tokens(step), "cost_estimated": True} if tokens(step) else step
        for step in steps
    ]


def is_more_than(stated: Stated, steps: list[Step]) -> bool:
    """Whether an attempt's totals cover more than its steps do."""
    listed = totals_of(steps)
    return any(stated.get(name, 0) > listed.get(name, 0) + _ROUNDING_USD for name in _AMOUNTS)


def count_own(record: RunRecord, session: Session) -> bool:
    """Give a session's own run the steps that no other run has. False if that leaves it no call."""
    [item] = record.attempts.values()
    restore(record.run.stated)
    restore(item.stated)
    at_home = Q(home_id=session.pk, attempt_id=None, is_copy=False)
    own = SessionStep.objects.filter(at_home)
    others = SessionStep.objects.filter(~at_home, session_id=session.pk)
    groups, lost = _groups(own), _groups(others) if others.exists() else []
    if lost and not any(group["type"] == "model" for group in groups):
        return False
    if not groups:
        return True
    retries, shown = _retries(own, groups), _shown(own, groups)
    figures = figures_of(groups, retries) | _details(item.stated, groups)
    if "internal_retries" in item.stated:
        figures.setdefault("internal_retries", 0)
    figures = _at_least(figures, _less(item.stated, totals_of(lost)))
    span = _own_span(own, others) if lost else {}
    amend(item.stated, figures | span)
    shared = {name: span[name] for name in span.keys() - {"error"}}
    amend(record.run.stated, shared | ({"warnings": None} if "status" in span else {}))
    _show(item, shown)
    return True


def _own_span(own: Rows, others: Rows) -> Stated:
    """Where other runs have the start or the end of the session, its times and ending are not."""
    fields: Stated = {}
    first, last = own.order_by(*_ORDER)[0], own.order_by(*_ORDER).reverse()[0]
    calls = others.filter(type="model")
    if calls.filter(at_ms__lt=first.at_ms).exists():
        fields["started_at"] = _time(first.started_ms or first.at_ms)
    if calls.filter(at_ms__gt=last.at_ms).exists():
        status = _ENDING_OF_STEP.get((last.type, last.status), "cancelled")
        message = last.error.get("message", "The last model call failed")
        error = {"message": message} if status == "failed" else None
        fields |= {"status": status, "finished_at": _time(last.at_ms), "error": error}
    return fields


def _time(at_ms: int) -> str:
    return moment_of(at_ms).isoformat(timespec="microseconds")


def count_wrapped(claim: Claim, deeper: Sequence[Claim]) -> None:
    """Add the calls that it made and did not see, less those of `deeper`, counted before."""
    item, listed = claim.item, claim.steps
    restore(item.stated)
    rows = SessionStep.objects.filter(attempt=item.attempt.pk, is_copy=False)
    groups = _groups(rows)
    if FILLED_IN in item.stated and any(TRANSCRIPT in row.sources for row in rows[:10]):
        # Release 0.2 filled in the whole session, with any work that came after the run.
        filled = item.stated.pop(FILLED_IN)[1:]
        item.attempt.stated = {n: value for n, value in item.stated.items() if n not in filled}
        listed = [] if STEP_COUNTS in filled else listed
    stated, shown = item.stated, listed
    costed = with_costs(listed, stated)
    gone = claim.digests & {digest for each in deeper for digest in each.digests}
    kept = [step for step in costed if step.get("digest") not in gone]
    ceded = totals_of([step for step in costed if step.get("digest") in gone])
    is_whole = len(listed) == stated.get(STEP_COUNTS, {}).get("steps", 0)
    inner = [c for c in deeper if c.sessions & claim.sessions and claim.covers(c.span_ms[0])]
    taken = bool(gone if is_whole else inner)
    figures: Stated = {}
    if taken and not is_whole:
        # It no longer lists every call, so the inner runs' totals are taken off.
        ceded = {n: sum(each.item.stated.get(n, 0) for each in inner) for n in _AMOUNTS}
        counts = Counter[str](stated.get(STEP_COUNTS))
        for each in inner:
            counts -= Counter(each.item.stated.get(STEP_COUNTS))
        figures[STEP_COUNTS] = dict(counts)
    if is_whole and _size(groups) <= MAX_STORED_STEPS:
        unseen = _unseen(listed, list(rows.order_by(*_ORDER)))
        if unseen or taken:
            groups = _in_order([*kept, *unseen])
            figures, shown = figures_of(groups), _in_order([*listed, *unseen])
    elif _size(groups) > stated.get(STEP_COUNTS, {}).get("steps", 0):
        figures = figures_of(groups, _retries(rows, groups))
        shown = listed or [step | {FILLED_IN: True} for step in _shown(rows, groups)]
    if taken and is_whole and not any(step["type"] == "model" for step in groups):
        figures |= dict.fromkeys(USAGE) | {"cost_usd": 0}
    elif figures or taken:
        figures = dict.fromkeys(["internal_retries"] * taken) | figures
        figures = _at_least(figures | _details(stated, groups), _less(stated, ceded))
    if not listed:
        # Totals without steps cannot be compared call by call, so they stand.
        for names in (TOKENS, ("cost_usd", "cost_estimated", "cost_partial")):
            figures = {n: v for n, v in figures.items() if n not in names or names[0] not in stated}
    if figures and "model" not in stated:
        used = models_of(groups)
        figures["model"] = max(used, key=lambda n: used[n].get("output_tokens", 0), default=None)
    amend(stated, figures)
    _show(item, shown)


def _unseen(listed: list[Step], rows: Sequence[SessionStep]) -> list[Step]:
    own = as_rows(listed, untimed_at_ms=0)
    for mark, row in enumerate(own):
        row.sources = {"wrapped": mark}
    found = matches(own, rows)
    seen = {row.pk for row in found.values()}
    # A call that was listed with no time, or with no tokens, cannot be recognised, only counted.
    vague = [
        (row.type, row.status)
        for place, row in enumerate(own)
        if place not in found and row.digest is None and not (row.at_ms and row.input_tokens)
    ]
    unseen = []
    for row in (row for row in rows if row.pk not in seen):
        if (row.type, row.status) in vague and not row.input_tokens:
            vague.remove((row.type, row.status))
        else:
            unseen.append(row.step | {FILLED_IN: True})
    return unseen


def _in_order(steps: list[Step]) -> list[Step]:
    never = moment_of(0)
    return sorted(steps, key=lambda s: s.get("finished_at") or s.get("started_at") or never)


def _show(item: AttemptRecord, steps: list[Step]) -> None:
    steps = steps if len(steps) <= MAX_STORED_STEPS else own_steps(steps)
    item.attempt.steps = without_summaries(steps) if LOGS_EXPIRED in item.stated else steps


def _less(stated: Stated, lost: Stated) -> Stated:
    """The usage that an attempt states, without that of the steps that other runs have."""
    left = {n: max(stated[n] - lost.get(n, 0), 0) for n in _AMOUNTS if n in stated}
    return {
        name: stated[name] for name in ("cost_estimated", "cost_partial") if name in stated
    } | left


def _at_least(figures: Stated, stated: Stated) -> Stated:
    """An agent's own totals can cover calls that are no steps, such as those for titles."""
    larger = {
        n: stated[n] for n in _AMOUNTS if stated.get(n, -1) + _ROUNDING_USD >= figures.get(n, 0)
    }
    flags = stated if "cost_usd" in larger else figures
    if "cost_usd" in larger:
        larger["cost_usd"] = round(larger["cost_usd"], 9)
    cost_flags = {name: flags.get(name) for name in ("cost_estimated", "cost_partial")}
    return figures | larger | cost_flags


def _details(stated: Stated, groups: list[Step]) -> Stated:
    """The tokens by model, from which a project's own prices make an estimate."""
    unpriced = [group for group in groups if "cost_usd" not in group]
    by_model = {"models": models_of(groups), "unpriced_models": models_of(unpriced)}
    details = stated.get("details", {}) | by_model
    return {"details": {name: value for name, value in details.items() if value != {}}}


def _groups(rows: Rows) -> list[Step]:
    """Like steps as one, with their `count` and their sums. The database adds them up."""
    duration = F("finished_ms") - F("started_ms")
    sums = {f"sum_{name}": Sum(name) for name in (*TOKENS, "cost_usd")}
    found = rows.values("type", "name", "status", "cost_estimated", "day").annotate(
        count=Count("pk"), timed=Count(duration), duration_ms=Sum(duration), **sums
    )
    return [
        {
            name.removeprefix("sum_"): value
            for name, value in group.items()
            if value not in (None, "")
        }
        for group in found.order_by("type", "name", "status", "day")
    ]


def _size(groups: list[Step]) -> int:
    return sum(group["count"] for group in groups)


def _retries(rows: Rows, groups: list[Step]) -> list[tuple[Step, Step]]:
    """As `retried_calls`, reading only the calls that failed."""
    if not any((group["type"], group["status"]) == ("model", "failed") for group in groups):
        return []
    calls = rows.filter(type="model")
    is_later = Q(at_ms__gt=OuterRef("at_ms")) | Q(pk__gt=OuterRef("pk"))
    later = calls.filter(is_later, at_ms__gte=OuterRef("at_ms")).order_by("at_ms", "pk")
    failed = calls.filter(status="failed").annotate(then=Subquery(later.values("status")[:1]))
    return [(row.step, {"status": row.then}) for row in failed if row.then]


def _shown(rows: Rows, groups: list[Step]) -> list[Step]:
    # Tuples, since models take several times as long to make.
    ordered = rows.order_by(*_ORDER).values_list(*_ORDER, *SessionStep.STEP_COLUMNS)
    if _size(groups) <= MAX_STORED_STEPS:
        chosen = list(ordered)
    else:
        chosen = [*ordered[:_SHOWN_FROM_AN_END], *ordered.reverse()[:_SHOWN_FROM_AN_END]]
        if any(group["status"] in _FAILURES for group in groups):
            chosen += ordered.filter(status__in=_FAILURES)[:_SHOWN_FAILURES]
    by_place = {(at_ms, key): values for at_ms, key, *values in chosen}
    return [SessionStep.step_of(by_place[place]) for place in sorted(by_place)]
