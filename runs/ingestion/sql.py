"""The few statements that every report needs, without the ORM's cost for each value.

Building an INSERT through the ORM takes several times as long as the database takes to run it.
"""

from collections.abc import Iterable, Sequence
from datetime import UTC
from functools import cache, lru_cache
from operator import attrgetter
from typing import Any, TypeVar

from django.db import DEFAULT_DB_ALIAS, connection, connections, models
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.utils import CursorWrapper
from django.db.models.base import ModelState

from runs.fields import JsonTextField

Row = TypeVar("Row", bound=models.Model)

# SQLite takes 32,766 values in a statement, and long statements are slow to prepare.
_VALUES_AT_ONCE = 4000
_SENT_AS_THEY_ARE = (
    models.BinaryField,
    models.BooleanField,
    models.CharField,
    models.FloatField,
    models.ForeignKey,
    models.IntegerField,
    models.TextField,
)


def unsaved(model: type[Row], **values: Any) -> Row:
    """`model(**values)`, ten times as fast. Relations are given by their keys."""
    made = model.__new__(model)
    constants, factories = _defaults(model)
    vars(made).update(constants, **{name: make() for name, make in factories}, _state=ModelState())
    vars(made).update(values)
    return made


@cache
def _defaults(model: type[models.Model]) -> tuple[dict[str, Any], list[tuple[str, Any]]]:
    fields = model._meta.concrete_fields
    factories = [
        (field.attname, field.default) for field in fields if field.default in (dict, list)
    ]
    return {field.attname: field.get_default() for field in fields}, factories


def fetch(statement: str, parameters: Sequence[Any]) -> list[tuple[Any, ...]]:
    with connection.cursor() as cursor:
        cursor.execute(statement, parameters)
        return list(cursor.fetchall())


def insert(model: type[models.Model], names: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Insert rows that hold the values of the named fields."""
    _insert(model, tuple(names), rows, "")


def upsert(
    model: type[models.Model], names: Sequence[str], rows: Iterable[Sequence[Any]], on_conflict: str
) -> None:
    _insert(model, tuple(names), rows, f" ON CONFLICT {on_conflict}")


def insert_objects(objects: Sequence[models.Model]) -> None:
    """Insert new objects of one model, and give them their keys if the database makes those."""
    if not objects:
        return
    model = type(objects[0])
    names = tuple(f.attname for f in model._meta.concrete_fields if not f.auto_created)
    rows = map(attrgetter(*names), objects)
    if not model._meta.auto_field:
        _insert(model, names, rows, "")
        return
    # Keys rise in the order of insertion, but SQLite may return them in any.
    for made, [key] in zip(
        objects, sorted(_insert(model, names, rows, " RETURNING id")), strict=True
    ):
        made.pk, made._state.adding = key, False


def _insert(
    model: type[models.Model], names: tuple[str, ...], rows: Iterable[Sequence[Any]], ending: str
) -> list[tuple[Any, ...]]:
    database, width = connections[DEFAULT_DB_ALIAS], len(names)
    opening, converted = _plan(model, names)
    values = [value for row in rows for value in row]
    for index, field in converted:
        values[index::width] = _converted(field, values[index::width], database)
    returned: list[tuple[Any, ...]] = []
    step = _VALUES_AT_ONCE // width * width
    for start in range(0, len(values), step):
        some = values[start : start + step]
        with _cursor(database) as cursor:
            cursor.execute(opening + _marks(database.vendor, width, len(some)) + ending, some)
            returned += cursor.fetchall() if cursor.description else []
    return returned


def _converted(
    field: "models.Field[Any, Any]", values: list[Any], database: BaseDatabaseWrapper
) -> list[Any]:
    if isinstance(field, JsonTextField):
        return list(map(field.get_prep_value, values))
    if not isinstance(field, models.DateTimeField):
        return [field.get_db_prep_save(value, database) for value in values]
    if database.vendor == "postgresql":
        return values
    return [at and str(at.astimezone(UTC)).removesuffix("+00:00") for at in values]


@cache
def _plan(
    model: type[models.Model], names: tuple[str, ...]
) -> tuple[str, list[tuple[int, "models.Field[Any, Any]"]]]:
    """The start of the statement, and the fields whose values need converting, by position."""
    by_name = {field.attname: field for field in model._meta.concrete_fields}
    fields, quote = [by_name[name] for name in names], connection.ops.quote_name
    columns = ",".join(quote(str(field.column)) for field in fields)
    return (
        f"INSERT INTO {quote(model._meta.db_table)} ({columns}) VALUES ",
        [(i, field) for i, field in enumerate(fields) if not isinstance(field, _SENT_AS_THEY_ARE)],
    )


def _cursor(database: BaseDatabaseWrapper) -> CursorWrapper:
    if database.vendor == "sqlite":
        return database.cursor()
    from psycopg import RawCursor

    # psycopg's other cursors pick each placeholder out of the statement, in Python.
    database.ensure_connection()
    return CursorWrapper(RawCursor(database.connection), database)


@lru_cache(maxsize=256)
def _marks(vendor: str, width: int, count: int) -> str:
    marks = ["%s" if vendor == "sqlite" else f"${number + 1}" for number in range(count)]
    return ",".join(f"({','.join(marks[at : at + width])})" for at in range(0, count, width))
