"""Upgrade a database of an earlier commit, after a first try that is killed half-way."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from typing import Any

import psutil

from benchmarks.server.history import history
from benchmarks.server.sites import connected, is_on_sqlite, stored_bytes
from tests.support.site import NEXUSWEB, Site

_MIGRATE = [NEXUSWEB, "migrate", "--verbosity=0"]
_KILLED_AFTER_S = 6


def measure_upgrade(database: str, baseline: str, *, runs: int) -> None:
    with history(database, runs, baseline) as site:
        token = site.start().token("sample-1")
        before = _summary(site, token)
        site.stop()
        del site.env["PYTHONPATH"]
        size_gb = stored_bytes(site) / 1e9
        how = "after a kill" if _kill_first_try(site) else "too quick to be killed"
        print(f"Upgrade of {runs:,} runs ({size_gb:.1f} GB) from {baseline}, {how}", flush=True)
        _time_upgrade(site)
        if changed := list(_differences(before, _summary(site.start(), token), "summary")):
            sys.exit("\n".join(["The upgrade changed these figures:", *changed]))
        site.manage("rollups", "--check")
        print("  The summary is unchanged, and the rollups match the runs", flush=True)


def _summary(site: Site, token: str) -> Any:
    return site.get("/api/v1/metrics/summary", token).raise_for_status().json()


def _kill_first_try(site: Site) -> bool:
    with subprocess.Popen(_MIGRATE, env=site.env) as first_try:
        try:
            first_try.wait(_KILLED_AFTER_S)
        except subprocess.TimeoutExpired:
            first_try.kill()
            return True
    return False


def _time_upgrade(site: Site) -> None:
    began, database_s = time.perf_counter(), _database_cpu_s(site)
    with subprocess.Popen(_MIGRATE, env=site.env) as upgrade:
        _, status, usage = os.wait4(upgrade.pid, 0)
    wall_s = time.perf_counter() - began
    if status:
        sys.exit("The upgrade failed.")
    cpu_s = usage.ru_utime + usage.ru_stime + _database_cpu_s(site) - database_s
    peak_mb = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    print(f"  {wall_s:.0f} s, {cpu_s:.0f} s of CPU, {peak_mb:.0f} MB in Nexus", flush=True)


def _database_cpu_s(site: Site) -> float:
    """What the processes of the PostgreSQL server have used so far, ended ones included."""
    if is_on_sqlite(site):
        return 0
    with connected(site) as connection:
        server = psutil.Process(connection.info.backend_pid).parent()
        assert server
        return sum(sum(each.cpu_times()[:4]) for each in (server, *server.children()))


def _differences(before: Any, after: Any, path: str) -> Iterator[str]:
    """A later release may add keys, at any depth."""
    if isinstance(before, dict) and isinstance(after, dict):
        for key, value in before.items():
            yield from _differences(value, after.get(key, "missing"), f"{path}.{key}")
    elif isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        for place, pair in enumerate(zip(before, after, strict=True)):
            yield from _differences(pair[0], pair[1], f"{path}[{place}]")
    elif before != after:
        yield f"{path}: {before} became {after}"
