"""Take in reports. Single reports, batches, imports and traces all come through here.

parse → classify → (lock) load → merge → derive → write
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from django.utils import timezone

from runs.access.models import AuditEntry, Project
from runs.facts import RunFacts
from runs.ingestion.classify import reclassify, rules_of
from runs.ingestion.heartbeats import store_heartbeat
from runs.ingestion.merge import empty_record, merge
from runs.ingestion.parse import FieldError, ParsedReport, ReportRefused, field_error, parse
from runs.ingestion.sessions.service import add_session_report, is_session_report, recount_wrapped
from runs.ingestion.store import derive_and_save, locked, writing
from runs.models import LogArtifact, Run
from runs.records import RunRecord, load_records

# Bounds how long one transaction keeps other writers waiting, and how much is held in memory.
_ROWS_PER_TRANSACTION = 2000
# A heartbeat stored by itself takes two queries, so the rest of a long batch is merged together.
_MOST_TRIED_AS_HEARTBEATS = 3
_VIOLATION = "sandbox_security"


@dataclass
class Receipt:
    """What became of one report: the run as it now stands, or why there is none."""

    run: Run | None = None
    created: bool = False
    errors: list[FieldError] = field(default_factory=list)


_Accepted = tuple[ParsedReport, Receipt]


def ingest(
    project: Project, reports: Iterable[Any], *, now: datetime | None = None
) -> list[Receipt]:
    """Store reports given as parsed JSON. A bad one stores nothing and stops no other."""
    receipts: list[Receipt] = []
    for accepted in _in_transactions(_prepare(project, reports, receipts, now or timezone.now())):
        if rest := list(_without_heartbeats(project, accepted)):
            with writing(project):
                _store(project, rest)
    return receipts


def _prepare(
    project: Project, reports: Iterable[Any], receipts: list[Receipt], now: datetime
) -> Iterator[_Accepted]:
    """All the work that needs no lock."""
    rules = rules_of(project)
    for raw in reports:
        receipts.append(receipt := Receipt())
        try:
            report = parse(raw, rules=rules, now=now)
        except ReportRefused as refusal:
            receipt.errors = refusal.errors
            continue
        for attempt in report.attempts:
            reclassify(attempt, rules)
        yield report, receipt


def _in_transactions(accepted: Iterable[_Accepted]) -> Iterator[list[_Accepted]]:
    part, rows = [], 0
    for item in accepted:
        part.append(item)
        rows += 1 + sum(1 + len(attempt.sent_steps) for attempt in item[0].attempts)
        if rows >= _ROWS_PER_TRANSACTION:
            yield part
            part, rows = [], 0
    if part:
        yield part


def _without_heartbeats(project: Project, accepted: Sequence[_Accepted]) -> Iterator[_Accepted]:
    """Store the heartbeats, and yield the rest. Several reports of one run keep their order."""
    reports_of_run = Counter(report.run_id for report, _ in accepted)
    for report, receipt in accepted[:_MOST_TRIED_AS_HEARTBEATS]:
        if reports_of_run[report.run_id] == 1:
            receipt.run = store_heartbeat(project, report)
    return (each for each in accepted if not each[1].run)


def _store(project: Project, accepted: Sequence[_Accepted]) -> None:
    run_ids = {report.run_id for report, _ in accepted}
    runs = {run.run_id: run for run in locked(project.runs.filter(run_id__in=run_ids))}
    of_sessions: list[_Accepted] = []
    others: list[_Accepted] = []
    for each in accepted:
        is_read = is_session_report(each[0], runs.get(each[0].run_id))
        (of_sessions if is_read else others).append(each)
    known = _load(runs, [report for report, _ in others])
    if changed := list(_merge_all(project, known, others).values()):
        derive_and_save(project, changed)
        _audit_violations(project, changed)
        recount_wrapped(project, changed)
    for report, receipt in of_sessions:
        if project.is_sealed(report.started_at) or (
            report.run_id in runs and _is_sealed(project, report, runs[report.run_id])
        ):
            receipt.errors = [_sealed_error(project)]
        else:
            receipt.run, receipt.created = add_session_report(project, report)


def _load(runs: dict[str, Run], reports: Sequence[ParsedReport]) -> dict[str, RunRecord]:
    named = [runs[report.run_id] for report in reports if report.run_id in runs]
    # Logs are only needed to merge attempts.
    logs = LogArtifact.objects.all() if any(report.attempts for report in reports) else None
    return {record.run.run_id: record for record in load_records(named, logs=logs)}


def _merge_all(
    project: Project, known: dict[str, RunRecord], accepted: Sequence[_Accepted]
) -> dict[str, RunRecord]:
    """Fill in the receipts, add new runs to `known`, and return the records that changed."""
    rules, changed = rules_of(project), {}
    for report, receipt in accepted:
        record = known.get(report.run_id) or empty_record(project, report)
        try:
            if _is_sealed(project, report, record.run):
                raise ReportRefused([_sealed_error(project)])
            if merge(record, report, rules=rules):
                changed[report.run_id] = record
        except ReportRefused as refusal:
            receipt.errors = refusal.errors
        else:
            receipt.run, receipt.created = record.run, report.run_id not in known
            known[report.run_id] = record
    return changed


def _is_sealed(project: Project, report: ParsedReport, run: Run) -> bool:
    return project.is_sealed(min(report.started_at, run.started_at))


def _sealed_error(project: Project) -> FieldError:
    return field_error(
        ["started_at"],
        f"must be {project.sealed_before:%FT%TZ} or later; "
        "the project's retention has sealed the days before that",
    )


def _audit_violations(project: Project, records: Iterable[RunRecord]) -> None:
    AuditEntry.objects.bulk_create(
        AuditEntry(
            project=project,
            actor="runner",
            action="sandbox.violation",
            detail=f"Run {record.run.run_id}: {record.run.cause}",
        )
        for record in records
        if _violates(record.run) and not (record.counted_as and _violates(record.counted_as))
    )


def _violates(run: Run | RunFacts) -> bool:
    return _VIOLATION in (run.failure_class, *(error_class for error_class, _ in run.errors))
