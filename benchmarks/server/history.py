"""A large history in minutes: 10,000 seeded runs, copied inside the database."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from benchmarks.baseline import TODAY
from benchmarks.server.sites import ask, connected, is_on_sqlite, site_on
from tests.support.site import NEXUSWEB, Site

SEEDED_RUNS = 10_000
# Each table's columns that hold a key, which every copy moves further on.
_KEYS = {
    "runs_run": ("id",),
    "runs_attempt": ("id", "run_id"),
    "runs_classifiederror": ("attempt_id",),
    "runs_logartifact": ("id", "attempt_id"),
    "runs_runtag": ("id", "run_id"),
}
_STRIDE = 10**6
_TALLIES = ("figures", "groups", "retries", "activity", "tasks", "task_costs")


@contextmanager
def history(database: str, runs: int, version: str = TODAY) -> Iterator[Site]:
    """A site, not yet started, with a year of runs in the project `sample-1`."""
    with site_on(database, version) as site:
        seed = [NEXUSWEB, "seed", f"--runs={min(runs, SEEDED_RUNS)}", "--days=365"]
        subprocess.run(seed, env=site.env, check=True, capture_output=True)
        if (times := runs // SEEDED_RUNS) > 1:
            assert ask(site, "SELECT max(id) FROM runs_runtag") < _STRIDE
            with connected(site) as connection:
                _multiply(connection, times, on_sqlite=is_on_sqlite(site))
        yield site


def _multiply(connection: Any, times: int, *, on_sqlite: bool) -> None:
    indexes = _indexes(connection, on_sqlite=on_sqlite)
    for name in indexes:
        connection.execute(f'DROP INDEX "{name}"')
    for table, keys in _KEYS.items():
        columns = _columns(connection, table)
        values = {
            name: f'"{name}"' + (f" + n * {_STRIDE}" if name in keys else "") for name in columns
        }
        if table == "runs_run":
            values["run_id"] = "run_id || '-' || n"
        connection.execute(
            "WITH RECURSIVE copies(n) AS "
            f"(SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < {times - 1}) "
            f"INSERT INTO {table} SELECT {', '.join(values.values())} "
            f"FROM copies CROSS JOIN {table}"
        )
        if "id" in columns and not on_sqlite:
            connection.execute(f"SELECT setval('{table}_id_seq', {times * _STRIDE})")
    if not on_sqlite:
        connection.execute("SET CONSTRAINTS ALL IMMEDIATE")
    for definition in indexes.values():
        connection.execute(definition)
    _multiply_rollups(connection, times, "?" if on_sqlite else "%s")
    if not on_sqlite:
        connection.execute("ANALYZE")


def _multiply_rollups(connection: Any, times: int, mark: str) -> None:
    for part in set(_TALLIES) & set(_columns(connection, "metrics_rollup")):
        rows = connection.execute(f'SELECT "{part}", id FROM metrics_rollup').fetchall()
        scaled = [
            (json.dumps({name: n * times for name, n in json.loads(tally).items()}), key)
            for tally, key in rows
        ]
        statement = f'UPDATE metrics_rollup SET "{part}" = {mark} WHERE id = {mark}'
        connection.cursor().executemany(statement, scaled)


def _columns(connection: Any, table: str) -> list[str]:
    return [each[0] for each in connection.execute(f"SELECT * FROM {table} LIMIT 0").description]


def _indexes(connection: Any, *, on_sqlite: bool) -> dict[str, str]:
    """Those that no constraint needs. Making them anew is quicker than filling them row by row."""
    source = "sqlite_master" if on_sqlite else "pg_indexes"
    columns = "tbl_name, name, sql" if on_sqlite else "tablename, indexname, indexdef"
    rows = connection.execute(f"SELECT {columns} FROM {source}").fetchall()
    return {
        n: sql
        for table, n, sql in rows
        if table in _KEYS and (sql or "").startswith("CREATE INDEX")
    }
