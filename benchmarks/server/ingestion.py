"""Runs committed a second, beside a bare endpoint; and disk, memory, restarts."""

import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

import httpx2

from benchmarks.server.load import bodies, seconds_to_send
from benchmarks.server.sites import (
    WORKERS,
    ask,
    site_on,
    stored_bytes,
    stored_runs,
    wait_for_rollups,
)
from tests.support.site import Site

ROUNDS = 3
RUNS_BY_BATCH_SIZE = {1: 1000, 100: 5000}


def measure_ingestion(database: str, baseline: str | None) -> None:
    with site_on(database) as nexus, site_on(database) as bare, ExitStack() as stack:
        tokens = {nexus: nexus.start().token(), bare: ""}
        if baseline:
            old = stack.enter_context(site_on(database, baseline))
            tokens[old] = old.start().token()
        empty_bytes = stored_bytes(nexus)
        with _bare_endpoint(bare):
            for batch, runs in RUNS_BY_BATCH_SIZE.items():
                # In turns, so that both meet the same machine. The first round only warms up.
                rounds = [
                    [_runs_a_second(site, token, some, batch) for site, token in tokens.items()]
                    for some in [runs // 10 + 4 * batch, *[runs] * ROUNDS]
                ]
                now, least, *before = map(median, zip(*rounds[1:], strict=True))
                print(f"{batch} at once: {now:,.0f} runs/s")
                print(f"  {now / least:.0%} of the bare endpoint's {least:,.0f}")
                for rate in before:
                    print(f"  {now / rate:.2f}× the {rate:,.0f} of {baseline}")
        print(f"Disk: {(stored_bytes(nexus) - empty_bytes) / stored_runs(nexus):,.0f} bytes a run")
        print(f"Idle memory after that load: {_pss_mb(nexus):.0f} MB")
        restarts = [(_seconds(nexus.stop), _seconds(nexus.start)) for _ in range(ROUNDS)]
        stopping, starting = map(median, zip(*restarts, strict=True))
        print(f"Restart: {stopping:.1f} s to stop, then {starting:.1f} s to the first answer")
        print(f"Idle memory after a restart: {_pss_mb(nexus):.0f} MB")


def _runs_a_second(site: Site, token: str, runs: int, batch: int) -> float:
    counting = f"SELECT count(*) FROM {'runs_run' if token else 'bare_run'}"
    before, waiting = ask(site, counting), bodies(runs, batch=batch)
    seconds = seconds_to_send(site.port, token, waiting, batch=batch)
    if token:
        # Folding into the rollups is part of the work, so what is left of it is timed too.
        seconds += _seconds(lambda: wait_for_rollups(site, but_for=500 // batch))
        wait_for_rollups(site)
    return (ask(site, counting) - before) / seconds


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
