"""A private copy of the working tree as it stands, uncommitted work included."""

import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from nexuscore import git

_DROPPED = {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".nexus"}
_DEPENDENCIES = {".git", "node_modules"}
_MAX_IGNORED_BYTES = 256 * 1024 * 1024


class Snapshot:
    """The repository around `cwd`, or `cwd` alone outside Git, copied into `scratch`.

    Installed dependencies, Git's own folder and large ignored folders are `lent`, not copied.
    `files` are the project's own: the regular files that Git does not ignore.
    """

    def __init__(self, cwd: Path, scratch: Path) -> None:
        top = git.ask("rev-parse", "--show-toplevel", cwd=cwd)
        self.root = Path(top).resolve() if top else cwd
        self.subfolder = cwd.relative_to(self.root)
        self.folder = scratch / "snapshot"
        self.lent: list[Path] = []
        self.files: set[PurePosixPath] = set()
        self._scratch = scratch
        listing = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
        ignored = (git.ask(*listing, cwd=self.root) or "").split("\0")
        self._ignored = {self.root / name for name in ignored if name}
        shutil.copytree(self.root, self.folder, symlinks=True, ignore=self._left_out)

    def is_foreign(self, path: PurePosixPath) -> bool:
        """Whether a path is, or lies in, something that is not the project's own source."""
        places = [self.root / part for part in (path, *path.parents)]
        is_cache = not _DROPPED.isdisjoint(path.parts)
        return is_cache or any(place in self._ignored or place in self.lent for place in places)

    def text(self, path: PurePosixPath) -> str | None:
        """None if there is no such file. Any bytes survive the way there and back."""
        if path not in self.files:
            return None
        return (self.folder / path).read_bytes().decode(errors="surrogateescape")

    @contextmanager
    def trial(self) -> Iterator[Path]:
        """A copy for one run of the tests, so that no run leaves anything to the next."""
        with tempfile.TemporaryDirectory(dir=self._scratch, ignore_cleanup_errors=True) as parent:
            yield shutil.copytree(self.folder, Path(parent, self.root.name), symlinks=True)

    def _left_out(self, folder: str, names: list[str]) -> list[str]:
        return [name for name in names if not self._takes(Path(folder, name))]

    def _takes(self, path: Path) -> bool:
        """Decide whether to copy something, and note what it is."""
        if path.name in _DROPPED or path == self._scratch:
            return False
        mode, relative = path.lstat().st_mode, PurePosixPath(path.relative_to(self.root))
        if stat.S_ISDIR(mode) and self._is_lent(path):
            self.lent.append(path)
            return False
        if stat.S_ISREG(mode) and os.access(path, os.R_OK):
            if not self.is_foreign(relative):
                self.files.add(relative)
            return True
        return stat.S_ISLNK(mode) or (stat.S_ISDIR(mode) and os.access(path, os.R_OK | os.X_OK))

    def _is_lent(self, folder: Path) -> bool:
        is_environment = any(os.access(folder / n, os.F_OK) for n in ("pyvenv.cfg", "conda-meta"))
        is_large = folder in self._ignored and _is_over(folder, _MAX_IGNORED_BYTES)
        return folder.name in _DEPENDENCIES or is_environment or is_large


def _is_over(folder: Path, limit_bytes: int) -> bool:
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                limit_bytes -= Path(parent, name).lstat().st_size
        if limit_bytes < 0:
            return True
    return False
