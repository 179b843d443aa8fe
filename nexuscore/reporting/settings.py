"""The runner's settings, and its state folder: private files, written whole and locked."""

import contextlib
import fcntl
import hashlib
import os
import tempfile
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from nexuscore.evidence.folder import write_private


@dataclass(frozen=True)
class Settings:
    """An empty `url` means that there is no server, and so nothing to queue or send."""

    url: str
    token: str = field(repr=False)
    state_dir: Path

    @classmethod
    def from_environment(cls, environ: Mapping[str, str] = os.environ) -> Self:
        return cls(
            url=environ.get("NEXUS_URL", "").strip().rstrip("/"),
            token=environ.get("NEXUS_TOKEN", "").strip(),
            state_dir=_state_dir(environ),
        )

    @property
    def server(self) -> str:
        """The URL without any user name or password, to be shown and stored."""
        scheme, slashes, rest = self.url.rpartition("://")
        return scheme + slashes + rest.rpartition("@")[2]

    @property
    def fingerprint(self) -> str:
        """Tells tokens apart, and so projects, without revealing them."""
        return hashlib.sha256(os.fsencode(self.token or self.server)).hexdigest()[:12]


def _state_dir(environ: Mapping[str, str]) -> Path:
    if chosen := environ.get("NEXUS_STATE_DIR"):
        return Path(os.path.abspath(os.path.expanduser(chosen)))  # noqa: PTH100, PTH111
    if shared := environ.get("XDG_STATE_HOME"):
        return Path(shared, "nexus")
    try:
        return Path.home() / ".local/state/nexus"
    except RuntimeError:
        # Containers often run as a user who has no home.
        return Path(tempfile.gettempdir(), f"nexus-{os.getuid()}")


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
