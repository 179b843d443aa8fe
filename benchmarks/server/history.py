"""A large history in minutes: a seeded year of 10,000 runs, copied inside the database.

Up to a million runs, the copies make that year denser. Each further million is a year before it.
So 10,000 runs against a million shows what a busier range costs, and a million against ten
million what a longer history costs. To save disk, the earlier years have no logs or steps, and
their runs and attempts keep only the status of what was stated. All derived columns are whole.
"""

import json
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from benchmarks.baseline import TODAY
from benchmarks.server.sites import connected, is_on_sqlite, site_on
from tests.support.site import NEXUSWEB, Site

SEEDED_RUNS = 10_000
RUNS_A_YEAR = 10**6
# Each table's columns that hold a key, which every copy moves. The first gives the rows' order.
_KEYS = {
    "runs_run": ("id",),
    "runs_attempt": ("id", "run_id"),
    "runs_classifiederror": ("attempt_id",),
    "runs_logartifact": ("id", "attempt_id"),
    "runs_runtag": ("id", "run_id"),
    "runs_session": ("id", "run_id"),
    "runs_sessionstep": ("id", "session_id", "home_id", "attempt_id"),
    "changes_change": ("id", "run_id"),
    "traces_trace": ("id", "run_id"),
}
_KEYS_A_YEAR = 10**8
# What else must differ between copies. `{copy}` is a number, and `{suffix}` is empty for one copy.
_DISTINCT = {
    "runs_run": {"run_id": "run_id || {suffix}"},
    "runs_session": {"session_id": "session_id || {suffix}"},
    "runs_sessionstep": {"digest": "digest + {copy}"},
    "changes_change": {"group": '"group" + {copy}', "pull_request": "pull_request || {suffix}"},
    "traces_trace": {"trace_id": "substr(trace_id, 1, 24) || {suffix}", "state": "'closed'"},
}
_IN_EARLIER_YEARS = {
    "runs_run": {"stated": """'{"status":"' || outcome || '"}'"""},
    "runs_attempt": {
        "stated": """CASE WHEN stated LIKE '%"status":"failed"%'
            THEN '{"status":"failed"}' ELSE '{"status":"succeeded"}' END""",
        "packed_steps": "nullif(packed_steps, packed_steps)",
        "has_summaries": "false",
    },
    "runs_sessionstep": {"summary": "''"},
    "changes_change": {"state": "replace(state, 'open', 'closed')"},
}
_TALLIES = ("figures", "groups", "retries", "activity", "tasks", "task_costs")


@contextmanager
def history(
    database: str, runs: int, version: str = TODAY, *, add: Callable[[Site], int] = lambda site: 0
) -> Iterator[Site]:
    """A site, not yet started, with that many runs in the project `sample-1`.

    `add` can put some runs of its own in the year that is copied, and returns their number.
    """
    with site_on(database, version) as site:
        seeded = min(runs, SEEDED_RUNS) - add(site)
        seed = [NEXUSWEB, "seed", f"--runs={seeded}", "--days=365"]
        subprocess.run(seed, env=site.env, check=True, capture_output=True)
        if runs // SEEDED_RUNS > 1:
            multiply(site, runs)
        yield site


