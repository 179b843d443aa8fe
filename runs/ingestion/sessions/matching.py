"""Recognise the steps that a session already has, and store the others."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from django.db.models import Q

from runs.facts import digest
from runs.models import Session, SessionStep
from runs.selectors.batches import chunked
from runs.steps import Step

TRANSCRIPT = "transcript"
# A list of steps without digests, such as release 0.2 made. A transcript replaces it.
PLAIN = "plain"
# Two sources give one call times that overlap, or nearly.
_SLACK_MS = 500
# Telemetry can tell of a failed try without saying when it ended.
_LONGEST_TRY_MS = 600_000
# How many like steps, on each side in time, a step is compared with.
_NEIGHBOURS = 8


def as_rows(steps: Sequence[Step], *, untimed_at_ms: int) -> list[SessionStep]:
    """Unsaved. Each has its source, with a mark by which that source's repeats are known."""
    default = TRANSCRIPT if any("digest" in step for step in steps) else PLAIN
    rows, alike = [], Counter[tuple[object, ...]]()
    for step in steps:
        row, source = SessionStep.of(step, untimed_at_ms), step.get("signal", default)
        traits = source, row.type, row.name, row.started_ms or row.finished_ms, row.input_tokens
        alike[traits] += 1
        row.sources = {source: row.digest or digest(str(traits), str(alike[traits]))}
        rows.append(row)
    return rows


def add_rows(session: Session, home: Session, sent: Sequence[SessionStep]) -> list[SessionStep]:
    """Store what `sent` adds, and return the stored rows that it names."""
    stored = _stored_near(session, sent)
    before = {row.pk: _content(row) for row in stored}
    named: list[SessionStep] = []
    by_source = defaultdict(list)
    for row in sent:
        by_source[next(iter(row.sources))].append(row)
    for source, rows in by_source.items():
        found = matches(rows, stored)
        for place, row in enumerate(rows):
            if known := found.get(place):
                _combine(known, row)
            else:
                row.session, row.home = session, home
                stored.append(known := row)
            if source == TRANSCRIPT and home != session:
                known.home = home
            named.append(known)
    named = list({id(row): row for row in named}.values())
    revised = [row for row in named if row.pk and _content(row) != before[row.pk]]
    SessionStep.objects.bulk_create(row for row in named if not row.pk)
    SessionStep.objects.bulk_create(
        revised, update_conflicts=True, unique_fields=["pk"], update_fields=_COLUMNS
    )
    return named


_COLUMNS = [field.attname for field in SessionStep._meta.fields if not field.primary_key]


def _content(row: SessionStep) -> list[object]:
    return [getattr(row, column) for column in _COLUMNS]


def _stored_near(session: Session, sent: Sequence[SessionStep]) -> list[SessionStep]:
    """Only those that could be the same, so that a batch costs what it holds."""
    spans = [_span(row) for row in sent]
    since, until = min(s[0] for s in spans) - _SLACK_MS, max(s[1] for s in spans) + _SLACK_MS
    has_begun = Q(at_ms__lte=until) | Q(started_ms__lte=until)
    found = {row.pk: row for row in session.steps.filter(has_begun, at_ms__gte=since)}
    missing = {row.digest for row in sent} - {None, *(row.digest for row in found.values())}
    for digests in chunked(missing):
        rows = SessionStep.objects.filter(digest__in=digests)
        found |= {row.pk: row for row in rows if row.session_id == session.pk}
    return list(found.values())


def matches(sent: Sequence[SessionStep], stored: Sequence[SessionStep]) -> dict[int, SessionStep]:
    """The stored row of each step that has one, by its place in `sent`, which is of one source."""
    by_digest = {row.digest: row for row in stored if row.digest is not None}
    by_mark = {mark: row for row in stored for mark in row.sources.items()}
    found = {}
    for place, row in enumerate(sent):
        [mark] = row.sources.items()
        if known := by_digest.get(row.digest or 0) or by_mark.get(mark):
            found[place] = known
    taken = set(map(id, found.values()))
    sources = {source for row in sent for source in row.sources}
    # A source's own steps are all different calls, however alike they look.
    others = [row for row in stored if id(row) not in taken and sources.isdisjoint(row.sources)]
    rest = {place: row for place, row in enumerate(sent) if place not in found}
    for _, place, other in sorted(_likely_pairs(rest, others), key=lambda pair: pair[:2]):
        if place not in found and id(other) not in taken:
            found[place] = other
            taken.add(id(other))
    return found


def _likely_pairs(
    sent: dict[int, SessionStep], others: Sequence[SessionStep]
) -> Iterator[tuple[int, int, SessionStep]]:
    """Steps that look the same and happened together, with how far apart they ended."""
    alike = defaultdict(list)
    for other in sorted(others, key=lambda row: row.at_ms):
        alike[_traits(other)].append(other)
    for place, row in sent.items():
        like, (began, ended) = alike.get(_traits(row), []), _span(row)
        middle = bisect_left(like, row.at_ms, key=lambda other: other.at_ms)
        for other in like[max(middle - _NEIGHBOURS, 0) : middle + _NEIGHBOURS]:
            since, until = _span(other)
            has_another_id = row.type == "model" and None not in (row.digest, other.digest)
            if began - _SLACK_MS <= until and since <= ended + _SLACK_MS and not has_another_id:
                yield abs(row.at_ms - other.at_ms), place, other


def _traits(row: SessionStep) -> tuple[object, ...]:
    """Sources differ on names, and on the output of a message that is still being written."""
    return (row.type, row.status, row.input_tokens) if row.type == "model" else (row.type,)


def _span(row: SessionStep) -> tuple[int, int]:
    is_open = row.type == "model" and row.status == "failed" and row.finished_ms is None
    return row.started_ms or row.at_ms, row.at_ms + _LONGEST_TRY_MS * is_open


def _combine(known: SessionStep, sent: SessionStep) -> None:
    """The fuller account of the call wins, and the other fills its gaps."""
    weaker, stronger = sorted((known, sent), key=_fullness)
    step = weaker.step | stronger.step
    if weaker.cost_estimated is False and stronger.cost_estimated:
        step |= {"cost_usd": weaker.cost_usd, "cost_estimated": False}
    elif stronger.cost_estimated is False:
        step["cost_estimated"] = False
    if not step.get("error", {}).get("message") and weaker.error:
        step["error"] = weaker.error
    known.take(step, stronger.at_ms)
    known.sources = known.sources | sent.sources


def _fullness(row: SessionStep) -> tuple[bool, int, bool, bool]:
    is_timed = row.finished_ms is not None
    return row.status != "running", row.output_tokens or 0, is_timed, TRANSCRIPT in row.sources
