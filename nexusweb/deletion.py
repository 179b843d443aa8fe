"""Removing many runs, in batches so small that ingestion does not wait."""

from django.db.models import QuerySet

from nexusweb.disk import reclaim_space
from runs.access.models import Project
from runs.models import Run
from runs.selectors.batches import BATCH_RUNS


def purge_deleted_projects() -> None:
    for project in Project.objects.filter(is_deleted=True):
        purge(project.runs.all())
        project.delete()
        reclaim_space()


def purge(runs: QuerySet[Run]) -> int:
    """Remove runs that nothing can reach any more, and leave the figures as they are."""
    count = 0
    while keys := list(runs.values_list("pk", flat=True)[:BATCH_RUNS]):
        Run.objects.filter(pk__in=keys).only("pk").delete()
        count += len(keys)
    return count
