"""The commits that a command made, as opposed to those that it fetched or checked out."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from nexuscore import git
from nexuscore.lazy import regex

BRANCHES, TAGS, REMOTES = "refs/heads/", "refs/tags/", "refs/remotes/"
FETCHING = ("fetch", "pull", "clone")

_MAKES_A_COMMIT = regex(r"commit|cherry-pick|revert|am\b|.*\((?:pick|reword|squash|fixup|cont)")
_REPLAYS = regex(r"rebase|pull")
_REFLOG_ENTRIES = 2000
_MAX_COMMITS = 5000

Refs = Mapping[str, str]


@dataclass(frozen=True)
class Commits:
    own: list[str]
    """Oldest first, without merges."""
    tip: str
    base: str | None
    """The parent of the first, or the older commit that it amends."""
    branch: str | None
    is_linear: bool
    """Nothing else lies between the base and the tip."""


class _Entry(NamedTuple):
    commit: str
    at: int
    authored_at: int
    action: str


def refs_of(root: Path) -> dict[str, str]:
    lines = (git.ask("show-ref", "--head", cwd=root) or "").splitlines()
    return {line.partition(" ")[2]: line.partition(" ")[0] for line in lines}


def refs_at(root: Path, moment: float) -> dict[str, str]:
    """The refs without the commits that HEAD's reflog shows were made since then."""
    made = {entry.commit for entry in _reflog(root, "HEAD", moment) if _is_own(entry, moment)}
    parents = {parent for commit in made for parent in _parents(root, commit)} - made
    kept = {name: commit for name, commit in refs_of(root).items() if commit not in made}
    return kept | {parent: parent for parent in parents}


def _parents(root: Path, commit: str) -> list[str]:
    return (git.ask("rev-parse", f"{commit}^@", cwd=root) or "").split()


def branches_elsewhere(root: Path) -> set[str]:
    """Those that other worktrees have checked out, where other runs may be working."""
    listing = git.ask("worktree", "list", "--porcelain", cwd=root) or ""
    found = re.findall(r"^worktree (.*)\n(?:HEAD .*\n)?branch (.*)", listing, re.MULTILINE)
    return {branch for path, branch in found if Path(path) != root}


def commits_made(
    root: Path, before: Refs, since: float, *, fetched: str = "", elsewhere: set[str]
) -> Commits | None:
    """`before` are the refs at the time `since`, and `fetched` is what FETCH_HEAD has gained.

    The work is at HEAD if that has any, else on a branch that moved, else on one since deleted.
    """
    now = refs_of(root)
    moved = {name: commit for name, commit in now.items() if before.get(name) != commit}
    local = [n for n in moved if n.startswith(BRANCHES) and not _is_anothers(n, elsewhere)]
    log = {name: list(_reflog(root, name, since)) for name in ["HEAD", *local[:20]]}
    made = {e.commit for entries in log.values() for e in entries if _is_own(e, since)}
    visited = [e.commit for e in log["HEAD"] if e.commit in made]
    branches = sorted((moved[name] for name in local), key=lambda tip: tip not in visited)
    tips = [*([now["HEAD"]] if "HEAD" in moved else []), *branches, *visited[:1]]
    if not tips:
        return None
    theirs = _fetched_commits(root, before, moved, since, fetched)
    if fetched:
        # FETCH_HEAD tells only of the last fetch. What earlier ones brought is known by its age.
        theirs.update(_new_commits(root, tips, before.values(), f"--min-age={int(since) - 1}"))
    replayed = {e.commit for entries in log.values() for e in entries if _is_replay(e, since)}
    has_amended = any(entry.action.startswith("commit (amend)") for entry in log["HEAD"])
    for tip in dict.fromkeys(tips):
        new = _new_commits(root, [tip], before.values())
        own = [
            commit
            for commit, parents in new.items()
            if len(parents) < 2
            and commit not in replayed
            and (commit in made or commit not in theirs)
        ]
        if own:
            branch, parents = _branch_at(tip, before, now), new[own[0]]
            began_at = before.get(f"{BRANCHES}{branch}" if branch else "HEAD")
            is_amended = has_amended and began_at and _parents(root, began_at) == parents
            base = began_at if is_amended else next(iter(parents), None)
            return Commits(own, tip, base, branch, is_linear=own == list(new)[-len(own) :])
    return None


def _is_anothers(branch: str, elsewhere: set[str]) -> bool:
    return branch in elsewhere or branch.startswith(f"{BRANCHES}nexus/")


def _is_own(entry: _Entry, since: float) -> bool:
    return bool(_MAKES_A_COMMIT.match(entry.action)) and not _is_replay(entry, since)


def _is_replay(entry: _Entry, since: float) -> bool:
    """A rebase makes new commits of work that is older than the command."""
    is_pick = _REPLAYS.match(entry.action) and _MAKES_A_COMMIT.match(entry.action)
    return bool(is_pick) and entry.authored_at < int(since)


def _reflog(root: Path, ref: str, since: float) -> Iterator[_Entry]:
    """The latest first."""
    options = (f"-{_REFLOG_ENTRIES}", "--date=unix", "--format=%H %gd %at %gs")
    listing = git.ask("reflog", "show", *options, ref, "--", cwd=root) or ""
    for commit, at, authored_at, action in re.findall(
        r"(?m)^(\w+) .*@\{(\d+)\} (\d+) (.*)", listing
    ):
        if int(at) >= int(since):
            yield _Entry(commit, int(at), int(authored_at), action)


def _fetched_commits(root: Path, before: Refs, moved: Refs, since: float, fetched: str) -> set[str]:
    tips = set(re.findall(r"(?m)^[0-9a-f]{40,64}", fetched))
    for name in [name for name in moved if name.startswith(REMOTES) and moved[name] not in tips]:
        entries = list(_reflog(root, name, since))
        tips |= {entry.commit for entry in entries if entry.action.startswith(FETCHING)}
    return set(_new_commits(root, tips, before.values())) if tips else set()


def _new_commits(
    root: Path, tips: Iterable[str], known: Iterable[str], *limits: str
) -> dict[str, list[str]]:
    """With their parents, oldest first."""
    asked = "".join([*(f"{tip}\n" for tip in tips), *(f"^{each}\n" for each in set(known))])
    options = ("--parents", "--topo-order", "--reverse", f"-{_MAX_COMMITS}", "--ignore-missing")
    listing = git.run("rev-list", *options, *limits, "--stdin", cwd=root, input=asked.encode())
    return {commit: parents for commit, *parents in map(str.split, listing.splitlines())}


def _branch_at(tip: str, before: Refs, now: Refs) -> str | None:
    """Its name on the remote if it was pushed, and a new branch before one that existed."""
    at_tip = [name for name, commit in now.items() if commit == tip != before.get(name)]
    named = [n for n in at_tip if n.startswith((REMOTES, BRANCHES)) and not n.endswith("/HEAD")]
    if name := min(named, key=lambda n: (n in before, not n.startswith(REMOTES)), default=None):
        return name.split("/", 3 if name.startswith(REMOTES) else 2)[-1]
    return None
