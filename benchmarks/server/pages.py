"""How long pages take on a small history and on a large one, and while reports pour in."""

import secrets
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import quantiles

import httpx2

from benchmarks.server.load import bodies, pouring
from benchmarks.server.sites import ask, site_on, stored_runs
from tests.support.site import NEXUSWEB, Site
from tests.support.users import submit

PROJECT = "/projects/sample-1"
SAMPLES = 30
SMALL_RUNS = 10_000


def measure_pages(database: str, *, runs: int, seeded: str | None) -> None:
    with _history(database, SMALL_RUNS) as small, _history(seeded or database, runs) as large:
        print(f"p95 in ms at {stored_runs(small):,} runs, and at {stored_runs(large):,}")
        token = large.token("sample-1", ["ingest", "read", "logs"])
        with _browser(small) as few, _browser(large) as many:
            pages = _pages(large, token)
            for name, path in _pages(small, small.token("sample-1")).items():
                before, after = _p95_ms(few, path), _p95_ms(many, pages[name])
                print(f"  {name:<34} {before:6.0f} {after:6.0f}  {after / before:4.1f}×")
            for text in ("overloaded", "nowhere-to-be-found"):
                path = f"{PROJECT}/runs/?days=365&q={text}"
                print(f"  Search for {text:<30} {_p95_ms(many, path, samples=5):6.0f}")
            _measure_under_load(large, token, many, pages)


def _measure_under_load(
    site: Site, token: str, browser: httpx2.Client, pages: dict[str, str]
) -> None:
    before, waiting, started = stored_runs(site), bodies(20_000, batch=1), time.perf_counter()
    with pouring(site.port, token, waiting, batch=1) as statuses:
        times = {name: _p95_ms(browser, path, samples=10) for name, path in pages.items()}
    rate = (stored_runs(site) - before) / (time.perf_counter() - started)
    ordered = sorted(times, key=times.__getitem__)
    print(f"While {rate:.0f} runs/s pour in (answers: {dict(statuses)}), p95 in ms")
    for word, name in (("Median", ordered[len(ordered) // 2]), ("Slowest", ordered[-1])):
        print(f"  {word} page: {times[name]:.0f} ({name})")


def _pages(site: Site, token: str) -> dict[str, str]:
    group = site.get("/api/v1/failures", token).json()["items"][0]["url"].removeprefix(site.url)
    failed = ask(site, "SELECT max(id) FROM runs_run WHERE outcome = 'failed'")
    deep = site.get("/api/v1/runs", token, until=time.time() - 300 * 86400).json()["next"]
    ranged = {
        "Project": f"{PROJECT}/",
        "Failures": f"{PROJECT}/failures/",
        "Failure": group.partition("?")[0],
        "Retries": f"{PROJECT}/retries/",
        "Compare": f"{PROJECT}/compare/",
        "Run list": f"{PROJECT}/runs/",
        "Summary": "/api/v1/metrics/summary",
    }
    views = {
        "30 days": "days=30",
        "a year": "days=365",
        "a year, one model": "days=365&model=gpt-4.1",
    }
    return {
        "Overview": "/",
        "Run": f"{PROJECT}/runs/{failed}/",
        "Weekly report": f"{PROJECT}/weekly/",
        **{
            f"{n}, {view}": f"{path}?{q}" for n, path in ranged.items() for view, q in views.items()
        },
        "Run list, a year, one class": f"{PROJECT}/runs/?days=365&class=timeout",
        "Run list, 300 days deep": f"{PROJECT}/runs/?days=365&cursor={deep}",
    }


@contextmanager
def _history(database: str, runs: int) -> Iterator[Site]:
    with site_on(database) as site:
        if "://" not in database:
            seed = [NEXUSWEB, "seed", f"--runs={runs}", "--days=365"]
            subprocess.run(seed, env=site.env, check=True)
        yield site.start()


@contextmanager
def _browser(site: Site) -> Iterator[httpx2.Client]:
    name, password = f"bench-{secrets.token_hex(4)}", secrets.token_urlsafe()
    creating = ["createsuperuser", "--no-input", f"--username={name}", "--email="]
    site.manage(*creating, env={"DJANGO_SUPERUSER_PASSWORD": password})
    headers = {"Authorization": f"Bearer {site.token('sample-1')}"}
    with httpx2.Client(base_url=site.url, headers=headers, timeout=120, trust_env=False) as browser:
        submit(browser, "/accounts/login/", username=name, password=password)
        yield browser


def _p95_ms(browser: httpx2.Client, path: str, *, samples: int = SAMPLES) -> float:
    times = [browser.get(path).raise_for_status().elapsed for _ in range(samples + 2)][2:]
    return quantiles([t.total_seconds() * 1000 for t in times], n=20, method="inclusive")[-1]
