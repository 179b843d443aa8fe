"""What a command did to a Git checkout: the files that it changed, and what it committed."""

import hashlib
import os
import re
import stat
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from nexuscore import git

# Files that were already dirty are compared by content up to this much, and then by time.
_MAX_HASHED_BYTES = 16 * 1024 * 1024
_MAX_HASHED_FILES = 1000
# With more than this, none is looked at beforehand, and the time of its last change has to tell.
_MAX_FINGERPRINTS = 5000
_CLOCK_TICK_NS = 20_000_000
_BRANCHES, _TAGS, _REMOTES = "refs/heads/", "refs/tags/", "refs/remotes/"
_FETCHING = ("fetch", "pull")
# What `git push` prints, which also tells of a push from another folder or to a bare address.
_PUSH = re.compile(r"^To \S+\n(?: ! .*\n)*(?: [ *+] .* -> \S| - \[deleted\])", re.MULTILINE)


@dataclass(frozen=True)
class _Fingerprint:
    mode: int = 0
    size: int = 0
    digest: bytes | None = None
    modified_ns: int | None = None


class Checkout:
    """Make one before the command runs, and ask it afterwards. Ignored files never count."""

    def __init__(self, cwd: str | os.PathLike[str] | None = None) -> None:
        places = git.ask("rev-parse", "--show-toplevel", "--absolute-git-dir", cwd=Path(cwd or "."))
        root, _, git_dir = (places or ".").rpartition("\n")
        self._root, self._fetch_head = Path(root), Path(git_dir, "FETCH_HEAD")
        self._began_ns = time.time_ns() - _CLOCK_TICK_NS
        self._dirty_before = dirty = self._dirty_paths() if places else None
        self._prints = (
            self._fingerprints(dirty) if dirty and len(dirty) <= _MAX_FINGERPRINTS else {}
        )
        self._refs_before = self._refs() if places else None
        self._fetch_before = _fingerprint(self._fetch_head, by_content=False)

    @property
    def is_repository(self) -> bool:
        return self._dirty_before is not None

    def lasting_change(self, output: str = "") -> str | None:
        """What was done that starting again would do twice, as in "made a commit"."""
        if _PUSH.search(output):
            return "pushed"
        if (before := self._refs_before) is None:
            return None
        now = self._refs()
        moved = {name: commit for name, commit in now.items() if before.get(name) != commit}
        fetched = self._fetched()
        remote = [name for name in moved if name.startswith(_REMOTES)]
        is_deleted = any(name.startswith(_REMOTES) for name in before.keys() - now.keys())
        if any(self._was_pushed(name, fetched) for name in remote) or (is_deleted and not fetched):
            return "pushed"
        for name, commit in moved.items():
            is_branch = name == "HEAD" or name.startswith(_BRANCHES)
            if is_branch and commit not in fetched and self._is_new(commit, before):
                return "made a commit"
        for name in moved.keys() - before.keys():
            if name.startswith(_BRANCHES) and not self._log(name).startswith(_FETCHING):
                return "made a branch"
        tags = (name.removeprefix(_TAGS) for name in moved if name.startswith(_TAGS))
        return "made a tag" if any(f"tag '{tag}' of" not in fetched for tag in tags) else None

    def files_changed(self, *, ignoring: Iterable[Path] = ()) -> int | None:
        paths = self.changed_paths(ignoring=ignoring)
        return None if paths is None else len(paths)

    def changed_paths(self, *, ignoring: Iterable[Path] = ()) -> set[str] | None:
        """Files added, edited or removed, committed or not; None where Git cannot say.

        `ignoring` names folders that Nexus writes to. Nor do files count to which our own output
        is redirected.
        """
        if self._dirty_before is None:
            return None
        dirty, committed = self._dirty_paths(), self._committed_paths()
        if dirty is None or committed is None:
            return None
        changed = (dirty | committed) - self._dirty_before
        if not self._prints:
            changed.update(filter(self._was_touched, self._dirty_before))
        for path, before in self._prints.items():
            if _fingerprint(self._root / path, by_content=before.digest is not None) != before:
                changed.add(path)
        folders = [folder.resolve() for folder in ignoring]
        return {path for path in changed if not _is_ours(self._root / path, folders)}

    def _was_touched(self, path: str) -> bool:
        try:
            return os.lstat(f"{self._root}/{path}").st_ctime_ns >= self._began_ns
        except OSError:
            return True

    def _refs(self) -> dict[str, str]:
        lines = (git.ask("show-ref", "--head", cwd=self._root) or "").splitlines()
        return {line.partition(" ")[2]: line.partition(" ")[0] for line in lines}

    def _fetched(self) -> str:
        """What the last fetch brought, if it was made while the command ran."""
        with suppress(OSError):
            if _fingerprint(self._fetch_head, by_content=False) != self._fetch_before:
                return self._fetch_head.read_text(errors="replace") or "\n"
        return ""

    def _log(self, ref: str) -> str:
        """The reflog's messages for a ref, the latest first."""
        return git.ask("reflog", "show", "--format=%gs", "-20", ref, "--", cwd=self._root) or ""

    def _was_pushed(self, ref: str, fetched: str) -> bool:
        """A push and a fetch both move a remote-tracking branch, but a fetch after it does not."""
        log = self._log(ref)
        return log.startswith("update by push") if log else not fetched

    def _is_new(self, commit: str, before: dict[str, str]) -> bool:
        if commit in before.values():
            return False
        known = [before[name] for name in ("HEAD",) if name in before]
        options = ("--max-count=1", commit, "--not", "--remotes", *known, "--")
        return bool(git.ask("rev-list", *options, cwd=self._root))

    def _dirty_paths(self) -> set[str] | None:
        # Not `git diff`, which rewrites the index as it goes.
        options = ("--porcelain", "-z", "--untracked-files=all", "--no-renames")
        listing = git.ask("status", *options, cwd=self._root)
        return None if listing is None else {entry[3:] for entry in listing.split("\0") if entry}

    def _committed_paths(self) -> set[str] | None:
        before, now = (self._refs_before or {}).get("HEAD"), self._refs().get("HEAD")
        if before == now:
            return set()
        # Before the first commit there is only the empty tree.
        empty = git.ask("hash-object", "-t", "tree", "--stdin", cwd=self._root) or ""
        trees = (before or empty, now or empty)
        listing = git.ask("diff-tree", "-r", "-z", "--name-only", *trees, cwd=self._root)
        return None if listing is None else set(listing.split("\0")) - {""}

    def _fingerprints(self, paths: set[str]) -> dict[str, _Fingerprint]:
        found = {path: _fingerprint(self._root / path, by_content=False) for path in paths}
        hashed_bytes = 0
        for path in sorted(found, key=lambda path: found[path].size)[:_MAX_HASHED_FILES]:
            hashed_bytes += found[path].size
            if hashed_bytes <= _MAX_HASHED_BYTES:
                found[path] = _fingerprint(self._root / path, by_content=True)
        return found


def _is_ours(path: Path, folders: Iterable[Path]) -> bool:
    with suppress(OSError):
        if any(os.path.samestat(path.lstat(), os.fstat(fd)) for fd in (1, 2)):
            return True
    return any(map(path.is_relative_to, folders))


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
