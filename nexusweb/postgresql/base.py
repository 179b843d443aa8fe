import time
from typing import Any

import psycopg
from django.db.backends.postgresql import base, schema

# Under load, a check before every use would be two more round trips for each report.
_SURELY_ALIVE_S = 0.2


class SchemaEditor(schema.DatabaseSchemaEditor):
    def execute(self, sql: Any, params: Any = ()) -> None:
        """An upgrade is one transaction, and a table with deferred checks cannot be altered."""
        if self.connection.in_atomic_block and not self.collect_sql:
            self.connection.check_constraints()
        super().execute(sql, params)


class DatabaseWrapper(base.DatabaseWrapper):
    SchemaEditorClass = SchemaEditor

    def get_new_connection(self, conn_params: Any) -> Any:
        pool = self.pool  # type: ignore[attr-defined]
        if pool is None:
            return super().get_new_connection(conn_params)
        if pool.closed:
            # A pool only ever says that it timed out; this says why.
            psycopg.connect(**conn_params).close()
        connection = super().get_new_connection(conn_params)
        if time.monotonic() - getattr(connection, "worked_at", 0) < _SURELY_ALIVE_S:
            return connection
        try:
            pool.check_connection(connection)
            connection.worked_at = time.monotonic()
        except psycopg.OperationalError:
            # The pool's own check would find the other dead ones singly, with growing pauses.
            pool.drain()
            pool.putconn(connection)
            return super().get_new_connection(conn_params)
        return connection
