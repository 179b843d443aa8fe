"""What a command did to a Git checkout: the files that it changed, and what it committed."""

import os
import re
import stat
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from nexuscore import git
from nexuscore.core.errors import GitError
from nexuscore.git import change
from nexuscore.git.commits import (
    BRANCHES,
    FETCHING,
    REMOTES,
    TAGS,
    Commits,
    branches_elsewhere,
    commits_made,
    refs_at,
    refs_of,
)
from nexuscore.lazy import regex
from nexuscore.suite.files import holds_tests, in_test_folder, is_test

# Files that were already dirty are kept and compared by content up to this much, and then by time.
_MAX_KEPT_BYTES = 16 * 1024 * 1024
_MAX_KEPT_FILES = 1000
# With more than this, only tests are looked at beforehand, and the others' times have to tell.
_MAX_FINGERPRINTS = 5000
_CLOCK_TICK_NS = 20_000_000
# As in `agent | tee run.log`.
_LOG = regex(r"(?i)\.log(?:\.\d+)?$|(?:^|/)nohup\.out$")
# Deeper in a repository, such names are work: bin/log, schemas/audit_log.json, samples/1.out.
_LOG_AT_THE_TOP = regex(r"(?i)log|[^/]+\.out|(?:(?:[^/]+[._-])?log|logs/[^/]+)\.(?:txt|jsonl?)")
# What `git push` prints, which also tells of a push from another folder or to a bare address.
_PUSH = regex(r"^To \S+\n(?: ! .*\n)*(?: [ *+] .* -> \S| - \[deleted\])", re.MULTILINE)


@dataclass(frozen=True)
class _Fingerprint:
    mode: int = 0
    size: int = 0
    content: bytes | None = field(default=None, repr=False)
    modified_ns: int | None = None


