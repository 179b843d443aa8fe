"""Private files, written in one step, and locks between processes."""

import contextlib
import os
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from nexuscore.system import IS_POSIX

if IS_POSIX:
    import fcntl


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
    with contextlib.ExitStack() as stack:
        # Without locks, as on Windows and some network file systems, the work still goes on.
        held = True
        with contextlib.suppress(OSError):
            if IS_POSIX:
                handle = os.open(folder, os.O_RDONLY)
                stack.callback(os.close, handle)
                held = _acquire(handle, time.monotonic() + wait_s)
                # Closing is not enough: a child that was forked meanwhile shares the lock.
                stack.callback(fcntl.flock, handle, fcntl.LOCK_UN)
        yield held


def _acquire(handle: int, deadline: float) -> bool:
    while True:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.01)
        else:
            return True


def remove_older(folder: Path, pattern: str, *, age_s: float) -> None:
    for path in folder.glob(pattern):
        with contextlib.suppress(OSError):
            if path.stat().st_mtime < time.time() - age_s:
                path.unlink()
