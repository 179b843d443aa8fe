"""Counting the files that a run changed."""

import hashlib
import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from nexuscore.integration import git

# Files that were already dirty are compared by content up to this much, and then by time.
_MAX_HASHED_BYTES = 16 * 1024 * 1024
_MAX_HASHED_FILES = 1000


@dataclass(frozen=True)
class _Fingerprint:
    mode: int = 0
    size: int = 0
    digest: bytes | None = None
    modified_ns: int | None = None


class ChangeWatch:
    """Make one before the run, and ask it afterwards. Files that Git ignores never count."""

    def __init__(self, cwd: str | os.PathLike[str] | None = None) -> None:
        top = git.ask("rev-parse", "--show-toplevel", cwd=Path(cwd or "."))
        self._root = Path(top or ".")
        dirty = self._dirty_paths() if top else None
        self._dirty_before = None if dirty is None else self._fingerprints(dirty)
        self._tree_before = None if dirty is None else self._head_tree()

    def files_changed(self, *, ignoring: Iterable[Path] = ()) -> int | None:
        paths = self.changed_paths(ignoring=ignoring)
        return None if paths is None else len(paths)

    def changed_paths(self, *, ignoring: Iterable[Path] = ()) -> set[str] | None:
        """Files added, edited or removed, committed or not; None where Git cannot say.

        `ignoring` names folders that Nexus itself writes to.
        """
        if self._dirty_before is None:
            return None
        dirty, committed = self._dirty_paths(), self._committed_paths()
        if dirty is None or committed is None:
            return None
        changed = (dirty | committed) - self._dirty_before.keys()
        for path, before in self._dirty_before.items():
            if _fingerprint(self._root / path, by_content=before.digest is not None) != before:
                changed.add(path)
        folders = [folder.resolve() for folder in ignoring]
        return {p for p in changed if not any(map((self._root / p).is_relative_to, folders))}

    def _dirty_paths(self) -> set[str] | None:
        # Not `git diff`, which rewrites the index as it goes.
        options = ("--porcelain", "-z", "--untracked-files=all", "--no-renames")
        listing = git.ask("status", *options, cwd=self._root)
        return None if listing is None else {entry[3:] for entry in listing.split("\0") if entry}

    def _committed_paths(self) -> set[str] | None:
        before, now = self._tree_before, self._head_tree()
        if before is None or now is None:
            return None
        if before == now:
            return set()
        listing = git.ask("diff-tree", "-r", "-z", "--name-only", before, now, cwd=self._root)
        return None if listing is None else set(listing.split("\0")) - {""}

    def _head_tree(self) -> str | None:
        """Before the first commit, that is the empty tree."""
        tree = git.ask("rev-parse", "--verify", "HEAD^{tree}", cwd=self._root)
        return tree or git.ask("hash-object", "-t", "tree", "--stdin", cwd=self._root)

    def _fingerprints(self, paths: set[str]) -> dict[str, _Fingerprint]:
        found = {path: _fingerprint(self._root / path, by_content=False) for path in paths}
        hashed_bytes = 0
        for path in sorted(found, key=lambda path: found[path].size)[:_MAX_HASHED_FILES]:
            hashed_bytes += found[path].size
            if hashed_bytes <= _MAX_HASHED_BYTES:
                found[path] = _fingerprint(self._root / path, by_content=True)
        return found


def _fingerprint(path: Path, *, by_content: bool) -> _Fingerprint:
    try:
        info = path.lstat()
    except OSError:
        return _Fingerprint()
    if by_content and stat.S_ISREG(info.st_mode) and info.st_size <= _MAX_HASHED_BYTES:
        with suppress(OSError):
            digest = hashlib.sha256(path.read_bytes()).digest()
            return _Fingerprint(info.st_mode, info.st_size, digest=digest)
    return _Fingerprint(info.st_mode, info.st_size, modified_ns=info.st_mtime_ns)