class Checkout:
    """Make one before the command runs, and ask it afterwards. Ignored files never count."""

    def __init__(self, cwd: str | os.PathLike[str] | None = None) -> None:
        places = git.ask("rev-parse", "--show-toplevel", "--absolute-git-dir", cwd=Path(cwd or "."))
        root, _, git_dir = (places or ".").rpartition("\n")
        self.root, self._fetch_head = Path(root), Path(git_dir, "FETCH_HEAD")
        self._began_ns = time.time_ns() - _CLOCK_TICK_NS
        self._dirty_before = dirty = self._dirty_paths() if places else None
        watched = dirty or set()
        if len(watched) > _MAX_FINGERPRINTS:
            watched = {p for p in watched if "test" in p.lower() and holds_tests(PurePosixPath(p))}
        self._prints = self._fingerprints(watched)
        self._refs_before = refs_of(self.root) if places else None
        self._elsewhere = branches_elsewhere(self.root) if places else set()
        self._fetch_before = _fingerprint(self._fetch_head, by_content=False)

    @classmethod
    def as_of(cls, moment: float, cwd: Path | None = None) -> "Checkout":
        """For a command that has already run: the checkout as if it had been clean at `moment`."""
        checkout = cls(cwd)
        if checkout.is_repository:
            checkout._began_ns, checkout._prints = int(moment * 1e9), {}
            checkout._dirty_before, checkout._refs_before = set(), refs_at(checkout.root, moment)
        return checkout

    def other_worktree(self, folder: Path) -> "Checkout | None":
        """The one that has `folder`, as it was when this checkout was taken, if there is one."""
        top = git.ask("rev-parse", "--show-toplevel", cwd=folder)
        if not top or Path(top) == self.root or _repository(folder) != _repository(self.root):
            return None
        other = Checkout.as_of(self._began_ns / 1e9, folder)
        other._dirty_before = {p for p in other._dirty_paths() or () if not other._was_touched(p)}
        return other

    @property
    def is_repository(self) -> bool:
        return self._dirty_before is not None

    def lasting_change(self, output: str = "") -> str | None:
        """What was done that starting again would do twice, as in "made a commit"."""
        if _PUSH.search(output):
            return "pushed"
        if (before := self._refs_before) is None:
            return None
        now = refs_of(self.root)
        moved = {name: commit for name, commit in now.items() if before.get(name) != commit}
        fetched = self._fetched()
        remote = [name for name in moved if name.startswith(REMOTES)]
        is_deleted = any(name.startswith(REMOTES) for name in before.keys() - now.keys())
        if any(self._was_pushed(name, fetched) for name in remote) or (is_deleted and not fetched):
            return "pushed"
        for name, commit in moved.items():
            is_branch = name == "HEAD" or name.startswith(BRANCHES)
            if is_branch and commit not in fetched and self._is_new(commit, before):
                return "made a commit"
        for name in moved.keys() - before.keys():
            if name.startswith(BRANCHES) and not self._log(name).startswith(FETCHING):
                return "made a branch"
        tags = (name.removeprefix(TAGS) for name in moved if name.startswith(TAGS))
        return "made a tag" if any(f"tag '{tag}' of" not in fetched for tag in tags) else None

    def work(self, *, ignoring: Iterable[Path] = ()) -> "Work | None":
        """All that has changed by now; None where Git cannot say.

        `ignoring` names folders that Nexus writes to. Nor do files count to which our own output
        is redirected, logs that were not added to Git, the caches that running tests leaves, or a
        worktree inside this one.
        """
        if self._dirty_before is None or (dirty := self._dirty_paths()) is None:
            return None
        changed = dirty - self._dirty_before
        changed.update(filter(self._was_touched, self._dirty_before - self._prints.keys()))
        for path, before in self._prints.items():
            if _fingerprint(self.root / path, by_content=before.content is not None) != before:
                changed.add(path)
        folders = tuple(f"{folder.resolve()}/" for folder in ignoring)
        changed = {path for path in changed if not _is_ours(f"{self.root}/{path}", folders)}
        changed -= self._untracked_logs(changed & dirty)
        try:
            commits = self._commits()
            committed = _paths_of(commits, self.root)
        except GitError:
            return None
        # Committing what was dirty before changes no file.
        paths = changed | (committed - self._dirty_before)
        return Work(self, commits, paths, changed & dirty, committed)

    def ignored(self, paths: Iterable[str]) -> set[str]:
        """Those of the paths that Git ignores."""
        if listed := b"".join(os.fsencode(path) + b"\0" for path in paths):
            with suppress(GitError):  # It fails if there are none.
                found = git.run("check-ignore", "-z", "--stdin", cwd=self.root, input=listed)
                return set(found.split("\0")) - {""}
        return set()

    def was_dirty(self, path: str) -> bool:
        return path in (self._dirty_before or ())

    def kept_text(self, path: str) -> str | None:
        """A dirty file as the command found it, if there was room to keep it."""
        content = self._prints[path].content if path in self._prints else None
        return None if content is None else content.decode(errors="replace")

    def _untracked_logs(self, paths: set[str]) -> set[str]:
        if not (logs := set(filter(_is_log, paths))):
            return set()
        untracked = git.ask("ls-files", "-z", "--others", "--exclude-standard", cwd=self.root)
        return logs.intersection((untracked or "").split("\0"))

    def _commits(self) -> Commits | None:
        since, fetched = self._began_ns / 1e9, self._fetched()
        before = self._refs_before or {}
        return commits_made(self.root, before, since, fetched=fetched, elsewhere=self._elsewhere)

    def _was_touched(self, path: str) -> bool:
        try:
            return os.lstat(f"{self.root}/{path}").st_ctime_ns >= self._began_ns
        except OSError:
            return True

    def _fetched(self) -> str:
        """What the last fetch brought, if it was made while the command ran."""
        with suppress(OSError):
            if _fingerprint(self._fetch_head, by_content=False) != self._fetch_before:
                return self._fetch_head.read_text(errors="replace") or "\n"
        return ""

    def _log(self, ref: str) -> str:
        """The reflog's messages for a ref, the latest first."""
        return git.ask("reflog", "show", "--format=%gs", "-20", ref, "--", cwd=self.root) or ""

    def _was_pushed(self, ref: str, fetched: str) -> bool:
        """A push and a fetch both move a remote-tracking branch, but a fetch after it does not."""
        log = self._log(ref)
        return log.startswith("update by push") if log else not fetched

    def _is_new(self, commit: str, before: dict[str, str]) -> bool:
        if commit in before.values():
            return False
        known = [before[name] for name in ("HEAD",) if name in before]
        options = ("--max-count=1", commit, "--not", "--remotes", *known, "--")
        return bool(git.ask("rev-list", *options, cwd=self.root))

    def _dirty_paths(self) -> set[str] | None:
        # Not `git diff`, which rewrites the index as it goes.
        options = ("--porcelain", "-z", "--untracked-files=all", "--no-renames")
        listing = git.ask("status", *options, cwd=self.root)
        return None if listing is None else {entry[3:] for entry in listing.split("\0") if entry}

    def _fingerprints(self, paths: set[str]) -> dict[str, _Fingerprint]:
        found = {path: _fingerprint(self.root / path, by_content=False) for path in paths}
        kept_bytes = 0
        tests_first = sorted(
            found, key=lambda p: (not holds_tests(PurePosixPath(p)), found[p].size)
        )
        for path in tests_first[:_MAX_KEPT_FILES]:
            kept_bytes += found[path].size
            if kept_bytes <= _MAX_KEPT_BYTES:
                found[path] = _fingerprint(self.root / path, by_content=True)
        return found


