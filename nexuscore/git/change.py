"""Describe what a run left in Git, as a report's `change`."""

import re
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from nexuscore import git
from nexuscore.core.errors import GitError
from nexuscore.git.commits import Commits
from nexuscore.git.patches import Patch, as_text, patches_between, uncommitted_patch
from nexuscore.lazy import regex

Change = dict[str, Any]
T = TypeVar("T")

MAX_PATHS = 1000
MAX_COMMITS = 250
# More uncommitted work than this is listed but not read, so that the run's end stays quick.
_MAX_READ_BYTES = 64 * 1024 * 1024
_PULL_REQUEST = r"https?://[\w.:-]+/(?P<repo>[\w./-]+?)(?:/pull|/-/merge_requests)/(?P<number>\d+)"
# As `gh pr create` and `glab mr create` print it: on a line of its own, perhaps inside JSON.
_PRINTED = regex(rf'(?:^|\\n|")[ \t]*(?P<url>{_PULL_REQUEST})(?=[ \t]*(?:$|\\n))', re.MULTILINE)
PULL_REQUEST = regex(_PULL_REQUEST)


def describe(root: Path, commits: Commits | None, uncommitted: Collection[str]) -> Change | None:
    """None if the run changed nothing, or Git cannot say."""
    with suppress(GitError, OSError):
        return _described(root, commits, uncommitted)
    return None


def _described(root: Path, commits: Commits | None, uncommitted: Collection[str]) -> Change | None:
    if not (commits or uncommitted):
        return None
    head = git.ask("rev-parse", "--verify", "HEAD", cwd=root)
    own = commits.own if commits else []
    patches = [patch for _, patch in patches_between(((each, None) for each in own), root)]
    readable = uncommitted if _is_small(root, uncommitted) else ()
    if commits and commits.is_linear and commits.tip == head and readable:
        whole = uncommitted_patch(readable, commits.base, root)
    else:
        whole = _committed(root, commits, patches)
        whole += uncommitted_patch(readable, head, root) if readable else Patch()
    if not (paths := sorted(whole.ids.keys() | (() if readable else uncommitted))):
        return None
    change: Change = {
        "branch": commits.branch if commits else None,
        "base": commits.base if commits else head,
        "commits": own[-MAX_COMMITS:],
        "paths": paths[:MAX_PATHS],
        "patch_ids": [text for patch in patches[-MAX_COMMITS:] if (text := as_text(patch.id()))],
    }
    if not commits or (commits.tip == head and not commits.branch):
        change["branch"] = git.ask("branch", "--show-current", cwd=root) or None
    if readable or not uncommitted:
        earlier = _earlier_on_branch(root, commits.base if commits else head)
        change |= {"lines_added": whole.added, "lines_removed": whole.removed}
        change["patch_id"] = as_text(whole.id())
        change["branch_patch_id"] = as_text((earlier + whole).id()) if earlier.ids else None
    return change


def _committed(root: Path, commits: Commits | None, patches: list[Patch]) -> Patch:
    """A line that two commits edit counts once, if they can be seen as one patch."""
    if commits and commits.is_linear and commits.base:
        return dict(patches_between([(commits.tip, commits.base)], root))[commits.tip]
    return sum(patches, Patch())


def _is_small(root: Path, paths: Collection[str]) -> bool:
    if len(paths) > MAX_PATHS:
        return False
    size = 0
    for path in paths:
        with suppress(OSError):
            size += (root / path).lstat().st_size
    return size <= _MAX_READ_BYTES


def _earlier_on_branch(root: Path, base: str | None) -> Patch:
    """What the branch held before the run, which a squash would join with the run's work."""
    default = git.default_branch(root)
    fork = base and default and git.ask("merge-base", base, default, cwd=root)
    if not (base and fork) or fork == base:
        return Patch()
    try:
        return dict(patches_between([(base, fork)], root))[base]
    except GitError:
        return Patch()


def joined(items: Iterable[T], identities: Callable[[T], Iterable[object]]) -> list[list[T]]:
    """Group the runs that made one change: those that share an identity, even through others."""
    items = list(items)
    parents = list(range(len(items)))

    def root(place: int) -> int:
        while parents[place] != place:
            parents[place] = parents[parents[place]]
            place = parents[place]
        return place

    first: dict[object, int] = {}
    for place, item in enumerate(items):
        for identity in identities(item):
            parents[root(place)] = root(first.setdefault(identity, place))
    groups: dict[int, list[T]] = {}
    for place, item in enumerate(items):
        groups.setdefault(root(place), []).append(item)
    return list(groups.values())


def opened_pull_request(output: str, repo: str | None) -> str | None:
    """The last address of one of this repository's that a command has printed by itself."""
    if "/pull/" not in output and "/merge_requests/" not in output:
        return None
    found = [each for each in _PRINTED.finditer(output) if not repo or is_in_repo(each, repo)]
    return found[-1]["url"] if found else None


def is_in_repo(pull_request: re.Match[str], repo: str) -> bool:
    """A forge ignores letter case, and may be served under a path of its own."""
    return f"/{pull_request['repo']}".lower().endswith(f"/{repo}".lower())
