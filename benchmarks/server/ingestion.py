"""Reports committed a second, beside a bare endpoint; and disk, memory, restarts."""

import json
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from random import Random
from statistics import median

import httpx2

from benchmarks.baseline import TODAY
from benchmarks.server.load import BATCHES, LOGS, RUNS, bodies, seconds_to_send
from benchmarks.server.reports import session_exports, wrapped_run
from benchmarks.server.sites import (
    WORKERS,
    site_on,
    stored_bytes,
    stored_runs,
    wait_for_rollups,
)
from tests.support.site import Site

ROUNDS = 3
RUNS_BY_BATCH_SIZE = {1: 500, 100: 3000}
WRAPPED_RUNS, HEARTBEATS = 150, 6
SESSION_CALLS, MORE_BATCHES, CALLS_A_BATCH = 3000, 15, 5

Rates = dict[str, float]
Workload = Callable[[Site, str], Rates]


def measure_ingestion(database: str, baseline: str | None) -> None:
    with site_on(database) as nexus, site_on(database) as bare, ExitStack() as stack:
        sites = {TODAY: (nexus, nexus.start().token())}
        if baseline:
            old = stack.enter_context(site_on(database, baseline))
            sites[baseline] = old, old.start().token()
        empty_bytes = stored_bytes(nexus)
        with _bare_endpoint(bare):
            _compare(_new_reports, sites | {"the bare endpoint": (bare, "")})
        print(f"Disk: {(stored_bytes(nexus) - empty_bytes) / stored_runs(nexus):,.0f} bytes a run")
        _compare(_wrapped_runs, sites)
        _compare(_telemetry, sites)
        print(f"Idle memory after that load: {_pss_mb(nexus):.0f} MB")
        restarts = [(_seconds(nexus.stop), _seconds(nexus.start)) for _ in range(ROUNDS)]
        stopping, starting = map(median, zip(*restarts, strict=True))
        print(f"Restart: {stopping:.1f} s to stop, then {starting:.1f} s to the first answer")
        print(f"Idle memory after a restart: {_pss_mb(nexus):.0f} MB")


def _compare(workload: Workload, sites: dict[str, tuple[Site, str]]) -> None:
    """In turns, so that all meet the same machine. The first round only warms up."""
    rounds = [{name: workload(*sites[name]) for name in sites} for _ in range(1 + ROUNDS)][1:]
    for what in rounds[0][TODAY]:
        rates = {name: median(each[name][what] for each in rounds) for name in sites}
        print(f"{what}: {(now := rates.pop(TODAY)):,.1f} a second")
        for name, rate in rates.items():
            print(f"  {now / rate:.2f}× the {rate:,.1f} of {name}")


def _new_reports(site: Site, token: str) -> Rates:
    rates = {}
    for batch, runs in RUNS_BY_BATCH_SIZE.items():
        route = RUNS if batch == 1 else BATCHES
        seconds = seconds_to_send(site.port, token, bodies(runs, batch=batch), route=route)
        if token:
            # Folding into the rollups is part of the work, so what is left of it is timed too.
            seconds += _seconds(partial(wait_for_rollups, site, but_for=500 // batch))
            wait_for_rollups(site)
        rates[f"New runs, {batch} at once"] = runs / seconds
    return rates


def _wrapped_runs(site: Site, token: str) -> Rates:
    """Many runs are under way at once, and each sends what `nexus run` does."""
    runs = [wrapped_run(Random(), heartbeats=HEARTBEATS) for _ in range(WRAPPED_RUNS)]
    reports = [json.dumps({"runs": [r]}).encode() for turn in zip(*runs, strict=True) for r in turn]
    phases = {
        "Starts": reports[:WRAPPED_RUNS],
        "Heartbeats": reports[WRAPPED_RUNS:-WRAPPED_RUNS],
        "Final reports": reports[-WRAPPED_RUNS:],
    }
    rates, whole_s = {}, 0.0
    for what, sent in phases.items():
        whole_s += (seconds := seconds_to_send(site.port, token, sent, route=BATCHES))
        rates[what] = len(sent) / seconds
        wait_for_rollups(site)
    return rates | {f"Whole runs with {HEARTBEATS} heartbeats": WRAPPED_RUNS / whole_s}


def _telemetry(site: Site, token: str) -> Rates:
    sizes = [SESSION_CALLS // 3] * 3 + [CALLS_A_BATCH] * MORE_BATCHES
    exports = [json.dumps(each).encode() for each in session_exports(Random(), sizes)]
    send = partial(seconds_to_send, site.port, token, route=LOGS, clients=1)
    send(exports[:-MORE_BATCHES])
    rate = MORE_BATCHES / send(exports[-MORE_BATCHES:])
    return {f"Telemetry batches for a session of {SESSION_CALLS:,} calls": rate}


@contextmanager
def _bare_endpoint(site: Site) -> Iterator[None]:
    command = [
        *(sys.executable, "-m", "gunicorn", "benchmarks.server.bare", "--log-level=warning"),
        *(f"--bind=127.0.0.1:{site.port}", f"--workers={WORKERS}", "--threads=8"),
        "--no-control-socket",
    ]
    subprocess.run([sys.executable, "-m", "benchmarks.server.bare"], env=site.env, check=True)
    with subprocess.Popen(command, env=site.env) as server:
        try:
            transport = httpx2.HTTPTransport(retries=8)
            with httpx2.Client(transport=transport, timeout=60, trust_env=False) as client:
                client.get(f"{site.url}/api/v1/openapi.json").raise_for_status()
            yield
        finally:
            server.terminate()


def _seconds(step: Callable[[], object]) -> float:
    started = time.perf_counter()
    step()
    return time.perf_counter() - started


def _pss_mb(site: Site) -> float:
    time.sleep(3)
    rollups = (Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in site.pids)
    return sum(int(re.findall(r"^Pss: +(\d+)", text, re.M)[0]) for text in rollups) * 1024 / 1e6
