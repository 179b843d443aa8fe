"""Whether anything takes longer when the history is longer and the recent days are the same."""

import json
import re
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random
from statistics import median
from urllib.parse import urlsplit

import psycopg
from django.urls import resolve

from benchmarks.server import jobs
from benchmarks.server.history import RUNS_A_YEAR, history
from benchmarks.server.pages import PROJECT, OpenSite, browsing, side_by_side
from benchmarks.server.reports import distinct_report
from benchmarks.server.sites import ask, stored_bytes, stored_runs, wait_for_rollups
from nexusweb.sample.reports import REPO
from nexusweb.urls import urlpatterns
from tests.support import sessions, spans
from tests.support.postgres import Postgres
from tests.support.reports import report
from tests.support.routes import routes
from tests.support.site import Site

_SESSIONS, _CALLS, _TRACES, _RARE_TASKS = 200, 20, 100, 20
_SETTINGS = {
    # With these two, a table that is loaded in bulk is not written to the WAL as well.
    "wal_level": "minimal",
    "max_wal_senders": "0",
    "shared_buffers": "2GB",
}
# Its time is in proportion to the whole history, which is what it covers.
_NOT_TIMED = {"project-reclassify": "a trial of `nexusweb reclassify`, which reads every error"}
_OF_A_DAY = ("runs-csv", "runs-jsonl")


def measure_scale(database: str, baseline: str | None, *, runs: int) -> None:
    sizes = sorted({min(runs, RUNS_A_YEAR), runs})
    results = []
    for size in sizes:
        started = time.perf_counter()
        with _large_postgres() as url, history(url, size, add=_add_other_kinds) as site:
            took_s, gigabytes = time.perf_counter() - started, stored_bytes(site) / 1e9
            print(f"Made {stored_runs(site):,} runs, {gigabytes:.1f} GB, in {took_s:.0f} s")
            results.append(measure_everything(site))
    print(f"Median ms at {' and at '.join(f'{size:,}' for size in sizes)} runs")
    for name in results[0]:
        print(f"  {name:<56}", *(f"{each[name]:8,.0f}" for each in results))
    for name, reason in _NOT_TIMED.items():
        print(f"Not timed: {name}, {reason}")


def measure_everything(site: Site) -> dict[str, float]:
    """The jobs come last, since retention deletes runs."""
    _in_process(site, "prepare")
    with browsing(site) as opened:
        pages = opened.pages | _variants() | _other_routes(opened)
        [times] = side_by_side([opened._replace(pages=pages)], samples=5, patience_s=5)
        times |= _writes(opened)
    wait_for_rollups(site)
    site.stop()
    return times | json.loads(_in_process(site, "measure"))


def _in_process(site: Site, function: str) -> str:
    code = f"from benchmarks.server.jobs import {function}; {function}()"
    env = {"PYTHONPATH": str(Path(__file__).parents[2])}
    return site.manage("shell", "--no-imports", "--command", code, env=env).stdout


def _variants() -> dict[str, str]:
    month = f"{PROJECT}/?days=30"
    return {
        "Reliability, 30 days, one task": f"{month}&task=fix-tests",
        "Reliability, 30 days, a task with few runs": f"{month}&task=rare-19",
        "Reliability, 30 days, an old version": f"{month}&agent_version=1.3.0",
        "Reliability, all time": f"{PROJECT}/?days=all",
        "Run list, all time": f"{PROJECT}/runs/?days=all",
        "Run list, 30 days, merged": f"{PROJECT}/runs/?change=merged",
        "Run list, 30 days, tasks that make changes": f"{PROJECT}/runs/?task_makes_changes=true",
        "Search, 30 days, in logs": f"{PROJECT}/runs/?q=overloaded",
        "API compare, 30 days": "/api/v1/metrics/compare?days=30&by=model",
        **{f"API {n}, 30 days": f"/api/v1/{n}?days=30" for n in ("tasks", "failures", "advice")},
        "API changes of a repository": f"/api/v1/changes?repo={REPO}",
        "API policy of a task": "/api/v1/policy?task=fix-tests",
    }


