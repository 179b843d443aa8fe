"""Private files, written in one step, and locks between processes."""

import contextlib
import os
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path


def write_private(path: Path, chunks: Iterable[bytes]) -> None:
    """Replace `path` in one step with a file that only its owner can read."""
    fd, temporary = tempfile.mkstemp(dir=path.parent, prefix=".", suffix=".tmp")
    try:
        with os.fdopen(fd, "wb") as file:
            file.writelines(chunks)
        Path(temporary).replace(path)
    except BaseException:
        Path(temporary).unlink(missing_ok=True)
        raise


def make_private_folder(folder: Path) -> None:
    # `mkdir(parents=True)` would leave the parents readable by everyone.
    if not folder.is_dir():
        make_private_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)


def write_state(path: Path, data: bytes, *, durable: bool = False) -> None:
    """Replace `path` in one step. A `durable` file also survives a power cut."""
    make_private_folder(path.parent)
    write_private(path, [data])
    if durable:
        # Another runner may already have delivered the file and removed it.
        with contextlib.suppress(OSError), path.open("rb") as file:
            os.fsync(file)


@contextlib.contextmanager
def locked(folder: Path, *, wait_s: float) -> Iterator[bool]:
    """Hold a folder's lock, yielding False if another process still has it after `wait_s`."""
    # Slow to import, and most runs take no lock.
    from filelock import FileLock, Timeout

    with contextlib.ExitStack() as stack:
        held = True
        # Without locks, as on a read-only disk, the work still goes on.
        with contextlib.suppress(OSError):
            try:
                stack.enter_context(FileLock(folder / ".lock", timeout=wait_s, mode=0o600))
            except Timeout:
                held = False
        yield held


def remove_older(folder: Path, pattern: str, *, age_s: float) -> None:
    for path in folder.glob(pattern):
        with contextlib.suppress(OSError):
            if path.stat().st_mtime < time.time() - age_s:
                path.unlink()
