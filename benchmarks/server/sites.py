"""The servers that are measured, and direct questions to their databases."""

import secrets
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from statistics import median
from timeit import timeit
from typing import Any

import httpx2
import psycopg

from benchmarks.baseline import TODAY, environment_of
from tests.support.postgres import Postgres
from tests.support.site import Site, wait_for
from tests.support.users import submit

WORKERS = 2


@contextmanager
def site_on(database: str, version: str = TODAY) -> Iterator[Site]:
    """A site that is not yet started, on a new `sqlite` or `postgresql` database, or on a URL."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        url = f"sqlite:///{folder}/nexus.sqlite3" if database == "sqlite" else database
        if database == "postgresql":
            url = stack.enter_context(Postgres(durable=True)).url
        env = {"DATABASE_URL": url, **environment_of(version)}
        site = Site(folder / "site", env=env, workers=WORKERS)
        yield stack.enter_context(closing(site))


@contextmanager
def connected(site: Site) -> Iterator[Any]:
    url = site.env["DATABASE_URL"]
    connect = sqlite3.connect if is_on_sqlite(site) else psycopg.connect
    with closing(connect(url.removeprefix("sqlite:///"))) as connection:
        yield connection
        connection.commit()


def is_on_sqlite(site: Site) -> bool:
    return site.env["DATABASE_URL"].startswith("sqlite")


def ask(site: Site, statement: str) -> int:
    with connected(site) as connection:
        return int(connection.execute(statement).fetchone()[0])


def wait_for_rollups(site: Site, *, but_for: int = 0) -> None:
    wait_for(lambda: ask(site, "SELECT count(*) FROM runs_runchange") <= but_for, timeout_s=900)


@contextmanager
def signed_in(site: Site, project: str) -> Iterator[httpx2.Client]:
    name, password = f"bench-{secrets.token_hex(4)}", secrets.token_urlsafe()
    creating = ["createsuperuser", "--no-input", f"--username={name}", "--email="]
    site.manage(*creating, env={"DJANGO_SUPERUSER_PASSWORD": password})
    headers = {"Authorization": f"Bearer {site.token(project)}"}
    options = {"timeout": 120, "trust_env": False, "follow_redirects": True}
    with httpx2.Client(base_url=site.url, headers=headers, **options) as browser:
        submit(browser, "/accounts/login/", username=name, password=password)
        yield browser


def median_ms(browser: httpx2.Client, path: str, *, samples: int = 7) -> float:
    def seconds() -> float:
        return timeit(lambda: browser.get(path).raise_for_status(), number=1)

    return median([seconds() for _ in range(samples + 2)][2:]) * 1000


def stored_runs(site: Site) -> int:
    return ask(site, "SELECT count(*) FROM runs_run")


def stored_bytes(site: Site) -> int:
    if is_on_sqlite(site):
        return ask(site, "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
    return ask(site, "SELECT pg_database_size(current_database())")
