"""Decide what became of each change, from a branch's history and a forge's pull requests."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from nexuscore.git.change import PULL_REQUEST, joined
from nexuscore.git.history import Commit, History
from nexuscore.git.patches import total
from nexuscore.integration.pull_requests import PullRequest
from nexuscore.reporting.wire import Change, ChangeState

DAYS_TO_ARRIVE = 30
# Between the clock of a runner and that of whoever commits.
CLOCK_SLACK_S = 3600


@dataclass(eq=False)
class RunChange:
    id: int
    started_at: float
    change: Change
    pull_request: PullRequest | None = None
    """As the forge has it."""
    ways: list[list[Commit]] = field(default_factory=list)
    """Each is a set of commits that brought the whole change to the default branch."""

    @property
    def address(self) -> str | None:
        return self.pull_request.url if self.pull_request else self.change.pull_request

    @property
    def patch_id(self) -> int | None:
        return int(self.change.patch_id, 16) if self.change.patch_id else None

    def identities(self) -> list[object]:
        """Runs that share one of these have made one change."""
        same_work = self.change.patch_id and (self.change.base, self.change.patch_id)
        return list(filter(None, [self.address, same_work]))


class Outcome(NamedTuple):
    state: ChangeState
    at: float | None = None
    landed: Sequence[str] = ()


def outcomes(
    runs: Sequence[RunChange], history: History, *, now: float, complete_since: float | None
) -> dict[int, Outcome]:
    """By id, for the changes of which something is known.

    `complete_since` is the time from which `history` surely lacks no commit, if there is one.
    """
    claimed: dict[str, RunChange] = {}
    for run in runs:
        run.ways = list(_ways_by_name(run, history))
        claimed |= {commit.id: run for way in run.ways for commit in way}
    # A nightly job can make the same patch again and again. The last before a merge is its source.
    for run in sorted(runs, key=lambda run: -run.started_at):
        for way in _ways_by_content(run, history):
            if not any(_is_rival(claimed.get(commit.id), run) for commit in way):
                run.ways.append(way)
                for commit in way:
                    claimed.setdefault(commit.id, run)
    _share_squashes(runs, history)
    found: dict[int, Outcome] = {}
    for group in joined(sorted(runs, key=lambda run: run.started_at), RunChange.identities):
        is_complete = complete_since is not None and complete_since <= group[0].started_at
        if outcome := _outcome(group, history, now, is_complete=is_complete):
            found |= dict.fromkeys((run.id for run in group), outcome)
    return found


def _ways_by_name(run: RunChange, history: History) -> Iterator[list[Commit]]:
    """By its commits, by what an earlier sync or the forge found, or by its pull request."""
    change, known = run.change, history.commits
    if change.commits and change.commits[-1] in known:
        yield [known[each] for each in change.commits if each in known]
    merged_as = run.pull_request.commits if run.pull_request else ()
    for listed in (change.landed or (), merged_as):
        if way := [known[each] for each in listed if each in known]:
            yield way
    if named := PULL_REQUEST.fullmatch(run.address or ""):
        sign = "!" if "/-/merge_requests/" in named[0] else "#"
        found = history.of_pull_request(sign + named["number"])
        yield from ([commit] for commit in found if _is_after(commit, run, history))


def _ways_by_content(run: RunChange, history: History) -> Iterator[list[Commit]]:
    """As one commit, as after a squash, or commit by commit, as after a rebase."""

    def later(patch_id: int, paths: Iterable[str] = ()) -> list[Commit]:
        return [c for c in history.with_patch(patch_id, paths) if _is_after(c, run, history)]

    if run.patch_id:
        yield from ([commit] for commit in later(run.patch_id, run.change.paths or ()))
    # The commits are enough: what a run leaves uncommitted beside them is often only its notes.
    patch_ids = [int(each, 16) for each in run.change.patch_ids or ()]
    if (committed := total(patch_ids)) not in (0, run.patch_id):
        yield from ([commit] for commit in later(committed))
    picked = [later(each) for each in patch_ids]
    if len(picked) > 1 and all(picked):
        yield [each[-1] for each in picked]


def _is_after(commit: Commit, run: RunChange, history: History) -> bool:
    base = history.commits.get(run.change.base or "")
    is_after_base = not base or base.arrival is not None or commit.place > base.place
    return is_after_base and commit.arrived_at >= run.started_at - CLOCK_SLACK_S


def _is_rival(other: RunChange | None, run: RunChange) -> bool:
    is_alike = other is not None and other is not run and other.patch_id == run.patch_id
    return bool(is_alike and other and not set(other.identities()) & set(run.identities()))


def _share_squashes(runs: Sequence[RunChange], history: History) -> None:
    """A squash of a whole branch holds the work of each run that built on another's."""
    by_commit = {commit: run for run in runs for commit in run.change.commits or ()}
    for run in runs:
        whole = run.change.branch_patch_id
        found = history.with_patch(int(whole, 16)) if whole else []
        ways = [[commit] for commit in found if _is_after(commit, run, history)]
        earlier: RunChange | None = run
        seen = set()
        while ways and earlier and earlier not in seen:
            seen.add(earlier)
            earlier.ways += ways
            earlier = by_commit.get(earlier.change.base or "")


def _outcome(
    group: Sequence[RunChange], history: History, now: float, *, is_complete: bool
) -> Outcome | None:
    """None leaves the state as it is. A history with gaps can show a merge, but no absence."""
    states = {run.change.state for run in group}
    ways = [(run, way) for run in group for way in run.ways]
    if ways:
        outcome = _in_history(ways, history)
        may_have_missed_it = "reverted" in states and not is_complete
        return None if outcome.state == "merged" and may_have_missed_it else outcome
    if states & {"merged", "reverted"}:
        return None
    asked = next((run.pull_request for run in reversed(group) if run.pull_request), None)
    if asked and asked.state != "open":
        return Outcome(asked.state, asked.ended_at, asked.commits)
    due = group[-1].started_at + DAYS_TO_ARRIVE * 86400
    if now >= due:
        return Outcome("closed", due) if is_complete else None
    return Outcome("open") if asked else None


def _in_history(ways: Sequence[tuple[RunChange, list[Commit]]], history: History) -> Outcome:
    landed = list(dict.fromkeys(commit.id for commit in ways[0][1]))
    undone_at = [_undone_at(run, way, history) for run, way in ways]
    standing = [way for (_, way), at in zip(ways, undone_at, strict=True) if not at]
    if not standing:
        return Outcome("reverted", max(undone_at), landed)
    return Outcome("merged", min(max(c.arrived_at for c in way) for way in standing), landed)


def _undone_at(run: RunChange, way: list[Commit], history: History) -> int:
    """When all of these commits had been undone, or 0. One commit can also undo them together."""
    if all(commit.is_undone for commit in way):
        return max(commit.undone_at() for commit in way)
    last = max(commit.place for commit in way)
    opposite = (
        history.with_patch(total([-run.patch_id]), run.change.paths or ()) if run.patch_id else []
    )
    return next((c.arrived_at for c in opposite if c.place > last and not c.is_undone), 0)
