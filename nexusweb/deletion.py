"""Removing the rows of deleted projects, in batches so small that ingestion does not wait."""

import time

from runs.access.models import Project
from runs.models import Run

_BATCH = 200
# SQLite has no queue of writers: one that is waiting gets in only during a pause.
_PAUSE_S = 0.1


def purge_deleted_projects() -> None:
    for project in Project.objects.filter(is_deleted=True):
        while keys := list(project.runs.values_list("pk", flat=True)[:_BATCH]):
            Run.objects.filter(pk__in=keys).only("pk").delete()
            time.sleep(_PAUSE_S)
        project.delete()
