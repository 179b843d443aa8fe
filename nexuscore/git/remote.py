"""A clone's default branch as the remote has it now, without changing the clone."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from nexuscore import git
from nexuscore.core.errors import GitError

_ASKING_S = 60
_FETCHING_S = 600
_ASIDE = (
    *("--no-write-fetch-head", "--refmap=", "--no-tags", "--no-auto-gc", "--no-prune"),
    *("--no-recurse-submodules", "--no-write-commit-graph"),
)
_NO_PROMPT = {"GIT_TERMINAL_PROMPT": "0"}


@dataclass(frozen=True)
class DefaultBranch:
    name: str
    tip: str
    env: dict[str, str]
    """With these variables, Git also sees the commits that were fetched aside."""
    complete_since: float | None
    """The time from which no commit is missing. None if the remote could not be reached."""


@contextmanager
def default_branch(root: Path) -> Iterator[DefaultBranch]:
    """What a stale clone lacks is fetched to a folder that is thrown away. Raises `GitError`."""
    remotes = git.run("remote", cwd=root).split()
    remote = "origin" if "origin" in remotes else next(iter(remotes), None)
    with git.scratch(root) as env:
        found = _on_remote(root, remote, env) if remote else None
        is_current = bool(found) or not remote
        name, tip = found or _in_clone(root, remote)
        yield DefaultBranch(name, tip, env, _oldest_whole(root, tip, env) if is_current else None)


def _on_remote(root: Path, remote: str, env: dict[str, str]) -> tuple[str, str] | None:
    with suppress(GitError):
        asked = ("ls-remote", "--symref", remote, "HEAD")
        listing = git.run(*asked, cwd=root, env=_NO_PROMPT, timeout_s=_ASKING_S)
        if not (found := re.match(r"ref: refs/heads/(\S+)\tHEAD\n(\w+)", listing)):
            return None
        if git.ask("cat-file", "-e", found[2], cwd=root) is None:
            wanted = (remote, f"refs/heads/{found[1]}")
            git.run(
                "fetch", *_ASIDE, *wanted, cwd=root, env=env | _NO_PROMPT, timeout_s=_FETCHING_S
            )
        return found[1], found[2]
    return None


def _in_clone(root: Path, remote: str | None) -> tuple[str, str]:
    ref = git.default_branch(root, remote or "origin") or (None if remote else "HEAD")
    if not ref:
        raise GitError(f"the default branch is unknown; run `git remote set-head {remote} BRANCH`")
    tip, name = git.run("rev-parse", ref, "--abbrev-ref", ref, cwd=root).split()
    return name.removeprefix(f"{remote}/"), tip


def _oldest_whole(root: Path, tip: str, env: dict[str, str]) -> float:
    """A shallow clone knows nothing of what its oldest commits changed."""
    if git.run("rev-parse", "--is-shallow-repository", cwd=root) != "true":
        return 0
    ends = git.run("rev-list", "--max-parents=0", "--timestamp", tip, "--", cwd=root, env=env)
    return max(int(line.split()[0]) for line in ends.splitlines()) + 1
