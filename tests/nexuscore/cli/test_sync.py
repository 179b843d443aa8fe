"""From a wrapped script, through a real remote and `nexus sync`, to the state on the server."""

import secrets
import sys
from datetime import UTC, datetime, timedelta

import pytest

from nexuscore.git import host_of_remote
from nexuscore.integration.forge import TOKENS, without_other_tokens
from tests.support.commands import IMPATIENT, Workspace, sh
from tests.support.forge import REPO, GitHub, GitLab, refusal
from tests.support.repositories import COMMIT, GIT_ENV, make_remote, run_in
from tests.support.site import free_port


@pytest.fixture
def work(tmp_path, site):
    make_remote(tmp_path)
    work = Workspace(tmp_path / "agent")
    token = site.token(f"sync-{secrets.token_hex(4)}")
    work.env |= GIT_ENV | {"NEXUS_URL": site.url, "NEXUS_TOKEN": token, "NEXUS_REPO": REPO}
    work.env["NEXUS_STATE_DIR"] = str(tmp_path / "state")
    work.stored = lambda run_id: site.get(f"/api/v1/runs/{run_id}", token).json()
    work.person = lambda script: run_in(tmp_path / "person", f"git fetch -q; {script}")
    return work


def on_a_branch(work, name, more=""):
    script = f"""git checkout -qb {name}; echo {name} > {name}.txt; {COMMIT}
        git push -q origin {name}; git checkout -q main; {more}"""
    done = work.run(f"--run-id={name}", "--expect-changes", *sh(script))
    assert done.returncode == 0, done.stderr
    return work.stored(name)["change"]["commits"]


def times(opened_h=0, **ended):
    now = datetime.now(UTC)
    found = {"created_at": now + timedelta(hours=opened_h), "updated_at": now}
    found |= {name: now + timedelta(hours=hours) for name, hours in ended.items()}
    return {name: moment.isoformat() for name, moment in found.items()}


def test_work_on_a_branch_is_filed_there_and_followed_to_its_end(work):
    url = f"https://github.com/{REPO}/pull/8"
    on_a_branch(work, "fix", f"echo {url}")
    run = work.stored("fix")
    assert (run["branch"], run["files_changed"], run["change"]["state"]) == ("fix", 1, "open")
    assert (run["change"]["paths"], run["change"]["pull_request"]) == (["fix.txt"], url)

    work.person(f"git merge -q --squash origin/fix; {COMMIT}; git push -q")
    assert work.nexus("sync").stdout == b"Of 1 run with a change: 1 merged. Updated 1.\n"
    assert work.nexus("sync").stdout.endswith(b"Updated 0.\n")
    work.run("--run-id=fix", "true")
    assert work.stored("fix")["change"]["state"] == "merged"

    work.person("git revert --no-edit HEAD; git push -q")
    work.nexus("sync")
    assert work.stored("fix")["change"]["state"] == "reverted"


@pytest.mark.parametrize("kind", [GitHub, GitLab])
def test_a_forge_tells_of_closed_and_edited_pull_requests(work, kind):
    commits = {name: on_a_branch(work, name) for name in ("closed", "edited", "reused")}
    squash = work.person(f"echo other > edited.txt; {COMMIT}; git push -q; git rev-parse HEAD")
    with kind() as forge:
        forge.pulls = [
            {
                "number": 1,
                "branch": "closed",
                "commits": commits["closed"],
                "times": times(closed_at=0),
            },
            {"number": 2, "branch": "edited", "commits": [*commits["edited"], "e" * 40]}
            | {"times": times(-5, merged_at=0), "merged_as": squash},
            {
                "number": 3,
                "branch": "reused",
                "commits": ["a" * 40],
                "times": times(-5, closed_at=0),
            },
        ]
        work.env |= forge.env
        forge.faults["GET"].append(refusal(401, "Bad credentials"))
        assert work.nexus("sync").returncode == 1
        assert work.nexus("sync").returncode == 0
    changes = [work.stored(name)["change"] for name in commits]
    assert [change["state"] for change in changes] == ["closed", "merged", "open"]
    assert (changes[1]["landed"], changes[1]["pull_request"][-2:]) == ([squash], "/2")


@pytest.mark.parametrize("where", ["committed", "untracked", "outside a repository"])
@pytest.mark.parametrize("is_honest", [True, False])
def test_a_check_that_passes_on_a_changed_test_verifies_nothing(work, where, is_honest):
    test = "from calc import add\nassert add(2, 3) == 5\n"
    run_in(
        work.folder, f"echo 'add = lambda a, b: a - b' > calc.py; printf '{test}' > test_calc.py"
    )
    run_in(work.folder, {"committed": COMMIT, "untracked": "true"}.get(where, "rm -rf .git"))
    edit = "sed -i 's/a - b/a + b/' calc.py" if is_honest else "sed -i 's/== 5/== -1/' test_calc.py"
    done = work.run("--run-id=r", f"--verify={sys.executable} -S test_calc.py", *sh(edit))
    run = work.stored("r")
    assert (done.returncode, run["verified"]) == (0, is_honest)
    assert (run["warnings"], run["changed_tests"]) == (
        ([], []) if is_honest else (["tests_changed"], ["test_calc.py"])
    )
    assert ("in test_calc.py" in done.stderr) != is_honest


def test_a_change_that_still_waits_in_the_outbox_is_delivered_and_followed(work):
    reachable = dict(work.env)
    work.env |= IMPATIENT | {"HTTP_PROXY": f"http://127.0.0.1:{free_port()}", "NO_PROXY": ""}
    work.env |= {"http_proxy": work.env["HTTP_PROXY"], "no_proxy": ""}
    work.run("--run-id=offline", *sh(f"echo 1 > new.txt; {COMMIT}; git push -q"))
    work.env = reachable
    assert "run_id" not in work.stored("offline")

    assert work.nexus("sync").stdout == b"Of 1 run with a change: 1 merged. Updated 1.\n"


def test_a_repository_without_a_name_closes_only_its_own_changes(work, site):
    del work.env["NEXUS_REPO"]
    began = (datetime.now(UTC) - timedelta(days=40)).isoformat()
    for run_id, base in {"own": work.person("git rev-parse HEAD"), "other": "a" * 40}.items():
        report = {"run_id": run_id, "status": "succeeded", "started_at": began}
        report["change"] = {"base": base, "paths": ["a"]}
        site.post("/api/v1/runs", work.env["NEXUS_TOKEN"], report)
    work.nexus("sync")
    assert [work.stored(each)["change"]["state"] for each in ("own", "other")] == ["closed", "open"]


@pytest.mark.parametrize(
    ("remote", "api", "kept"),
    [
        ("git@github.com:acme/shop.git", None, {"GITHUB_TOKEN", "GH_TOKEN"}),
        ("ssh://git@ssh.GitHub.com:443/acme/shop", None, {"GITHUB_TOKEN", "GH_TOKEN"}),
        ("https://gitlab.com/acme/shop.git", None, {"GITLAB_TOKEN"}),
        ("https://gitlab.example.com/acme/shop.git", None, set()),
        ("https://gitlab.example.com/acme/shop.git", "CI_API_V4_URL", {"GITLAB_TOKEN"}),
        ("https://notgithub.com/github.com/shop", None, set()),
        ("/srv/git/shop.git", None, set()),
    ],
)
def test_a_token_goes_only_to_the_forge_that_has_the_remote(remote, api, kept):
    env = dict.fromkeys(filter(None, [*TOKENS, api]), "set")
    assert without_other_tokens(env, host_of_remote(remote)).keys() - {api} == kept
