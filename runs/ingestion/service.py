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
from runs.ingestion.classify import Links, reclassify, rules_of
from runs.ingestion.derive import derive, silence_allowed
from runs.ingestion.merge import merge, merge_heartbeat
from runs.ingestion.parse import FieldError, ParsedReport, ReportRefused, field_error, parse
from runs.ingestion.sessions import count_sessions_once
from runs.ingestion.store import save, save_heartbeat, writing
from runs.models import LogArtifact, Run
from runs.prices.estimates import prices_of
from runs.records import RunRecord, load_records

# Bounds how long one transaction keeps other writers waiting, and how much is held in memory.
_ROWS_PER_TRANSACTION = 2000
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
        with writing(project):
            _store(project, accepted)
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
        rows += 1 + len(item[0].attempts)
        if rows >= _ROWS_PER_TRANSACTION:
            yield part
            part, rows = [], 0
    if part:
        yield part


def _store(project: Project, accepted: Sequence[_Accepted]) -> None:
    run_ids = {report.run_id for report, _ in accepted}
    runs = {run.run_id: run for run in project.runs.filter(run_id__in=run_ids)}
    accepted = list(_without_heartbeats(project, runs, accepted))
    known = _load(runs, [report for report, _ in accepted])
    changed = _merge_all(project, known, accepted)
    replaced = count_sessions_once(project, known, changed)
    for report, receipt in accepted:
        if receipt.run and report.run_id in replaced:
            receipt.run, receipt.created = replaced[report.run_id], False
    # Under the lock, or a run could slip past a change of price.
    prices, links = prices_of(project), Links(project)
    for record in changed.values():
        derive(record, prices, links)
    save(project, list(changed.values()))
    _audit_violations(project, changed.values())


def _without_heartbeats(
    project: Project, runs: dict[str, Run], accepted: Sequence[_Accepted]
) -> Iterator[_Accepted]:
    """Store the heartbeats that state nothing new, with one UPDATE each, and yield the rest."""
    reports_of_run = Counter(report.run_id for report, _ in accepted)
    for report, receipt in accepted:
        run = runs.get(report.run_id) if reports_of_run[report.run_id] == 1 else None
        if run and not _is_sealed(project, report, run) and merge_heartbeat(run, report):
            run.project, receipt.run = project, run
            run.lost_after = run.last_contact_at + silence_allowed(run.stated)
            save_heartbeat(run)
        else:
            yield report, receipt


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
        record = known.get(report.run_id) or _empty_record(project, report)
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


def _empty_record(project: Project, report: ParsedReport) -> RunRecord:
    run = Run(
        project=project,
        run_id=report.run_id,
        revision=report.revision,
        received_at=report.received_at,
        started_at=report.started_at,
        stated={},
    )
    return RunRecord(run)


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
