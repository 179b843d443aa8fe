"""Release 0.1, from this repository's history, to measure beside today's code."""

import atexit
import io
import shutil
import subprocess
import tarfile
import tempfile
from functools import cache
from pathlib import Path

COMMIT = "887cd5e"
VERSIONS = ("today", "0.1")


def environment_of(version: str) -> dict[str, str]:
    """What makes `nexus` and `nexusweb` run that version."""
    return {} if version == "today" else {"PYTHONPATH": str(_checkout())}


@cache
def _checkout() -> Path:
    folder = Path(tempfile.mkdtemp(prefix="nexus-0.1-"))
    atexit.register(shutil.rmtree, folder)
    archive = subprocess.check_output(["git", "archive", COMMIT], cwd=Path(__file__).parents[1])
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    return folder
