"""An earlier commit of this repository, to measure beside today's code."""

import argparse
import atexit
import io
import shutil
import subprocess
import tarfile
import tempfile
from functools import cache
from pathlib import Path

from nexuscore import git

TODAY = "today"
_ROOT = Path(__file__).parents[1]


def add_baseline_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--baseline", metavar="COMMIT", type=_commit, help="measure it too (default: none)"
    )


def versions(baseline: str | None) -> list[str]:
    return [TODAY, baseline] if baseline else [TODAY]


def environment_of(version: str) -> dict[str, str]:
    """What makes `nexus` and `nexusweb` run that version, with the libraries of today."""
    return {} if version == TODAY else {"PYTHONPATH": str(_checkout(version))}


def _commit(name: str) -> str:
    if commit := git.ask("rev-parse", "--verify", "--short", f"{name}^{{commit}}", cwd=_ROOT):
        return commit
    raise argparse.ArgumentTypeError(f"this repository has no commit {name}")


@cache
def _checkout(commit: str) -> Path:
    folder = Path(tempfile.mkdtemp(prefix=f"nexus-{commit}-"))
    atexit.register(shutil.rmtree, folder)
    archive = subprocess.check_output(["git", "archive", commit], cwd=_ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    return folder
