"""A Git worktree for one run. What the run changes ends up on a branch of its own."""

import re
import secrets
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from nexuscore import git
from nexuscore.files import make_private_folder
from nexuscore.git.change import describe
from nexuscore.git.commits import Commits
from nexuscore.reporting.settings import Settings

_STAND_IN = {"user.name": "Nexus", "user.email": "nexus@localhost"}
_REBUILDABLE = {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", "node_modules"}
_REPOSITORY_ENTRY = "160000 "


@dataclass(frozen=True)
class Worktree:
    repository: Path
    subfolder: Path
    path: Path
    branch: str
    base: str

    @classmethod
    def planned(cls, cwd: Path, name: str) -> Self:
        """One that starts from the commit that `cwd` has checked out. Raises `ValueError`."""
        top = git.ask("rev-parse", "--show-toplevel", cwd=cwd)
        base = git.ask("rev-parse", "--verify", "HEAD", cwd=cwd)
        if not (top and base):
            raise ValueError("--worktree needs a Git repository that has a commit")
        name = re.sub(r"[^\w-]+", "-", name, flags=re.ASCII)[:60] + f"-{secrets.token_hex(3)}"
        path = Settings.from_environment().state_dir / "worktrees" / name
        return cls(Path(top), cwd.relative_to(top), path, f"nexus/{name}", base)

    def open(self) -> Path:
        """Make it, unless it is still there, and return the folder in which to work."""
        if not self.path.exists():
            make_private_folder(self.path.parent)
            has_branch = git.ask("rev-parse", "--verify", self.branch, cwd=self.repository)
            start = [self.branch] if has_branch else ["-b", self.branch, self.base]
            git.run("worktree", "add", "--force", str(self.path), *start, cwd=self.repository)
        (self.path / self.subfolder).mkdir(parents=True, exist_ok=True)
        return self.path / self.subfolder

    @property
    def outputs(self) -> Path:
        """Where `close` leaves what no commit can hold. It exists only if there was any."""
        return self.path.with_name(f"{self.path.name}-outputs")

    def files_changed(self) -> int | None:
        edited = git.ask("diff", "--name-only", "--no-renames", "-z", self.base, cwd=self.path)
        new = git.ask("ls-files", "--others", "--exclude-standard", "-z", cwd=self.path)
        if edited is None or new is None:
            return None
        return len(set(f"{edited}{new}".split("\0")) - {""})

    def change(self) -> dict[str, Any] | None:
        """What `close` has left on the branch."""
        span = f"{self.base}..refs/heads/{self.branch}"
        own = git.ask("rev-list", "--reverse", "--no-merges", span, "--", cwd=self.repository)
        if not (commits := (own or "").split()):
            return None
        made = Commits(commits, commits[-1], self.base, self.branch, is_linear=True)
        return describe(self.repository, made, ())

    def close(self, message: str) -> bool:
        """Commit what is left, remove the worktree, and say whether the branch has anything new."""
        if git.run("status", "--porcelain", "--untracked-files=all", cwd=self.path):
            git.run("add", "--all", cwd=self.path)
            self._commit(message)
        head = git.run("rev-parse", "HEAD", cwd=self.path)
        # A stage may have left the branch.
        git.run("update-ref", f"refs/heads/{self.branch}", head, cwd=self.path)
        self._keep_outputs()
        git.run("worktree", "remove", "--force", str(self.path), cwd=self.repository)
        if head == self.base:
            git.run("branch", "-D", self.branch, cwd=self.repository)
        return head != self.base

    def _keep_outputs(self) -> None:
        """Removing a worktree deletes the files that Git ignores, and any repository inside it."""
        listing = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
        names = git.run(*listing, cwd=self.path).split("\0")
        entries = git.run("ls-files", "-z", "--stage", cwd=self.path).split("\0")
        names += [e.partition("\t")[2] for e in entries if e.startswith(_REPOSITORY_ENTRY)]
        # Git may list a folder and also what it holds. That moves with the folder.
        for name in sorted(filter(None, names)):
            if _is_output(self.path / name):
                make_private_folder((self.outputs / name).parent)
                shutil.move(self.path / name, self.outputs / name)

    def _commit(self, message: str) -> None:
        unset = [name for name in _STAND_IN if not git.ask("config", name, cwd=self.path)]
        settings = [word for name in unset for word in ("-c", f"{name}={_STAND_IN[name]}")]
        git.run(*settings, "commit", "--no-verify", "--no-gpg-sign", "-m", message, cwd=self.path)


def _is_output(path: Path) -> bool:
    if path.name in _REBUILDABLE or (path / "pyvenv.cfg").exists():
        return False
    if path.is_dir() and not path.is_symlink():
        return any(map(_is_output, path.iterdir()))
    return path.exists() or path.is_symlink()
