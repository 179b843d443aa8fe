"""Read many rows a few at a time, so that no transaction is long."""

from array import array
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from django.db import connection, transaction
from django.db.models import Model, QuerySet

from runs.models import Run

BATCH_RUNS = 200
_KEYS_PER_QUERY = 5000

Key = TypeVar("Key")
Row = TypeVar("Row", bound=Model)


def chunked(keys: Iterable[Key]) -> Iterator[list[Key]]:
    """Lists that are short enough for one query. None is empty."""
    listed = list(keys)
    return (listed[at : at + _KEYS_PER_QUERY] for at in range(0, len(listed), _KEYS_PER_QUERY))


def batches(runs: QuerySet[Run]) -> Iterator[QuerySet[Run]]:
    """Each batch is evaluated late, under the lock, so a run that no longer matches is spared."""
    return (runs.filter(pk__in=keys).order_by() for keys in key_batches(runs))


def key_batches(runs: QuerySet[Run]) -> Iterator[list[int]]:
    # Eight bytes a run: far less than it costs to find the next batch again each time.
    keys = array("q", runs.order_by().values_list("pk", flat=True).iterator())
    for start in range(0, len(keys), BATCH_RUNS):
        yield list(keys[start : start + BATCH_RUNS])


def in_key_order(rows: QuerySet[Row], *columns: str) -> Iterator[tuple[Any, ...]]:
    """Any number of rows in constant memory, without a cursor on the server."""
    rest = everything = rows.order_by("pk")
    while batch := list(rest.values_list("pk", *columns)[:BATCH_RUNS]):
        rest = everything.filter(pk__gt=batch[-1][0])
        yield from (row[1:] for row in batch)


@contextmanager
def read_snapshot() -> Iterator[None]:
    """A transaction that sees no later write, and holds up none."""
    if connection.in_atomic_block:
        yield
        return
    connection.ensure_connection()
    settings = vars(connection)
    usual, settings["transaction_mode"] = settings.get("transaction_mode"), "DEFERRED"
    try:
        with transaction.atomic(), connection.cursor() as cursor:
            if connection.vendor == "postgresql":
                cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
            yield
    finally:
        settings["transaction_mode"] = usual


def in_batches(rows: QuerySet[Row], size: int = 500) -> Iterator[list[Row]]:
    """No cursor stays open between batches, so the rows may be written meanwhile."""
    rest = rows = rows.order_by("pk")
    while batch := list(rest[:size]):
        rest = rows.filter(pk__gt=batch[-1].pk)
        yield batch