def _other_routes(opened: OpenSite) -> dict[str, str]:
    """Every route that answers a GET, without parameters, unless it is timed already."""
    site, browser = opened.site, opened.browser
    log = ask(site, "SELECT max(id) FROM runs_logartifact")
    run_id = browser.get("/api/v1/runs").json()["items"][0]["run_id"]
    values = {"slug": "sample-1", "run_id": run_id}
    keys = {"log": log, "get_log": log, "badge": jobs.BADGE, "rule-edit": "spend"}
    keys["channel-add"] = "webhook"
    timed, found = {resolve(urlsplit(path).path).url_name for path in opened.pages.values()}, {}
    for route, pattern in routes(urlpatterns):
        if (name := pattern.name) in _NOT_TIMED or (name in timed and "/api/" not in route):
            continue
        # The other routes with a key are forms for one row, such as a member or a token.
        known = defaultdict(lambda name=name: keys.get(name, 1), values)
        path = re.sub(r"<(?:\w+:)?(\w+)>", r"{\1}", route).format_map(known)
        path += "?days=1" if name in _OF_A_DAY else ""
        if (answer := browser.get(path, follow_redirects=False)).is_success:
            found[f"GET {route.replace('/projects/<str:slug>', '…')}"] = path
        assert not answer.is_server_error, path
    return found


def _writes(opened: OpenSite) -> dict[str, float]:
    rng, now = Random(), datetime.now(UTC)

    def change() -> object:
        address = f"https://git.example/{REPO}/pull/{rng.getrandbits(40)}"
        return distinct_report(rng) | {"repo": REPO, "change": {"pull_request": address}}

    def telemetry() -> object:
        return sessions.telemetry(str(uuid.uuid4()), sessions.calls(_CALLS, start=now, every_s=-1))

    requests: dict[str, tuple[str, Callable[[], object]]] = {
        "a report": ("/api/v1/runs", lambda: distinct_report(rng)),
        "a report with a change": ("/api/v1/runs", change),
        "100 reports": (
            "/api/v1/batches",
            lambda: {"runs": [distinct_report(rng) for _ in range(100)]},
        ),
        "a session's telemetry": ("/v1/logs", telemetry),
        "a trace": ("/v1/traces", lambda: _trace(now - timedelta(minutes=2))),
    }

    def ms(path: str, body: object) -> float:
        started = time.perf_counter()
        opened.browser.post(path, json=body).raise_for_status()
        return (time.perf_counter() - started) * 1000

    return {
        f"POST {name}": median(ms(path, body()) for _ in range(9))
        for name, (path, body) in requests.items()
    }


def _trace(at: datetime) -> object:
    start, trace = at.timestamp() - spans.START_S, {"traceId": uuid.uuid4().hex}
    made = spans.agent(1, None, start, start + 60), spans.chat(2, 1, start, start + 50)
    return spans.request(*(span | trace for span in made))


@contextmanager
def _large_postgres() -> Iterator[str]:
    with Postgres(durable=True) as postgres:
        with psycopg.connect(postgres.url, autocommit=True) as connection:
            for name, value in _SETTINGS.items():
                connection.execute(f"ALTER SYSTEM SET {name} = '{value}'")
        postgres.stop()
        postgres.start()
        yield postgres.url


def _add_other_kinds(site: Site) -> int:
    """What the sample data lacks: imported sessions, traces, and tasks that ran on one day only."""
    token, now = site.start().token("sample-1"), datetime.now(UTC)

    def moments(count: int) -> list[datetime]:
        return [now - timedelta(days=1 + 362 * n / count) for n in reversed(range(count))]

    transcripts = [
        sessions.transcript(
            site.folder, str(uuid.uuid4()), sessions.calls(_CALLS, name=n, start=at)
        )
        for n, at in enumerate(moments(_SESSIONS))
    ]
    rare = [
        report(f"rare-{n}", task=f"rare-{n}", started_at=at.timestamp(), finished_at=at.timestamp())
        for n, at in enumerate(moments(_RARE_TASKS))
    ]
    for each in (*sessions.imported(*transcripts), *rare):
        site.post("/api/v1/runs", token, each).raise_for_status()
    for at in moments(_TRACES):
        site.post("/v1/traces", token, _trace(at)).raise_for_status()
    wait_for_rollups(site)
    site.stop()
    site.sql("UPDATE access_project SET is_sample = true")
    return _SESSIONS + _TRACES + _RARE_TASKS
