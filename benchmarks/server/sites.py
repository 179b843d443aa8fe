"""The servers that are measured, and direct questions to their databases."""

import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import psycopg

from tests.support.postgres import Postgres
from tests.support.site import Site

WORKERS = 2


@contextmanager
def site_on(database: str) -> Iterator[Site]:
    """A site that is not yet started, on a new `sqlite` or `postgresql` database, or on a URL."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        url = f"sqlite:///{folder}/nexus.sqlite3" if database == "sqlite" else database
        if database == "postgresql":
            url = stack.enter_context(Postgres(durable=True)).url
        site = Site(folder / "site", env={"DATABASE_URL": url}, workers=WORKERS)
        yield stack.enter_context(closing(site))


def ask(site: Site, statement: str) -> int:
    url = site.env["DATABASE_URL"]
    is_sqlite = url.startswith("sqlite")
    connect = sqlite3.connect if is_sqlite else psycopg.connect
    with closing(connect(url.removeprefix("sqlite:///"))) as connection:
        return int(connection.execute(statement).fetchone()[0])


def stored_runs(site: Site) -> int:
    return ask(site, "SELECT count(*) FROM runs_run")


def stored_bytes(site: Site) -> int:
    if site.env["DATABASE_URL"].startswith("sqlite"):
        return ask(site, "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
    return ask(site, "SELECT pg_database_size(current_database())")
