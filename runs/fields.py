"""Columns that behave alike on SQLite and PostgreSQL."""

import json
from typing import TYPE_CHECKING, Any

from django.db import models
from django.db.backends.base.base import BaseDatabaseWrapper

if TYPE_CHECKING:
    _AnyField = models.Field[Any, Any]
    _CharField = models.CharField[Any, Any]
else:
    _AnyField = models.Field
    _CharField = models.CharField

_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))


class JsonTextField(_AnyField):
    """JSON kept as written. PostgreSQL's jsonb would reorder keys and rewrite numbers."""

    def get_internal_type(self) -> str:
        return "TextField"

    def get_prep_value(self, value: Any) -> str:
        return _ENCODER.encode(value)

    def from_db_value(self, value: str, *_: Any) -> Any:
        return json.loads(value)


class CodePointCharField(_CharField):
    """Text that sorts by code point, as SQLite's always does."""

    def db_parameters(self, connection: BaseDatabaseWrapper) -> Any:
        collation = "C" if connection.vendor == "postgresql" else None
        return {**super().db_parameters(connection), "collation": collation}
