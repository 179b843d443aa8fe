import pytest

from nexuscore.git.change import opened_pull_request
from nexuscore.git.checkout import Checkout
from tests.support.repositories import COMMIT, make_remote, run_in

EDIT = "sed -i s/^3$/three/ a; echo new > d"
LATER = f"(cd ../person; echo more >> b; {COMMIT}; git push -q)"


@pytest.fixture
def agent(tmp_path):
    make_remote(tmp_path)
    return tmp_path / "agent"


def change_of(folder, script):
    checkout = Checkout(folder)
    run_in(folder, script)
    return checkout.work().change()


@pytest.mark.parametrize(
    ("script", "branch", "commits"),
    [
        (EDIT, "main", 0),
        (f"{EDIT}; git add -A", "main", 0),
        (f"({EDIT}; echo done) | tee log", "main", 0),
        (f"{EDIT}; {COMMIT}", "main", 1),
        (f"sed -i s/^3$/x/ a; {COMMIT}; sed -i s/x/three/ a; echo new > d; {COMMIT}", "main", 2),
        (f"sed -i s/^3$/x/ a; {COMMIT}; sed -i s/x/three/ a; echo new > d", "main", 1),
        (f"git checkout -qb fix; {EDIT}; {COMMIT}; git checkout -q main", "fix", 1),
        (f"{EDIT}; {COMMIT}; git push -q origin HEAD:refs/heads/fix; git fetch -q", "fix", 1),
        (
            f"git checkout -qb x; {EDIT}; {COMMIT}; git push -q origin x; git checkout -q main; "
            "git branch -qD x",
            "x",
            1,
        ),
        (f"git worktree add -q -b fix ../aside; cd ../aside; {EDIT}; {COMMIT}", "fix", 1),
        (f"{LATER}; git pull -q; {EDIT}; {COMMIT}", "main", 1),
        (f"{EDIT}; {COMMIT}; {LATER}; git pull -q --rebase", "main", 1),
        (f"{EDIT}; {COMMIT}; {LATER}; git pull -q --no-rebase", "main", 1),
    ],
)
def test_the_work_is_found_wherever_it_was_left(agent, script, branch, commits):
    change = change_of(agent, script)
    assert (change["branch"], len(change["commits"]), change["paths"]) == (
        branch,
        commits,
        ["a", "d"],
    )
    assert (change["lines_added"], change["lines_removed"]) == (2, 1)
    run_in(agent.parent, "git clone -q remote other")
    assert (
        change["patch_id"]
        == change_of(
            agent.parent / "other",
            f"git reset -q --hard $(git rev-list --max-parents=0 HEAD); {EDIT}",
        )["patch_id"]
    )


@pytest.mark.parametrize(
    "script",
    [
        "true",
        f"{LATER}; git pull -q",
        f"{LATER}; git fetch -q origin main:review; git checkout -q review",
        f"(cd ../person; echo more >> b; export GIT_COMMITTER_DATE=2020-01-01T00:00Z; {COMMIT}; "
        "git push -q origin HEAD:refs/pull/1/head); git fetch -q origin pull/1/head:review; "
        "git checkout -q review; git fetch -q origin main",
        "git commit -q --allow-empty -m nothing",
        "mkdir __pycache__; touch __pycache__/a.pyc",
        f"cd ../busy; {EDIT}; {COMMIT}",
    ],
)
def test_looking_at_the_work_of_others_is_no_change(agent, script):
    run_in(agent, "git worktree add -q -b other ../busy")
    assert change_of(agent, script) is None


def test_describing_a_change_writes_nothing_to_the_repository(agent):
    checkout = Checkout(agent)
    run_in(agent, f"{EDIT}; printf '\\0' > 'odd \"é\"'; ln -s a link; chmod +x b; rm c")
    listing = "find . -type f -exec cksum {} + | sort"
    before = run_in(agent, listing)
    assert checkout.work().change()["paths"] == ["a", "b", "c", "d", "link", 'odd "é"']
    assert run_in(agent, listing) == before


def test_an_amended_commit_keeps_its_earlier_work_apart(agent):
    run_in(agent, f"git checkout -qb fix; echo earlier >> b; {COMMIT}")
    change = change_of(agent, f"{EDIT}; git add -A; git commit -q --amend --no-edit")
    assert (change["paths"], change["lines_added"]) == (["a", "d"], 2)


def test_files_may_become_folders(agent):
    change = change_of(agent, "for n in a b c; do rm $n; mkdir $n; touch $n/1 $n/2; done")
    assert change["paths"] == [name + end for name in "abc" for end in ("", "/1", "/2")]


def test_the_work_of_a_step_that_has_already_run_is_found(agent):
    change = Checkout.as_of(0, agent).work().change()
    run_in(agent, f"git checkout -qb fix; {EDIT}; {COMMIT}")
    assert (change, Checkout.as_of(0, agent).work().change()["branch"]) == (None, "fix")


@pytest.mark.parametrize(
    ("output", "is_found"),
    [
        ("Creating\n{}\n", True),
        ('{{"aggregated_output":"{}\\n"}}', True),
        ("See {} for the reason\n", False),
        ("{}/files\n", False),
    ],
)
def test_an_address_counts_if_it_is_printed_as_gh_prints_it(output, is_found):
    url = "https://github.com/acme/shop/pull/88"
    assert opened_pull_request(output.format(url), "Acme/Shop") == (url if is_found else None)
    assert opened_pull_request(output.format(url), "acme/other") is None
    assert opened_pull_request(output.format(url), "me/shop") is None


@pytest.mark.parametrize(("then", "commits"), [("true", 0), (COMMIT, 1)])
def test_work_in_a_worktree_inside_the_checkout_is_that_worktrees(agent, then, commits):
    checkout = Checkout(agent)
    run_in(agent, f"git worktree add -q -b fix inner; cd inner; {EDIT}; {then}")
    change = checkout.other_worktree(agent / "inner").work().change()

    assert (change["branch"], change["paths"]) == ("fix", ["a", "d"])
    assert len(change["commits"]) == commits
    assert checkout.work().uncommitted == set()
    assert checkout.other_worktree(agent) is None
    assert checkout.other_worktree(agent.parent / "person") is None
    assert checkout.other_worktree(agent / "gone") is None