@dataclass(frozen=True)
class Work:
    """What a command has done to a checkout. Paths start at the top of the repository."""

    checkout: Checkout
    commits: Commits | None
    paths: set[str]
    """Of the files that were added, edited or removed, committed or not."""
    uncommitted: set[str]
    committed: set[str]

    def change(self) -> dict[str, Any] | None:
        return change.describe(self.checkout.root, self.commits, self.uncommitted)

    def before(self, path: str) -> str | None:
        """What others' commits did to a file, as after a pull, is not the command's doing."""
        if path not in self.paths:
            return self.after(path)
        if self.checkout.was_dirty(path):
            return self.checkout.kept_text(path)
        return _text_at(self._base, path, self.checkout.root) if path in self._in_base else None

    def after(self, path: str) -> str | None:
        if self.commits and path in self.committed and path not in self.uncommitted:
            return _text_at(self.commits.tip, path, self.checkout.root)
        return text_of(self.checkout.root / path)

    @property
    def _base(self) -> str:
        """Empty if the command made the first commit."""
        return (self.commits.base or "") if self.commits else "HEAD"

    @cached_property
    def _in_base(self) -> set[str]:
        """One listing saves a call of Git for each new file."""
        options = ("-r", "-z", "--name-only", self._base)
        return set((git.ask("ls-tree", *options, cwd=self.checkout.root) or "").split("\0"))


def text_of(file: Path) -> str | None:
    content = _fingerprint(file, by_content=True).content
    return None if content is None else content.decode(errors="replace")


def _text_at(commit: str, path: str, root: Path) -> str | None:
    """Only the start of a huge file is read."""
    content = bytearray()
    with suppress(GitError):
        for line in git.lines("cat-file", "blob", f"{commit}:{path}", cwd=root):
            content += line
            if len(content) > _MAX_KEPT_BYTES:
                break
        return content.decode(errors="replace")
    return None


def _paths_of(commits: Commits | None, root: Path) -> set[str]:
    if not commits:
        return set()
    asked = f"{commits.tip} {commits.base}" if commits.is_linear and commits.base else None
    options = ("--stdin", "--root", "-r", "-z", "--name-only", "--no-commit-id", "--no-renames")
    listed = "\n".join([asked] if asked else commits.own) + "\n"
    return set(git.run("diff-tree", *options, cwd=root, input=listed.encode()).split("\0")) - {""}


def _is_ours(path: str, folders: tuple[str, ...]) -> bool:
    with suppress(OSError):
        if any(os.path.samestat(os.lstat(path), os.fstat(fd)) for fd in (1, 2)):
            return True
    is_worktree = path.endswith("/") and Path(path, ".git").is_file()
    return path.startswith(folders) or "/__pycache__/" in path or is_worktree


def _is_log(path: str) -> bool:
    """A test's data may be named like a log."""
    if _LOG.search(path):
        return not in_test_folder(PurePosixPath(path))
    return bool(_LOG_AT_THE_TOP.fullmatch(path)) and not is_test(PurePosixPath(path), None)


def _repository(folder: Path) -> Path | None:
    """The Git folder that all its worktrees share."""
    found = git.ask("rev-parse", "--git-common-dir", cwd=folder)
    return (folder / found).resolve() if found else None


def _fingerprint(path: Path, *, by_content: bool) -> _Fingerprint:
    try:
        info = path.lstat()
    except OSError:
        return _Fingerprint()
    if by_content and stat.S_ISREG(info.st_mode) and info.st_size <= _MAX_KEPT_BYTES:
        with suppress(OSError):
            return _Fingerprint(info.st_mode, info.st_size, content=path.read_bytes())
    return _Fingerprint(info.st_mode, info.st_size, modified_ns=info.st_mtime_ns)
