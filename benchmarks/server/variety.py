"""Data as real installations have it: many projects, and a new host and label in every run."""

import select
import subprocess
import time
from random import Random

import httpx2

from benchmarks.baseline import versions
from benchmarks.server.reports import distinct_report
from benchmarks.server.sites import ask, median_ms, signed_in, site_on, wait_for_rollups
from tests.support.site import NEXUSWEB, Site

RUNS, PROJECTS, DAYS = 50_000, 300, 14
_PAGES = {
    f"Overview of {PROJECTS} projects": "/",
    "Weekly report": "/projects/varied/weekly/",
    "Compare by a unique label": "/projects/varied/compare/?by=label.job",
    "Reliability": "/projects/varied/",
}
_SECRET = "the-value-that-leaked"
_JOBS = {
    "an idle command": ["rollups", "--help"],
    "rollups --check": ["rollups", "--check", "--project=varied"],
    "a scrub": ["scrub"],
    "reclassify": ["reclassify", "--project=varied"],
}


def measure_variety(database: str, baseline: str | None) -> None:
    results = [_measure(database, version) for version in versions(baseline)]
    print(f"With {RUNS:,} varied runs: {', and '.join(versions(baseline))}")
    for name in results[0]:
        print(f"  {name:<48}", *(f"{each[name]:8,.0f}" for each in results))


def _measure(database: str, version: str) -> dict[str, float]:
    with site_on(database, version) as site:
        token, rng = site.start().token("varied"), Random(1)
        for _ in range(RUNS // 500):
            site.post("/api/v1/batches", token, {"runs": [_varied(rng) for _ in range(500)]})
        wait_for_rollups(site)
        found: dict[str, float] = {"Rollup rows": ask(site, "SELECT count(*) FROM metrics_rollup")}
        for name, arguments in _JOBS.items():
            found[f"Slowest POST during {name}, ms"] = _slowest_post_ms(site, token, arguments)
        for number in range(PROJECTS - 1):
            runs = [_varied(rng) | {"host": "ci", "labels": {}} for _ in range(40)]
            site.post("/api/v1/batches", site.token(f"project-{number}"), {"runs": runs})
        wait_for_rollups(site)
        with signed_in(site, "varied") as browser:
            return found | {f"{n}, ms": median_ms(browser, p, samples=3) for n, p in _PAGES.items()}


def _varied(rng: Random) -> dict[str, object]:
    report, at = distinct_report(rng), time.time() - rng.uniform(60, DAYS * 86400)
    report |= {"started_at": at - 30, "finished_at": at, "host": f"runner-{rng.getrandbits(32)}"}
    report |= {"labels": {"job": str(rng.getrandbits(32))}, "branch": f"pr-{rng.randrange(400)}"}
    if rng.random() < 0.8:
        return report | {"attempts": report["attempts"][2:]}
    name = "".join(rng.choices("abcdefghijklmnop", k=3))
    failure = report["attempts"][0] | {"error": {"message": f"FAILED test_{name}: {_SECRET}"}}
    return report | {"status": "failed", "attempts": [failure]}


def _slowest_post_ms(site: Site, token: str, arguments: list[str]) -> float:
    slowest, rng, headers = 0.0, Random(), {"Authorization": f"Bearer {token}"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    job = subprocess.Popen(
        [NEXUSWEB, *arguments], env=site.env | {"PYTHONUNBUFFERED": "1"}, **pipes
    )
    job.stdin.write(_SECRET.encode())
    job.stdin.close()
    with (
        job,
        httpx2.Client(base_url=site.url, headers=headers, timeout=60, trust_env=False) as client,
    ):
        # Each speaks when it is done. After that, a scrub has SQLite rewrite its whole file.
        while not select.select([job.stdout], [], [], 0.05)[0]:
            answer = client.post("/api/v1/runs", json=distinct_report(rng))
            slowest = max(slowest, answer.elapsed.total_seconds())
        job.stdout.read()
    assert job.returncode == 0, arguments
    return slowest * 1000
