"""Upgrade a database of release 0.1, after a first try that is killed half-way."""

import subprocess
import time

from benchmarks.server.history import history
from tests.support.site import NEXUSWEB

RUNS = 100_000
_KILLED_AFTER_S = 6


def measure_upgrade(database: str) -> None:
    with history(database, RUNS, "0.1") as site:
        token = site.start().token("sample-1")
        before = site.get("/api/v1/metrics/summary", token).json()
        site.stop()
        del site.env["PYTHONPATH"]
        migrate = [NEXUSWEB, "migrate", "--verbosity=0"]
        with subprocess.Popen(migrate, env=site.env) as interrupted:
            time.sleep(_KILLED_AFTER_S)
            assert interrupted.poll() is None, "It had finished, and so was not interrupted."
            interrupted.kill()
        started = time.perf_counter()
        subprocess.run(migrate, env=site.env, check=True)
        print(f"Upgrade of {RUNS:,} runs, after a kill: {time.perf_counter() - started:.0f} s")
        after = site.start().get("/api/v1/metrics/summary", token).json()
        assert before.items() <= after.items()
        site.manage("rollups", "--check")
