"""What the runner costs: python -m benchmarks.wrapper [--mib 1024] [--baseline COMMIT]

It starts a server of its own on loopback, so every figure includes sending the report. The runner
is installed alone, as users have it: httpx2 imports some of the tests' libraries if it finds them.
"""

import argparse
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import venv
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from urllib.request import ProxyHandler, build_opener

from benchmarks.baseline import add_baseline_option, environment_of, versions

UNTRACKED_FILES = 100_000
BIN = Path(sys.executable).parent
LINE = "2026-01-12T09:00:00Z INFO compiling module {} of the project, 0 errors so far"
FLOODS = {
    "numbered log lines": f"seq -f '{LINE.format('%.0f')}' 200000 > lines; "
    "while cat lines; do :; done",
    "no newlines": "tr '\\0' x < /dev/zero",
}
# It lasts and fails, so that no measured run has to compile a module that it is the first to need.
WARM_UP = f"sleep 1; seq -f '{LINE.format('%.0f')}' 50000; exit 3"
# A flood is repeated until about this much has passed, five times at most.
REPEATED_MIB = 256


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mib", type=int, default=1024)
    parser.add_argument("--repeats", type=int, default=20)
    add_baseline_option(parser)
    options = parser.parse_args()
    measured = versions(options.baseline)
    with tempfile.TemporaryDirectory() as folder, server(Path(folder)) as env:
        env["PATH"] = f"{install_runner(Path(folder, 'runner'))}{os.pathsep}{env['PATH']}"
        work = Path(folder, "work")
        start = "git init -q work && git -C work -c user.name=b -c user.email=b@example.com"
        subprocess.run(
            f"{start} commit -q --allow-empty -m start", shell=True, cwd=folder, check=True
        )
        envs = [env | environment_of(version) for version in measured]
        for each in envs:
            nexus(["run", "--", "sh", "-c", WARM_UP], work, each)

        def compare(name: str, argv: list[str], repeats: int) -> None:
            """In turns, so that both meet the same machine."""
            rounds = [[nexus(["run", "--", *argv], work, e) for e in envs] for _ in range(repeats)]
            for version, costs in zip(measured, zip(*rounds, strict=True), strict=True):
                show(f"{name}, {version}", Cost(*map(statistics.median, zip(*costs, strict=True))))

        compare("true", ["true"], options.repeats)
        repeats = min(max(REPEATED_MIB // options.mib, 1), 5)
        for name, flood in FLOODS.items():
            script = f"({flood}) | head -c {options.mib << 20}; exit 3"
            compare(f"{options.mib} MiB, {name}", ["sh", "-c", script], repeats)
        for number in range(UNTRACKED_FILES):
            (work / f"{number // 1000}").mkdir(exist_ok=True)
            (work / f"{number // 1000}/{number}").touch()
        compare(f"true, {UNTRACKED_FILES:,} untracked files", ["true"], 3)
        transcripts = write_transcripts(Path(folder, "transcripts"), options.mib << 20)
        show(f"import of {options.mib} MiB", nexus(["import", str(transcripts)], work, env))


def install_runner(folder: Path) -> Path:
    """Return the folder of its programs."""
    venv.create(folder, with_pip=True)
    install = ["install", "--quiet", "--constraint=constraints.txt", "./nexuscore"]
    subprocess.run([folder / "bin/pip", *install], cwd=Path(__file__).parents[1], check=True)
    return folder / "bin"


def write_transcripts(folder: Path, size: int) -> Path:
    """Claude Code's sessions, of 100 turns each, in which a tool's result has 8 kB."""
    folder.mkdir()
    session = 0
    while size > 0:
        session += 1
        lines = (json.dumps(record) for turn in range(100) for record in _turn(session, turn))
        size -= (folder / f"{session}.jsonl").write_text("\n".join(lines))
    return folder


def _turn(session: int, turn: int) -> Iterator[dict[str, object]]:
    key, usage = f"{session:012}-{turn:012}", {"input_tokens": 900, "output_tokens": 40}
    call = {"type": "tool_use", "id": f"toolu_{key}", "name": "Bash", "input": {"command": "ls"}}
    answer = {"id": f"msg_{key}", "model": "claude-sonnet-4-5", "usage": usage, "content": [call]}
    result = {"type": "tool_result", "tool_use_id": call["id"], "content": LINE * 100}
    for kind, message in (("assistant", answer), ("user", {"content": [result]})):
        at = time.time() - 86400 + turn
        yield {
            "type": kind,
            "sessionId": f"{session:08}",
            "uuid": key,
            "timestamp": at,
            "message": message,
        }


def nexus(arguments: list[str], folder: Path, env: dict[str, str]) -> Cost:
    """CPU time includes the command's own; the peak is that of the largest process."""
    began = time.perf_counter()
    with subprocess.Popen(
        ["nexus", *arguments],
        cwd=folder,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    ) as process:
        usage = os.wait4(process.pid, 0)[2]
        wall_s = time.perf_counter() - began
        said = process.communicate()[1].decode()
    if arguments[0] == "run" and not said.splitlines()[-1].startswith(
        f"nexus: {env['NEXUS_URL']}/"
    ):
        sys.exit(f"The report was not delivered:\n{said}")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(wall_s, usage.ru_utime + usage.ru_stime, peak_bytes / 1e6)


def show(name: str, cost: Cost) -> None:
    print(f"{name:42} {cost.wall_s:6.2f} s {cost.cpu_s:6.2f} s of CPU {cost.peak_mb:5.0f} MB")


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
