"""Upgrade a database of an earlier commit, after a first try that is killed half-way."""

import subprocess
import time

from benchmarks.server.history import history
from tests.support.site import NEXUSWEB

RUNS = 100_000
_KILLED_AFTER_S = 6


def measure_upgrade(database: str, baseline: str) -> None:
    with history(database, RUNS, baseline) as site:
        token = site.start().token("sample-1")
        before = site.get("/api/v1/metrics/summary", token).json()
        site.stop()
        del site.env["PYTHONPATH"]
        migrate = [NEXUSWEB, "migrate", "--verbosity=0"]
        with subprocess.Popen(migrate, env=site.env) as first_try:
            try:
                first_try.wait(_KILLED_AFTER_S)
                how = f"after a first try that ended within {_KILLED_AFTER_S} s, unkilled"
            except subprocess.TimeoutExpired:
                first_try.kill()
                how = "after a kill"
        started = time.perf_counter()
        subprocess.run(migrate, env=site.env, check=True)
        print(f"Upgrade of {RUNS:,} runs, {how}: {time.perf_counter() - started:.0f} s")
        after = site.start().get("/api/v1/metrics/summary", token).json()
        assert before.items() <= after.items()
        site.manage("rollups", "--check")
