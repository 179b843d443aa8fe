"""Several uses of one run id. Each invocation reports only itself, and they are put together here.

What each has stated is kept apart, so that their reports can arrive in any order. The reports
without an invocation count as one, under the key "".
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import reduce
from itertools import takewhile
from typing import Self

from pydantic import ValidationError

from nexuscore.git import patches
from nexuscore.reporting.values import MAX_INT32
from nexuscore.reporting.wire import MAX_LABELS, MAX_NOTICES
from runs.ingestion.parse import ParsedReport, ReportRefused, field_error
from runs.models import Run
from runs.records import INVOCATIONS, UNKNOWN_FIELDS, RunRecord, Stated, summary_of

_MAX_SUMMARY_LINES = 100
# A lower revision is a counter, and tells nothing of the time.
_EARLIEST_EPOCH_MS = 10**12


@dataclass
class Invocation:
    first_revision: int
    revision: int
    at_ms: int
    """By the server's clock: when its first report was written. For "", when its last arrived."""
    stated: Stated = field(default_factory=dict)

    @classmethod
    def first_seen_in(cls, report: ParsedReport) -> Self:
        return cls(report.revision, report.revision, _written_at_ms(report))

    def note(self, report: ParsedReport) -> None:
        if not report.invocation and report.revision > self.revision:
            self.at_ms = _epoch_ms(report.received_at)
        elif report.invocation and report.revision < self.first_revision:
            self.at_ms = min(self.at_ms, _written_at_ms(report))
        self.first_revision = min(self.first_revision, report.revision)
        self.revision = max(self.revision, report.revision)


def _written_at_ms(report: ParsedReport) -> int:
    """By the server's clock. Without `sent_at`, only a clock that is ahead can be corrected."""
    now_ms = _epoch_ms(report.received_at)
    if not report.invocation or report.revision < _EARLIEST_EPOCH_MS:
        return now_ms
    sent_ms = _epoch_ms(report.sent_at) if report.sent_at else now_ms
    return now_ms - max(sent_ms - report.revision, 0)


def _epoch_ms(moment: datetime) -> int:
    return int(moment.timestamp() * 1000)


def of(run: Run) -> dict[str, Invocation]:
    """Copies of the run's invocations."""
    stated = _without_invocations(run.stated)
    if INVOCATIONS in run.stated:
        stored = run.stated[INVOCATIONS].items()
        return {key: Invocation(**{"stated": stated} | fields) for key, fields in stored}
    if not stated:
        return {}
    return {"": Invocation(run.revision, run.revision, _epoch_ms(run.last_contact_at), stated)}


def combined(invocations: Mapping[str, Invocation]) -> Stated:
    """What the run states: the latest invocation's word, on top of what the others add."""
    ordered = _earliest_first(invocations)
    stored = {key: dict(vars(each)) for key, each in ordered.items()}
    if len(stored) == 1:
        # The only invocation states what the run does, which need not be stored twice.
        [only] = stored.values()
        return {**only.pop("stated"), INVOCATIONS: stored}
    parts = [each.stated for each in ordered.values()]
    stated = {name: value for part in parts for name, value in part.items()}
    if "failure_class" not in parts[-1]:
        stated.pop("failure_class", None)
    for name, choose in (("started_at", min), ("finished_at", max)):
        if name in stated:
            stated[name] = choose(part[name] for part in parts if name in part)
    for name in stated.keys() & ("labels", "details", UNKNOWN_FIELDS):
        stated[name] = {key: value for part in parts for key, value in part.get(name, {}).items()}
    if "labels" in stated:
        stated["labels"] = dict([*stated["labels"].items()][-MAX_LABELS:])
    if "notices" in stated:
        stated["notices"] = notices_of(parts)
    if "change" in stated:
        stated["change"] = reduce(
            _continued, (part["change"] for part in parts if "change" in part)
        )
    if tally := _tally(ordered):
        stated["details"] = stated.get("details", {}) | tally
    return stated | {INVOCATIONS: stored}


