"""How long pages take on a small history and on a large one, and while reports pour in."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from statistics import median
from typing import NamedTuple

import httpx2

from benchmarks.baseline import TODAY, versions
from benchmarks.server.history import SEEDED_RUNS, history
from benchmarks.server.load import bodies, pouring
from benchmarks.server.sites import ask, median_ms, signed_in, stored_runs
from tests.support.site import Site

PROJECT = "/projects/sample-1"
_WARM_UPS = 3


def measure_pages(database: str, baseline: str | None, *, runs: int) -> None:
    with _opened(database, SEEDED_RUNS, TODAY) as today:
        [small] = side_by_side([today])
    with ExitStack() as stack:
        sites = [stack.enter_context(_opened(database, runs, v)) for v in versions(baseline)]
        large, *others = side_by_side(sites)
        _measure_under_load(*sites[0])
    before = others[0] if baseline else {}
    beside = f"; then {baseline} at {runs:,}, and the speed-up" if baseline else ""
    print(f"Median ms at {SEEDED_RUNS:,} runs, at {runs:,}, and their ratio{beside}")
    for name, ms in large.items():
        old = f"{before[name]:6.0f}  {before[name] / ms:4.1f}×" if name in before else ""
        print(f"  {name:<40} {small[name]:6.0f} {ms:6.0f}  {ms / small[name]:4.1f}× {old}")


class OpenSite(NamedTuple):
    site: Site
    token: str
    browser: httpx2.Client
    pages: dict[str, str]


@contextmanager
def _opened(database: str, runs: int, version: str) -> Iterator[OpenSite]:
    started = time.perf_counter()
    with history(database, runs, version) as site:
        took_s = time.perf_counter() - started
        print(f"Made {stored_runs(site):,} runs of {version} in {took_s:.0f} s")
        with browsing(site, version) as opened:
            yield opened


@contextmanager
def browsing(site: Site, version: str = TODAY) -> Iterator[OpenSite]:
    token = site.start().token("sample-1", ["ingest", "read", "logs"])
    pages = _pages(site, token)
    with signed_in(site, "sample-1") as browser:
        if version != TODAY:
            # A baseline may be older than a page.
            pages = {name: path for name, path in pages.items() if browser.get(path).is_success}
        yield OpenSite(site, token, browser, pages)


def side_by_side(
    sites: Sequence[OpenSite], *, samples: int = 9, patience_s: float = 30
) -> list[dict[str, float]]:
    """Each site's median ms for each page. They take turns, so that noise falls on all alike."""
    times: list[dict[str, list[float]]] = [{name: [] for name in each.pages} for each in sites]
    for name in sites[0].pages:
        for _ in range(_WARM_UPS + samples):
            if sum(times[0][name][1:]) > patience_s * 1000:
                break
            for (*_, browser, pages), taken in zip(sites, times, strict=True):
                if name in pages:
                    started = time.perf_counter()
                    browser.get(pages[name]).raise_for_status()
                    taken[name].append((time.perf_counter() - started) * 1000)
    return [{name: median(ms[_WARM_UPS:] or ms[1:]) for name, ms in each.items()} for each in times]


def _measure_under_load(
    site: Site, token: str, browser: httpx2.Client, pages: dict[str, str]
) -> None:
    before, waiting, started = stored_runs(site), bodies(20_000, batch=1), time.perf_counter()
    usual = {name: path for name, path in pages.items() if "a year" not in name}
    with pouring(site.port, token, waiting) as statuses:
        times = {name: median_ms(browser, path, samples=3) for name, path in usual.items()}
    rate = (stored_runs(site) - before) / (time.perf_counter() - started)
    slowest = max(times, key=times.__getitem__)
    print(
        f"While {rate:.0f} runs/s pour in (answers: {dict(statuses)}), the slowest page of 30 days"
    )
    print(f"  takes {times[slowest]:.0f} ms: {slowest}")


def _pages(site: Site, token: str) -> dict[str, str]:
    group = site.get("/api/v1/failures", token).json()["items"][0]["url"].removeprefix(site.url)
    failed = ask(site, "SELECT max(id) FROM runs_run WHERE outcome = 'failed'")
    deep = site.get("/api/v1/runs", token, until=time.time() - 300 * 86400).json()
    ranged = {
        "Reliability": f"{PROJECT}/",
        "Failures": f"{PROJECT}/failures/",
        "Failure": group.partition("?")[0],
        "Retries": f"{PROJECT}/retries/",
        "Tools and limits": f"{PROJECT}/tools/",
        "Cost and time": f"{PROJECT}/costs/",
        "Compare": f"{PROJECT}/compare/",
        "Tasks": f"{PROJECT}/tasks/",
        "Run list": f"{PROJECT}/runs/",
        "Summary": "/api/v1/metrics/summary",
    }
    views = {
        "30 days": "days=30",
        "a year": "days=365",
        "a year, one model": "days=365&model=gpt-4.1",
    }
    old, year = deep["items"][0], f"{PROJECT}/runs/?days=365"
    sought = {name: old[name] for name in ("run_id", "commit", "task", "branch")}
    return {
        "Overview": "/",
        "Run": f"{PROJECT}/runs/{failed}/",
        "Weekly report": f"{PROJECT}/weekly/",
        **{
            f"{n}, {view}": f"{path}?{q}" for n, path in ranged.items() for view, q in views.items()
        },
        "Run list, a year, one class": f"{year}&class=timeout",
        "Run list, a year, 300 days deep": f"{year}&cursor={deep['next']}",
        **{f"Search, a year, by {name}": f"{year}&q={text}" for name, text in sought.items()},
    }
