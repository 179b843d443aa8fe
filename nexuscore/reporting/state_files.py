"""Files under the state folder: private, written whole, and locked between processes."""

import contextlib
import fcntl
import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

PARTIAL_SUFFIX = ".partial"


def make_private_folder(folder: Path) -> None:
    # `mkdir(parents=True)` would leave the parents readable by everyone.
    if not folder.is_dir():
        make_private_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)


def write_private(path: Path, data: bytes, *, durable: bool = False) -> None:
    """Replace `path` in one step. A `durable` file also survives a power cut."""
    make_private_folder(path.parent)
    handle, partial = tempfile.mkstemp(dir=path.parent, suffix=PARTIAL_SUFFIX)
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file)
        Path(partial).replace(path)
    except BaseException:
        Path(partial).unlink(missing_ok=True)
        raise


@contextlib.contextmanager
def locked(folder: Path, *, wait_s: float) -> Iterator[bool]:
    """Hold a folder's lock, yielding False if another process still has it after `wait_s`."""
    with contextlib.ExitStack() as stack:
        try:
            handle = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, handle)
            held = _acquire(handle, time.monotonic() + wait_s)
            # Closing is not enough: a child that was forked meanwhile shares the lock.
            stack.callback(fcntl.flock, handle, fcntl.LOCK_UN)
        except OSError:
            # Locks only save work, so a file system without them stops nothing.
            held = True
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
