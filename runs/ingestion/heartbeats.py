"""A report that only shows that its run is alive is one UPDATE, and waits for no project lock."""

from django.db import transaction

from nexuscore.reporting.values import lower_case
from runs.access.models import Project
from runs.ingestion.derive import silence_allowed
from runs.ingestion.merge import merge_heartbeat
from runs.ingestion.parse import ParsedReport
from runs.models import Run

# What merging and the answer need. The ORM's time grows with the columns that it reads.
_RUNS = Run.objects.only(
    *("run_id", "revision", "stated", "started_at", "last_contact_at"),
    *("outcome", "retry_count", "last_error_class"),
)


def store_heartbeat(project: Project, report: ParsedReport) -> Run | None:
    """Return its run, or None if the report must be merged in full."""
    if report.attempts or lower_case(report.stated["status"]) != "running":
        return None
    run = next(iter(_RUNS.filter(project_id=project.pk, run_id=report.run_id)), None)
    if run is None or project.is_sealed(min(report.started_at, run.started_at)):
        return None
    # If another write has changed the run since it was read, this matches no row.
    as_read = Run.objects.filter(
        pk=run.pk, revision=run.revision, stated=run.stated, outcome=run.outcome
    )
    if not merge_heartbeat(run, report):
        return None
    # On SQLite, only a transaction joins the queue of writers.
    with transaction.atomic():
        is_stored = as_read.update(
            revision=run.revision,
            stated=run.stated,
            last_contact_at=run.last_contact_at,
            lost_after=run.last_contact_at + silence_allowed(run.stated),
        )
    run.project = project
    return run if is_stored else None
