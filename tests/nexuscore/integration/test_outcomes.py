"""What became of a change, from real Git alone."""

import time

import pytest

from nexuscore.git.checkout import Checkout
from nexuscore.git.history import History
from nexuscore.git.remote import default_branch
from nexuscore.integration.outcomes import RunChange, outcomes
from nexuscore.reporting.wire import Change
from tests.support.repositories import COMMIT, make_remote, run_in

TWO_COMMITS = f"""git checkout -qb fix; sed -i s/^3$/three/ a; {COMMIT}
    echo new > d; sed -i s/^three$/Three/ a; {COMMIT}; git push -q origin fix"""
# The default branch moves first, and in the very next line.
MOVES = f"git fetch -q; sed -i s/^5$/five/ a; {COMMIT}"
MERGE = "git merge -q --no-ff --no-edit origin/fix"
SQUASH = "git merge -q --squash origin/fix; git commit -qm 'Fix it (#8)'"
REBASE = "git cherry-pick main..origin/fix"
REVERT = "git revert --no-edit HEAD"
DAY_S = 86400


class Story:
    def __init__(self, folder):
        self.folder, self.runs = folder, []
        make_remote(folder)

    def agent(self, script, *, days_ago=0, **stated):
        checkout = Checkout(self.folder / "agent")
        run_in(self.folder / "agent", script)
        change = Change(**checkout.work().change() | {"state": "open"} | stated)
        self.runs.append(RunChange(len(self.runs), time.time() - days_ago * DAY_S, change))

    def person(self, script):
        run_in(self.folder / "person", f"({script}) >/dev/null 2>&1; git push -q")

    def clone(self, options=""):
        run_in(self.folder, f"git clone -q --single-branch {options} file://$PWD/remote fresh")

    def states(self):
        if not (root := self.folder / "fresh").exists():
            self.clone()
        paths = {path for run in self.runs for path in run.change.paths}
        with default_branch(root) as branch:
            history = History(root, branch.tip, 0, paths, env=branch.env)
        found = outcomes(self.runs, history, now=time.time(), complete_since=branch.complete_since)
        return [found[run.id].state if run.id in found else run.change.state for run in self.runs]


@pytest.fixture
def story(tmp_path):
    return Story(tmp_path)


@pytest.mark.parametrize(
    ("script", "state"),
    [
        (MOVES, "open"),
        ("git fetch -q; git merge -q --ff-only origin/fix", "merged"),
        (f"{MOVES}; {MERGE}", "merged"),
        (f"{MOVES}; {REBASE}", "merged"),
        (f"{MOVES}; git cherry-pick origin/fix~", "open"),
        (f"{MOVES}; {SQUASH}; sed -i s/Three/3!/ a; {COMMIT}", "merged"),
        (f"{MOVES}; git merge -q --squash origin/fix; echo note >> c; {COMMIT}", "merged"),
        (f"{MOVES}; {SQUASH}; {REVERT}", "reverted"),
        (f"{MOVES}; {SQUASH}; git revert -n HEAD; echo why >> c; {COMMIT}", "reverted"),
        (f"{MOVES}; {SQUASH}; rm d; git commit -qam 'Revert \"Fix it (#8)\" (#9)'", "reverted"),
        (f"{MOVES}; {MERGE}; {REVERT} -m 1", "reverted"),
        (f"{MOVES}; {REBASE}; {REVERT} HEAD~", "reverted"),
        (f"{MOVES}; {REBASE}; git revert -n HEAD HEAD~; {COMMIT}", "reverted"),
        (f"{MOVES}; {REBASE}; {REVERT}", "merged"),
        (f"{MOVES}; {SQUASH}; {REVERT}; {REVERT}", "merged"),
        (f"{MOVES}; {MERGE}; {REVERT} -m 1; {REVERT}", "merged"),
        (f"{MOVES}; {SQUASH}; {REVERT}; {REVERT}; {REVERT}", "reverted"),
        (
            f"{MOVES}; {MERGE}; git checkout -qb undo; {REVERT} -m 1; git checkout -q main; "
            f"git merge -q --no-ff --no-edit undo; {REVERT} -m 1",
            "merged",
        ),
    ],
)
def test_a_fresh_clone_tells_the_state(story, script, state):
    story.agent(TWO_COMMITS)
    story.person(f"{script}; git push -q origin :fix")
    assert story.states() == [state]


def test_work_that_a_later_step_commits_is_recognised(story):
    story.agent("echo fix >> a; printf '\\0\\1' > image")
    run_in(story.folder / "agent", f"echo note >> c; {COMMIT}; git push -q")
    assert story.states() == ["merged"]


@pytest.mark.parametrize("method", [MERGE, SQUASH, REBASE])
def test_a_file_left_beside_the_commits_does_not_hide_their_merge(story, method):
    story.agent(f"{TWO_COMMITS}; echo done > notes")
    story.person(f"{MOVES}; {method}")
    assert story.states() == ["merged"]


@pytest.mark.parametrize(
    ("message", "state"), [("Other (#8)", "open"), ("See merge request acme/shop!8", "merged")]
)
def test_an_issue_on_gitlab_is_not_the_merge_request_of_its_number(story, message, state):
    story.agent(TWO_COMMITS, pull_request="https://gitlab.com/acme/shop/-/merge_requests/8")
    story.person(f"echo other >> b; git commit -qam '{message}'")
    assert story.states() == [state]


def test_a_squash_merges_each_run_that_worked_on_the_branch(story):
    story.agent(TWO_COMMITS)
    story.agent(f"sed -i s/Three/III/ a; {COMMIT}; git push -q origin fix")
    story.person(f"{MOVES}; {SQUASH}")
    assert story.states() == ["merged", "merged"]


def test_of_the_same_patch_made_night_after_night_only_the_last_was_merged(story):
    story.agent("echo bump >> a", days_ago=1)
    story.person(f"echo other >> b; {COMMIT}")
    run_in(story.folder / "agent", "git checkout -q a; git pull -q")
    story.agent("echo bump >> a")
    run_in(story.folder / "agent", f"{COMMIT}; git push -q")
    assert story.states() == ["open", "merged"]


def test_a_change_is_closed_after_thirty_days_and_a_later_merge_still_counts(story):
    story.agent(TWO_COMMITS, days_ago=31)
    assert story.states() == ["closed"]
    story.runs[0].change.state = "closed"
    story.person(f"{MOVES}; {SQUASH}")
    listing = "find . -type f -exec cksum {} + | sort"
    before = run_in(story.folder / "fresh", listing)
    assert story.states() == ["merged"]
    assert run_in(story.folder / "fresh", listing) == before


@pytest.mark.parametrize("clone", ["shallow", "stale"])
def test_a_clone_with_gaps_closes_nothing(story, clone):
    story.agent(TWO_COMMITS, days_ago=31)
    if clone == "stale":
        story.clone()
        run_in(story.folder / "fresh", "git remote set-url origin /no/such/remote")
    story.person(f"{MOVES}; {SQUASH}; echo later >> c; {COMMIT}")
    if clone == "shallow":
        story.clone("--depth=1")
    assert story.states() == ["open"]