def _continued(earlier: Stated, later: Stated) -> Stated:
    """Work that builds on an earlier invocation's commits is one change with them."""
    if [later.get("base")] != earlier.get("commits", [])[-1:]:
        return later
    whole = earlier | later | {"base": earlier.get("base")}
    for name in whole.keys() & ("commits", "paths", "patch_ids"):
        whole[name] = list(dict.fromkeys([*earlier.get(name, ()), *later.get(name, ())]))
    for name in whole.keys() & ("lines_added", "lines_removed"):
        whole[name] = earlier.get(name, 0) + later.get(name, 0)
    ids = (int(each.get("patch_id", "0"), 16) for each in (earlier, later))
    whole["patch_id"] = patches.as_text(patches.total(ids))
    return {name: value for name, value in whole.items() if value is not None}


def _earliest_first(invocations: Mapping[str, Invocation]) -> dict[str, Invocation]:
    """Reports without an invocation go by revision, and never follow one that began later."""
    keys = sorted(filter(None, invocations), key=lambda key: invocations[key].at_ms)
    if plain := invocations.get(""):
        earlier = takewhile(
            lambda each: each.revision <= plain.revision and each.at_ms <= plain.at_ms,
            (invocations[key] for key in keys),
        )
        keys.insert(len(list(earlier)), "")
    return {key: invocations[key] for key in keys}


def _tally(ordered: Mapping[str, Invocation]) -> Stated:
    """An invocation counts its own errors, and a report without one counts all before it too."""
    tally: Stated = {}
    for key, each in ordered.items():
        # Beside attempts, these names may hold anything.
        with suppress(ValidationError):
            own = summary_of(each.stated).model_dump(exclude_none=True)
            if key and "retry_count" in own:
                own["retry_count"] = min(
                    own["retry_count"] + tally.get("retry_count", 0), MAX_INT32
                )
            if key and "error_summary" in own:
                lines = [*_lines(tally.get("error_summary")), *_lines(own["error_summary"])]
                own["error_summary"] = lines[-_MAX_SUMMARY_LINES:]
            tally |= own
    return tally


def _lines(summary: object) -> list[object]:
    return summary if isinstance(summary, list) else [summary] if summary else []


def notices_of(parts: Iterable[Stated]) -> list[str]:
    notices = dict.fromkeys(notice for part in parts for notice in part.get("notices", ()))
    return list(notices)[-MAX_NOTICES:]


def say_the_same(one: Stated, other: Stated) -> bool:
    """Whether all that is derived from them is the same."""
    same_order = [*one.get(INVOCATIONS, ())] == [*other.get(INVOCATIONS, ())]
    return same_order and _without_invocations(one) == _without_invocations(other)


def _without_invocations(stated: Stated) -> Stated:
    return {name: value for name, value in stated.items() if name != INVOCATIONS}


def number_calls(record: RunRecord, sent: ParsedReport) -> None:
    """Give each call of an invocation its number in the run, after those that the stage has."""
    own = [item.attempt for item in sent.attempts if item.attempt.invocation]
    others = [item.attempt for item in sent.attempts if not item.attempt.invocation]
    highest: dict[str, int] = defaultdict(int)
    numbers: dict[tuple[str, str], dict[int, int]] = defaultdict(dict)
    for attempt in (*(item.attempt for item in record.attempts.values()), *others) if own else ():
        highest[attempt.stage] = max(highest[attempt.stage], attempt.call)
        if attempt.invocation_call:
            numbers[attempt.invocation, attempt.stage][attempt.invocation_call] = attempt.call
    for attempt in own:
        known = numbers[attempt.invocation, attempt.stage]
        if attempt.call not in known:
            known[attempt.call] = _new_number(attempt.call, known, highest[attempt.stage])
        attempt.call = known[attempt.call]
        highest[attempt.stage] = max(highest[attempt.stage], attempt.call)
        if attempt.call > MAX_INT32:
            problem = f"would take a stage past {MAX_INT32} calls"
            raise ReportRefused([field_error(["attempts"], problem)])


def _new_number(call: int, known: Mapping[int, int], highest: int) -> int:
    """A call that arrives early leaves room below it for those that are still to come."""
    if later := min((each for each in known if each > call), default=None):
        return known[later] - (later - call)
    return highest + call - max(known, default=0)
