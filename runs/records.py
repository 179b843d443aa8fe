"""A run with its attempts, errors and logs, held together in memory."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from django.db.models import QuerySet
from pydantic import BaseModel

from nexuscore.diagnosis.grouping import Group
from nexuscore.reporting.values import MAX_INT64, Count, Text
from runs.facts import RunFacts
from runs.models import Attempt, ClassifiedError, LogArtifact, Run
from runs.steps import OTHER_SESSIONS, Step

AttemptKey = tuple[str, int, int]
Stated = dict[str, Any]
# The key in `stated` under which fields that the format does not know are kept.
UNKNOWN_FIELDS = "unknown"
# The key in an attempt's `stated` that says that retention has removed its logs.
LOGS_EXPIRED = "logs_expired"
# The key in `stated` for what reports said of the fields that counting a session has amended.
REPORTED = "reported"
# The key in a run's `stated` for its invocations, earliest first: runs/ingestion/invocations.py.
INVOCATIONS = "invocations"


class ErrorSummary(BaseModel):
    """What a run without attempts says about its errors, in `details`."""

    retry_count: Count | None = None
    last_error_class: Text | None = None
    error_summary: Any = None


@dataclass
class AttemptRecord:
    attempt: Attempt
    error: ClassifiedError | None = None
    logs: dict[str, LogArtifact] = field(default_factory=dict)
    unsaved: bool = False
    # In a report of a session's own run: all its steps, however many.
    sent_steps: list[Step] = field(default_factory=list)

    @property
    def stated(self) -> Stated:
        stated: Stated = self.attempt.stated
        return stated


@dataclass
class RunRecord:
    run: Run
    attempts: dict[AttemptKey, AttemptRecord] = field(default_factory=dict)
    # The facts that the statistics currently include; None until the run is stored.
    counted_as: RunFacts | None = None
    # By key: each of its groups, and when the last attempt that had it began.
    groups: dict[str, tuple[Group, datetime]] = field(default_factory=dict)

    def total(self, name: str) -> int | None:
        """A count as the run states it, else the sum over the attempts that state it."""
        if name in self.run.stated:
            return int(self.run.stated[name])
        counts = [a.stated[name] for a in self.attempts.values() if name in a.stated]
        return min(sum(counts), MAX_INT64) if counts else None

    def in_order(self) -> list[AttemptRecord]:
        """The attempts in the order they were made: by invocation, then time, else position."""
        listed = sorted(
            self.attempts.values(), key=lambda a: (a.attempt.first_revision, a.attempt.position)
        )
        # An untimed attempt stays behind the one listed before it.
        times: dict[AttemptKey, str] = {}
        time = ""
        for record in listed:
            time = record.stated.get("started_at") or record.stated.get("finished_at") or time
            times[record.attempt.key] = time
        listed.sort(key=lambda a: times[a.attempt.key])
        if len(invocations := self.run.stated.get(INVOCATIONS, ())) > 1:
            # Their clocks may differ.
            ranks = {invocation: rank for rank, invocation in enumerate(invocations)}
            listed.sort(key=lambda a: ranks.get(a.attempt.invocation, ranks.get("", -1)))
        return _numbered_in_order(listed)


def _numbered_in_order(attempts: list[AttemptRecord]) -> list[AttemptRecord]:
    """Within one call, the numbers are surer than clocks and positions."""
    calls: dict[tuple[str, int], list[AttemptRecord]] = defaultdict(list)
    for record in sorted(attempts, key=lambda a: -a.attempt.number):
        calls[record.attempt.key[:2]].append(record)
    return [calls[record.attempt.key[:2]].pop() for record in attempts]


def amend(stated: Stated, fields: Stated) -> None:
    """Set some fields, or remove those given as None, in a way that `restore` can undo."""
    if changed := {name: value for name, value in fields.items() if value != stated.get(name)}:
        before = {name: stated.pop(name) for name in changed if name in stated}
        stated.update({name: value for name, value in changed.items() if value is not None})
        stated[REPORTED] = {"amended": sorted(changed), "stated": before}


def restore(stated: Stated) -> None:
    if reported := stated.pop(REPORTED, None):
        for name in reported["amended"]:
            stated.pop(name, None)
        stated.update(reported["stated"])


def sessions_of(stated: Stated) -> set[str]:
    """The sessions in which an attempt made calls."""
    return {stated.get("session_id", ""), *stated.get(OTHER_SESSIONS, ())} - {""}


def details_of(stated: Stated) -> Stated:
    return {**stated.get(UNKNOWN_FIELDS, {}), **stated.get("details", {})}


def summary_of(stated: Stated) -> ErrorSummary:
    return ErrorSummary.model_validate(details_of(stated))


def time_of(stated: Stated, name: str) -> datetime | None:
    return datetime.fromisoformat(stated[name]) if name in stated else None


def duration_ms_of(stated: Stated) -> int | None:
    started_at, finished_at = time_of(stated, "started_at"), time_of(stated, "finished_at")
    if started_at is None or finished_at is None or finished_at < started_at:
        return None
    return round((finished_at - started_at).total_seconds() * 1000)


def load_records(runs: Iterable[Run], *, logs: QuerySet[LogArtifact] | None) -> list[RunRecord]:
    """Load some runs' attempts and errors, with those of their logs that are in `logs`."""
    records = {run.pk: RunRecord(run, counted_as=RunFacts.of(run)) for run in runs}
    if not records:
        return []
    by_pk: dict[int, AttemptRecord] = {}
    for attempt in Attempt.objects.filter(run__in=list(records)).select_related("error"):
        by_pk[attempt.pk] = AttemptRecord(attempt, getattr(attempt, "error", None))
        records[attempt.run_id].attempts[attempt.key] = by_pk[attempt.pk]
    if logs is not None and by_pk:
        for log in logs.filter(attempt__run__in=list(records)).order_by("pk"):
            # Outside the project's lock, an attempt can arrive between the two queries.
            if log.attempt_id in by_pk:
                by_pk[log.attempt_id].logs[log.stream] = log
    return list(records.values())


def load_record(run: Run) -> RunRecord:
    """One run for showing. A log's text is fetched when it is read."""
    return load_records([run], logs=LogArtifact.objects.defer("compressed"))[0]
