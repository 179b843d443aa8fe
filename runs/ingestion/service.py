"""Taking in reports. Single reports, batches, imports and traces all come through here."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from django.utils import timezone

from runs.access.models import AuditEntry, Project
from runs.facts import RunFacts
from runs.ingestion.classify import rules_of
from runs.ingestion.derive import derive
from runs.ingestion.links import Links
from runs.ingestion.merge import merge
from runs.ingestion.sanitize import clean
from runs.ingestion.sql import fetch
from runs.ingestion.store import save, writing
from runs.ingestion.validate import FieldError, ReportRefused, field_error, validate
from runs.models import LogArtifact, Run
from runs.prices.estimates import has_a_price, no_prices, prices_of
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


_Accepted = tuple[RunRecord, Receipt]


def ingest(
    project: Project,
    reports: Iterable[Any],
    *,
    complete: bool = False,
    now: datetime | None = None,
) -> list[Receipt]:
    """Store reports given as parsed JSON. A bad one stores nothing and stops no other.

    With `complete`, each report lists all of its run's attempts, and any others are dropped.
    """
    receipts: list[Receipt] = []
    for accepted in _in_transactions(_prepare(project, reports, receipts, now or timezone.now())):
        with writing(project):
            _store(project, accepted, complete=complete)
    return receipts


def _prepare(
    project: Project, reports: Iterable[Any], receipts: list[Receipt], now: datetime
) -> Iterator[_Accepted]:
    """All the work that needs no lock. For a new run, only the inserts are left."""
    rules = rules_of(project)
    for raw in reports:
        try:
            record = clean(validate(raw, now=now), project, rules=rules, now=now)
        except ReportRefused as refusal:
            receipts.append(Receipt(errors=refusal.errors))
        else:
            derive(record, no_prices, Links())
            receipts.append(Receipt())
            yield record, receipts[-1]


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


def _store(project: Project, accepted: Sequence[_Accepted], *, complete: bool) -> None:
    known = _stored_records(project, [sent for sent, _ in accepted])
    prices, links = prices_of(project), Links(project)
    links.load(key for sent, _ in accepted for key in sent.groups)
    changed: dict[str, RunRecord] = {}
    for sent, receipt in accepted:
        run_id = sent.run.run_id
        record = known.get(run_id, sent)
        if project.is_sealed(min(sent.run.started_at, record.run.started_at)):
            receipt.errors = [_sealed_error(project)]
            continue
        if record is sent:
            known[run_id] = changed[run_id] = record
            # Only under the lock, or a run could slip past a change of price.
            if has_a_price(record, prices) or links.lead_elsewhere(record.groups):
                derive(record, prices, links)
        elif merge(record, sent, rules=rules_of(project), complete=complete):
            derive(record, prices, links)
            changed[run_id] = record
        receipt.run, receipt.created = record.run, record is sent
    save(project, list(changed.values()))
    _audit_violations(project, changed.values())


def _stored_records(project: Project, sent: Sequence[RunRecord]) -> dict[str, RunRecord]:
    run_ids = [record.run.run_id for record in sent]
    marks = ",".join(["%s"] * len(run_ids))
    statement = f"SELECT id FROM runs_run WHERE project_id = %s AND run_id IN ({marks})"
    if not (found := fetch(statement, [project.pk, *run_ids])):
        return {}
    runs = project.runs.filter(pk__in=[key for [key] in found])
    # A heartbeat names no attempt, and so needs no logs.
    logs = LogArtifact.objects.all() if any(record.attempts for record in sent) else None
    return {record.run.run_id: record for record in load_records(runs, logs=logs)}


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
