"""Read many rows a few at a time, so that no transaction is long."""

from array import array
from collections.abc import Iterator
from typing import TypeVar

from django.db.models import Model, QuerySet

from runs.models import Run

BATCH_RUNS = 200
Row = TypeVar("Row", bound=Model)


def batches(runs: QuerySet[Run]) -> Iterator[QuerySet[Run]]:
    """Each batch is evaluated late, under the lock, so a run that no longer matches is spared."""
    # Eight bytes a run: far less than it costs to find the next batch again each time.
    keys = array("q", runs.order_by().values_list("pk", flat=True).iterator())
    for start in range(0, len(keys), BATCH_RUNS):
        yield runs.filter(pk__in=list(keys[start : start + BATCH_RUNS])).order_by()


def in_batches(rows: QuerySet[Row], size: int = 500) -> Iterator[list[Row]]:
    """No cursor stays open between batches, so the rows may be written meanwhile."""
    rest = rows = rows.order_by("pk")
    while batch := list(rest[:size]):
        rest = rows.filter(pk__gt=batch[-1].pk)
        yield batch