def multiply(site: Site, runs: int) -> None:
    years = -(-runs // RUNS_A_YEAR)
    with connected(site) as connection:
        _Copier(connection, is_on_sqlite(site), years, runs // years // SEEDED_RUNS).copy()


@dataclass
class _Copier:
    connection: Any
    on_sqlite: bool
    years: int
    times: int  # The copies in each year.

    def copy(self) -> None:
        tables = [table for table in _KEYS if table in self._tables()]
        restoring = self._drop_indexes(tables)
        if "traces_trace" in tables:
            self._run("DELETE FROM traces_storedspan")
        for table in tables:
            self._fill(table)
        self._fill_rollups()
        if not self.on_sqlite:
            self.connection.autocommit = True
            self._run("SET maintenance_work_mem = '2GB'; SET max_parallel_maintenance_workers = 0")
            self._run("VACUUM")
        for statement in restoring:
            self._run(statement)
        if not self.on_sqlite:
            self._run("ANALYZE")

    def _drop_indexes(self, tables: list[str]) -> list[str]:
        """Return what makes them anew, which is much quicker than filling them row by row."""
        restoring = []
        if self.on_sqlite:
            listing = "SELECT tbl_name, name, sql FROM sqlite_master WHERE type = 'index'"
        else:
            listing = "SELECT tablename, indexname, indexdef FROM pg_indexes"
            restoring = self._drop_constraints(tables)
        for table, name, definition in self._run(listing).fetchall():
            if table in tables and definition:
                self._run(f'DROP INDEX "{name}"')
                restoring.append(definition)
        return restoring

    def _drop_constraints(self, tables: list[str]) -> list[str]:
        constraints = self.connection.execute(
            """SELECT conrelid::regclass::text, conname, pg_get_constraintdef(oid), contype = 'f'
            FROM pg_constraint WHERE contype IN ('f', 'p', 'u') AND (
                conrelid::regclass::text = ANY(%(all)s) OR confrelid::regclass::text = ANY(%(all)s)
            ) ORDER BY contype""",
            {"all": tables},
        ).fetchall()
        restoring = []
        for table, name, definition, is_foreign_key in constraints:
            self._run(f'ALTER TABLE {table} DROP CONSTRAINT "{name}"')
            # Copies of rows that were checked need no check.
            unchecked = "NOT VALID" if is_foreign_key and self.years > 1 else ""
            restoring.append(
                f'ALTER TABLE {table} ADD CONSTRAINT "{name}" {definition} {unchecked}'
            )
        return restoring[::-1]

    def _fill(self, table: str) -> None:
        """Rows and keys come in the order of time, as they do in a real history."""
        self._run(
            f"CREATE TEMPORARY TABLE seeded AS SELECT * FROM {table} ORDER BY {_KEYS[table][0]}"
        )
        self._run(f"DELETE FROM {table}" if self.on_sqlite else f"TRUNCATE {table}")
        for years_ago in reversed(range(1 if table == "runs_logartifact" else self.years)):
            self._copy_year(table, years_ago)
        self._run("DROP TABLE seeded")
        if "id" in _KEYS[table] and not self.on_sqlite:
            self._run(f"SELECT setval('{table}_id_seq', {self.years * _KEYS_A_YEAR})")
        self.connection.commit()

    def _copy_year(self, table: str, years_ago: int) -> None:
        columns = self._columns(table)
        lean = _IN_EARLIER_YEARS.get(table, {}) if years_ago else {}
        once = (f'{lean.get(c) or self._earlier(c, years_ago)} AS "{c}"' for c in columns)
        self._run(f"CREATE TEMPORARY TABLE one_year AS SELECT {', '.join(once)} FROM seeded")

        first_key = (self.years - 1 - years_ago) * _KEYS_A_YEAR
        copy = f"(n + {years_ago * self.times})"
        suffix = f"CASE {copy} WHEN 0 THEN '' ELSE '-' || {copy} END"
        values = {name: f"{first_key} + {name} * {self.times} + n" for name in _KEYS[table]}
        values |= {
            n: v.format(copy=copy, suffix=suffix) for n, v in _DISTINCT.get(table, {}).items()
        }
        if self.on_sqlite:
            numbers = list(range(self.times))
            copies = f"one_year CROSS JOIN (SELECT value AS n FROM json_each('{numbers}'))"
        else:
            copies = (
                f"(SELECT *, generate_series(0, {self.times - 1}) AS n FROM one_year) AS copies"
            )
        selected = ", ".join(values.get(name, f'"{name}"') for name in columns)
        self._run(f"INSERT INTO {table} SELECT {selected} FROM {copies}")
        self._run("DROP TABLE one_year")

    def _earlier(self, column: str, years: int) -> str:
        """A column's value, moved back if it is a time."""
        days = 365 * years
        if days and column in ("at_ms", "started_ms", "finished_ms"):
            return f"{column} - {days * 86_400_000}"
        if days and column.endswith("_at"):
            if self.on_sqlite:
                return f"datetime(substr({column}, 1, 19), '-{days} days') || substr({column}, 20)"
            return f"{column} - interval '{days} days'"
        return f'"{column}"'

    def _fill_rollups(self) -> None:
        columns, mark = self._columns("metrics_rollup"), "?" if self.on_sqlite else "%s"
        for part in set(_TALLIES) & set(columns):
            rows = self._run(f'SELECT "{part}", id FROM metrics_rollup').fetchall()
            scaled = [(self._scaled(tally), key) for tally, key in rows]
            statement = f'UPDATE metrics_rollup SET "{part}" = {mark} WHERE id = {mark}'
            self.connection.cursor().executemany(statement, scaled)
        self.connection.commit()
        self._run("CREATE TEMPORARY TABLE seeded AS SELECT * FROM metrics_rollup")
        self._run("DELETE FROM metrics_rollup" if self.on_sqlite else "TRUNCATE metrics_rollup")
        rest = ", ".join(f'"{name}"' for name in columns if name not in ("id", "day"))
        for days in reversed(range(0, 365 * self.years, 365)):
            day = f"date(day, '-{days} days')" if self.on_sqlite else f"day - {days}"
            self._run(
                f"INSERT INTO metrics_rollup (day, {rest}) "
                f"SELECT {day}, {rest} FROM seeded ORDER BY day"
            )
        self.connection.commit()

    def _scaled(self, tally: str) -> str:
        scaled = {name: n * self.times for name, n in json.loads(tally).items()}
        return json.dumps(scaled, separators=(",", ":"))

    def _tables(self) -> set[str]:
        """An earlier commit has fewer."""
        listing = "name FROM sqlite_master" if self.on_sqlite else "tablename FROM pg_tables"
        return {name for (name,) in self._run(f"SELECT {listing}").fetchall()}

    def _columns(self, table: str) -> list[str]:
        return [each[0] for each in self._run(f"SELECT * FROM {table} LIMIT 0").description]

    def _run(self, statement: str) -> Any:
        return self.connection.execute(statement)
