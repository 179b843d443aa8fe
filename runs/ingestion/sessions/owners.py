"""Which run each stored step belongs to."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from math import inf

from runs.ingestion.sessions.matching import PLAIN, TRANSCRIPT
from runs.models import SessionStep
from runs.records import AttemptRecord, RunRecord, sessions_of, time_of
from runs.selectors.batches import chunked
from runs.steps import Step, epoch_ms, own_steps


@dataclass(eq=False)
class Claim:
    """A wrapped attempt. It made the calls that it lists, and its sessions' calls while it ran."""

    record: RunRecord
    item: AttemptRecord

    @cached_property
    def steps(self) -> list[Step]:
        return own_steps(self.item.attempt.steps)

    @cached_property
    def digests(self) -> set[int]:
        return {step["digest"] for step in self.steps if "digest" in step}

    @cached_property
    def sessions(self) -> set[str]:
        return sessions_of(self.item.stated)

    @cached_property
    def span_ms(self) -> tuple[float, float]:
        """Without a time, it reaches for ever in that direction."""
        run = self.record.run
        began, ended = (
            time_of(self.item.stated, name) or time_of(run.stated, name)
            for name in ("started_at", "finished_at")
        )
        ended = ended or (run.last_contact_at if run.is_lost else None)
        return epoch_ms(began) if began else -inf, epoch_ms(ended) if ended else inf

    @cached_property
    def earliest_ms(self) -> float:
        """It may list calls that were made before it began."""
        ends = (epoch_ms(step["finished_at"]) for step in self.steps if "finished_at" in step)
        return min([self.span_ms[0], *ends])

    def covers(self, at_ms: float) -> bool:
        return self.span_ms[0] <= at_ms <= self.span_ms[1]

    @property
    def depth(self) -> tuple[float, float, str]:
        """Of two that were running at once, the inner began later."""
        return self.span_ms[0], -self.span_ms[1], self.record.run.run_id


def assign(rows: Sequence[SessionStep], claims: Sequence[Claim], ids: Mapping[int, str]) -> None:
    """Give each row to its wrapped attempt, if any, and mark copies. `ids` names the sessions."""
    before = {row.pk: (row.attempt_id, row.is_copy) for row in rows}
    inner_first = sorted(claims, key=lambda claim: claim.depth, reverse=True)
    listed_by = {digest: claim for claim in reversed(inner_first) for digest in claim.digests}
    for row in rows:
        sessions = {ids[row.session_id], ids[row.home_id]}
        running = (c for c in inner_first if sessions & c.sessions and c.covers(row.at_ms))
        claim = listed_by.get(row.digest or 0) or next(running, None)
        row.attempt_id, row.is_copy = claim.item.attempt.pk if claim else None, False
    _mark_copies(rows, ids)
    moved = defaultdict(list)
    for row in rows:
        if before[row.pk] != (row.attempt_id, row.is_copy):
            moved[row.attempt_id, row.is_copy].append(row.pk)
    for (attempt, is_copy), keys in moved.items():
        for some in chunked(keys):
            SessionStep.objects.filter(pk__in=some).update(attempt=attempt, is_copy=is_copy)


def _mark_copies(rows: Iterable[SessionStep], ids: Mapping[int, str]) -> None:
    """A fork can begin with its parent's calls, and with no sign of which session made them."""
    same_call = defaultdict(list)
    for row in rows:
        if row.digest is not None:
            same_call[row.digest, row.input_tokens].append(row)

    @cache
    def history(session: int) -> list[int]:
        calls = SessionStep.objects.filter(session=session, type="model")
        return list(calls.order_by("at_ms").values_list("at_ms", flat=True))

    def precedence(row: SessionStep) -> tuple[bool, bool, list[int], str]:
        """Telemetry is never copied. Failing that, the parent stopped or went on first."""
        is_only_written = row.sources.keys() <= {TRANSCRIPT, PLAIN}
        return not row.attempt_id, is_only_written, history(row.session_id), ids[row.session_id]

    for twins in same_call.values():
        for copy in sorted(twins, key=precedence)[1:] if len(twins) > 1 else ():
            copy.is_copy = True


def deeper_than(claim: Claim, claims: Iterable[Claim]) -> list[Claim]:
    """Those of other runs that get any call that both have."""
    return [c for c in claims if c.record is not claim.record and c.depth > claim.depth]
