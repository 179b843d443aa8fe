"""Taking in reports. Single reports, batches, imports and traces all come through here."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from django.utils import timezone

from nexuscore.reporting.wire import SESSION_RUN
from runs.access.models import AuditEntry, Project
from runs.facts import RunFacts
from runs.ingestion.classify import rules_of
from runs.ingestion.derive import derive
from runs.ingestion.links import Links
from runs.ingestion.merge import merge
from runs.ingestion.sanitize import clean
from runs.ingestion.sessions import WrappedRuns, fill_gaps, session_read_as, sessions_of
from runs.ingestion.sql import fetch
from runs.ingestion.store import forget_last_attempts, note_changes, save, writing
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
    records = [sent for sent, _ in accepted]
    known = _stored_records(project, records)
    wrapped = WrappedRuns(project, records, known)
    prices, links = prices_of(project), Links(project)
    links.load(key for sent, _ in accepted for key in sent.groups)
    changed: dict[str, RunRecord] = {}
    for sent, receipt in accepted:
        run_id = sent.run.run_id
        record = known.get(run_id, sent)
        if project.is_sealed(min(sent.run.started_at, record.run.started_at)):
            receipt.errors = [_sealed_error(project)]
            continue
        if holders := wrapped.holding(session_read_as(sent)):
            receipt.run = holders[0].run
            if not project.is_sealed(receipt.run.started_at) and fill_gaps(holders, sent):
                derive(holders[0], prices, links)
                changed[receipt.run.run_id] = holders[0]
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
        wrapped.add(record)
    replaced = [
        (record, holders)
        for record in known.values()
        if (holders := wrapped.holding(session_read_as(record)))
        and not project.is_sealed(record.run.started_at)
    ]
    for record, holders in replaced:
        changed.pop(record.run.run_id, None)
        if fill_gaps(holders, record):
            derive(holders[0], prices, links)
            changed[holders[0].run.run_id] = holders[0]
        for _, receipt in accepted:
            receipt.run = holders[0].run if receipt.run is record.run else receipt.run
    _remove(project, [record for record, _ in replaced])
    save(project, list(changed.values()))
    _audit_violations(project, changed.values())


def _remove(project: Project, records: Sequence[RunRecord]) -> None:
    """Remove sessions' own runs. Their telemetry stays, as more of it may come."""
    if facts := {record.run.pk: record.counted_as for record in records if record.counted_as}:
        note_changes(project, [(-1, each) for each in facts.values()])
        forget_last_attempts(project, {key for each in facts.values() for key in each.group_keys()})
        project.traces.filter(run__in=list(facts)).update(run=None)
        Run.objects.filter(pk__in=list(facts)).only("pk").delete()


def _stored_records(project: Project, sent: Sequence[RunRecord]) -> dict[str, RunRecord]:
    """The runs that these reports name, and those that were read from their sessions."""
    run_ids = [record.run.run_id for record in sent]
    run_ids += {SESSION_RUN + each for record in sent for each in sessions_of(record)}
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
