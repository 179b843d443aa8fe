"""Reading a whole table a little at a time."""

from collections.abc import Iterator
from typing import TypeVar

from django.db.models import Model, QuerySet

Row = TypeVar("Row", bound=Model)


def in_batches(rows: QuerySet[Row], size: int = 500) -> Iterator[list[Row]]:
    """No cursor stays open between batches, so the rows may be written meanwhile."""
    rest = rows = rows.order_by("pk")
    while batch := list(rest[:size]):
        rest = rows.filter(pk__gt=batch[-1].pk)
        yield batch
