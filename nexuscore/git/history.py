"""The recent history of a default branch, and what it says became of a change."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from nexuscore import git
from nexuscore.git.patches import Patch, patches_between, total, unquoted
from nexuscore.lazy import regex

Progress = Callable[[int, int], object]

_REVERTED_COMMIT = regex(r"This reverts commit ([0-9a-f]{40,64})")
_REVERTED_NUMBER = regex(
    r"^(?:Reverts (?:[\w./-]+)?|This reverts merge request |Revert \".*\((?=#\d+\)\"))([#!]\d+)",
    re.MULTILINE,
)
# How a forge names the pull request in the commit that it makes.
_OWN_NUMBER = regex(
    r"\AMerge pull request (#\d+)|\A.*\((#\d+)\)$|^See merge request \S*(!\d+)", re.MULTILINE
)


@dataclass(eq=False)
class Commit:
    id: str
    at: int
    parents: list[str]
    message: str
    place: int = 0
    """In the order in which the commits reached the branch."""
    arrival: "Commit | None" = None
    """The merge that brought it, unless it was made on the branch itself."""
    patch: Patch = field(default_factory=Patch)
    """Against its first parent. It is only read if it touches a path that is asked about."""
    undone_by: list["Commit"] = field(default_factory=list)
    is_undone: bool = False

    @property
    def arrived_at(self) -> int:
        return (self.arrival or self).at

    @property
    def number(self) -> str | None:
        """With its sign, since on GitLab `!8` is a merge request and `#8` an unrelated issue."""
        found = _OWN_NUMBER.search(self.message)
        return found[found.lastindex or 0] if found else None

    def undone_at(self) -> int:
        ways = [*self.undone_by, *(self.arrival.undone_by if self.arrival else ())]
        return min((each.arrived_at for each in ways if not each.is_undone), default=0)


class History:
    """The commits that reached `tip` since a time. Only patches that touch `paths` are read."""

    def __init__(
        self,
        cwd: Path,
        tip: str,
        since: float,
        paths: Collection[str],
        *,
        env: Mapping[str, str] | None = None,
        progress: Progress = lambda done, of: None,
    ) -> None:
        self._cwd, self._env = cwd, env
        self.commits = _in_order_of_arrival(dict(self._log(tip, since)), tip)
        self._by_patch: dict[int, list[Commit]] = defaultdict(list)
        self._by_path: dict[str, list[Commit]] = defaultdict(list)
        self._by_number: dict[str, list[Commit]] = defaultdict(list)
        self._by_part: dict[frozenset[str], dict[int, list[Commit]]] = {}
        self._read_patches(paths, progress)
        self._link_reverts()

    def with_patch(self, patch_id: int, paths: Iterable[str] = ()) -> list[Commit]:
        """The commits that are this patch, or that do just this to `paths` among other things."""
        found = [
            *self._by_patch.get(patch_id, ()),
            *self._parts(frozenset(paths)).get(patch_id, ()),
        ]
        return sorted(set(found), key=lambda commit: commit.place)

    def of_pull_request(self, number: str) -> list[Commit]:
        return self._by_number.get(number, [])

    def _parts(self, paths: frozenset[str]) -> dict[int, list[Commit]]:
        if paths not in self._by_part:
            found = self._by_part.setdefault(paths, defaultdict(list))
            for commit in min((self._by_path.get(path, []) for path in paths), key=len, default=[]):
                found[commit.patch.id(paths)].append(commit)
        return self._by_part[paths]

    def _log(self, tip: str, since: float) -> Iterator[tuple[str, Commit]]:
        options = ("-z", "--format=%H %ct %P%n%B", f"--max-age={int(since)}", "--encoding=UTF-8")
        listing = git.run("log", *options, tip, "--", cwd=self._cwd, env=self._env)
        for entry in filter(None, listing.split("\0")):
            head, _, message = entry.partition("\n")
            commit, at, *parents = head.split()
            yield commit, Commit(commit, int(at), parents, message)

    def _read_patches(self, paths: Collection[str], progress: Progress) -> None:
        # The oldest commit of a shallow clone seems to add every file. A merge into a side branch
        # repeats what the default branch has.
        own = (c for c in self.commits.values() if len(c.parents) == 1 or not c.arrival)
        pairs = {commit.id: commit.parents[0] for commit in own if commit.parents}
        touching = [(each, pairs[each]) for each in self._touching(pairs, paths)]
        for done, (each, patch) in enumerate(patches_between(touching, self._cwd, self._env), 1):
            (commit := self.commits[each]).patch = patch
            self._by_patch[patch.id()].append(commit)
            for path in patch.ids:
                self._by_path[path].append(commit)
            progress(done, len(touching))

    def _touching(self, pairs: Mapping[str, str], paths: Collection[str]) -> list[str]:
        asked = "".join(f"{commit} {parent}\n" for commit, parent in pairs.items()).encode()
        arguments = ("diff-tree", "--stdin", "-r", "--raw", "--no-renames")
        commit, found = "", {}
        for line in git.lines(*arguments, cwd=self._cwd, input=asked, env=self._env):
            if not line.startswith(b":"):
                commit = line.decode().strip()
            elif unquoted(line[:-1].partition(b"\t")[2]) in paths:
                found[commit] = True
        return list(found)

    def _link_reverts(self) -> None:
        """A revert names what it undoes, or is its opposite. It counts unless undone itself."""
        for commit in self.commits.values():
            if (number := commit.number) is not None:
                self._by_number[number].append(commit)
        for commit in self.commits.values():
            for earlier in self._undone_by(commit):
                if earlier.place < commit.place and commit is not earlier.arrival:
                    earlier.undone_by.append(commit)
        for commit in reversed(self.commits.values()):
            by_arrival = bool(commit.arrival and commit.arrival.is_undone)
            commit.is_undone = by_arrival or any(not each.is_undone for each in commit.undone_by)

    def _undone_by(self, commit: Commit) -> Iterator[Commit]:
        if "evert" in commit.message:
            named = map(self.commits.get, _REVERTED_COMMIT.findall(commit.message))
            yield from filter(None, named)
            # The title of a revert's revert quotes the first pull request too.
            is_twice = commit.message.startswith('Revert "Revert "')
            for number in _REVERTED_NUMBER.findall(commit.message):
                found = self.of_pull_request(number)
                yield from (c for c in found if not is_twice or c.message.startswith("Revert"))
        if patch_id := commit.patch.id():
            # Of many that are alike, as when a setting goes back and forth, the latest matter.
            opposite = self._by_patch.get(total([-patch_id]), [])
            yield from [each for each in opposite if each.place < commit.place][-2:]


def _in_order_of_arrival(commits: dict[str, Commit], tip: str) -> dict[str, Commit]:
    """Each commit of the branch itself comes after those that it merged."""
    mainline = []
    while tip in commits:
        mainline.append(commits[tip])
        tip = next(iter(commits[tip].parents), "")
    ordered: dict[str, Commit] = {}
    for arrival in reversed(mainline):
        pending = [arrival]
        while pending:
            parents = (p for p in pending[-1].parents if p in commits and p not in ordered)
            if parent := next(parents, None):
                pending.append(commits[parent])
                continue
            commit = pending.pop()
            commit.place, commit.arrival = len(ordered), None if commit is arrival else arrival
            ordered[commit.id] = commit
    return ordered
