"""What `nexus run` costs: python benchmarks/wrapper.py [--mib 1024] [--repeats 20]

It starts a server of its own on loopback, so every figure includes sending the report.
"""

import argparse
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from urllib.request import ProxyHandler, build_opener

BIN = Path(sys.executable).parent
LINE = "2026-01-12T09:00:00Z INFO compiling module {} of the project, 0 errors so far"
FLOODS = {
    "numbered log lines": f"seq -f '{LINE.format('%.0f')}' 200000 > lines; "
    "while cat lines; do :; done",
    "no newlines": "tr '\\0' x < /dev/zero",
}


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mib", type=int, default=1024)
    parser.add_argument("--repeats", type=int, default=20)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, server(Path(folder)) as env:
        costs = [wrap(["true"], folder, env) for _ in range(options.repeats + 1)][1:]
        show("true (median)", Cost(*map(statistics.median, zip(*costs, strict=True))))
        for name, flood in FLOODS.items():
            script = f"({flood}) | head -c {options.mib << 20}; exit 3"
            show(f"{options.mib} MiB, {name}", wrap(["sh", "-c", script], folder, env))


def wrap(argv: list[str], folder: str, env: dict[str, str]) -> Cost:
    """CPU time includes the command's own; the peak is that of the largest process."""
    began = time.perf_counter()
    with subprocess.Popen(
        [str(BIN / "nexus"), "run", "--", *argv],
        cwd=folder,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    ) as process:
        usage = os.wait4(process.pid, 0)[2]
        wall_s = time.perf_counter() - began
        said = process.communicate()[1].decode()
    if not said.splitlines()[-1].startswith(f"nexus: {env['NEXUS_URL']}/"):
        sys.exit(f"The report was not delivered:\n{said}")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(wall_s, usage.ru_utime + usage.ru_stime, peak_bytes / 1e6)


def show(name: str, cost: Cost) -> None:
    print(f"{name:32} {cost.wall_s:6.2f} s {cost.cpu_s:6.2f} s of CPU {cost.peak_mb:5.0f} MB")


@contextmanager
def server(folder: Path) -> Iterator[dict[str, str]]:
    """The environment of a runner that reports to a new server."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    env = {k: v for k, v in os.environ.items() if not k.startswith(("NEXUS_", "DATABASE_URL"))}
    env |= {"NEXUS_DATA_DIR": str(folder / "data"), "NEXUS_STATE_DIR": str(folder / "state")}
    # An installed package has its bytecode, which a checkout may have been told not to keep.
    env |= {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder / "bytecode")}
    nexusweb = str(BIN / "nexusweb")
    subprocess.run([nexusweb, "migrate"], env=env, check=True, stdout=subprocess.DEVNULL)
    token = subprocess.check_output([nexusweb, "createtoken", "benchmark"], env=env, text=True)
    serve = [nexusweb, "serve", f"--bind=127.0.0.1:{port}", "--workers=1"]
    with subprocess.Popen(serve, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.STDOUT) as p:
        try:
            wait_until_healthy(f"http://127.0.0.1:{port}/healthz")
            yield env | {"NEXUS_URL": f"http://127.0.0.1:{port}", "NEXUS_TOKEN": token.strip()}
        finally:
            p.terminate()


def wait_until_healthy(url: str) -> None:
    for _ in range(300):
        with suppress(OSError), build_opener(ProxyHandler({})).open(url, timeout=30):
            return
        time.sleep(0.1)
    sys.exit("The server did not start.")


if __name__ == "__main__":
    main()
