"""Real Claude Code makes five changes, and the page tells what became of each."""

import shlex
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from tests.real_agents.isolation import COMMANDS, run_isolated
from tests.support.browser import sign_in
from tests.support.commands import Workspace
from tests.support.forge import REPO, GitHub
from tests.support.repositories import COMMIT, GIT_ENV, make_remote, run_in

pytestmark = pytest.mark.agents

NAMES = ("merged", "squashed", "reverted", "closed", "open")
PEOPLE = f"""
git fetch -q
git merge -q --no-ff -m merge origin/merged
git merge -q --squash origin/squashed; {COMMIT}
git merge -q --squash origin/reverted; {COMMIT}; git revert --no-edit HEAD
git push -q; git push -q origin :merged :squashed :reverted
"""


def agents_reports(home):
    """The last report of each run. The sixth run fails, and changes nothing."""
    make_remote(home)
    run = f"nexus run --task fix --run-id $name -- {shlex.join(COMMANDS['claude'])}"
    lines = f"cd ../agent; for name in {' '.join(NAMES)} failed; do {run}; done"
    script = []
    for name in NAMES:
        work = f"git checkout -qb {name}; echo {name} > {name}.txt; {COMMIT}"
        script += [f"run {work}; git push -q origin {name}; git checkout -q main", "say Done"]
    run_in(home / "agent", "git remote set-url origin ../remote")
    script += ["run true", "401"]
    outcome = run_isolated(home, ["sh", "-c", lines], script, env={"NEXUS_REPO": REPO}, limit_s=300)
    return list({report["run_id"]: report for report in outcome.reports}.values())


def test_five_changes_end_five_ways_and_the_page_agrees_with_git(tmp_path, site, page):
    reports, token = agents_reports(tmp_path), site.token("to-the-end")
    for report in reports:
        site.post("/api/v1/runs", token, report).raise_for_status()
    person = tmp_path / "person"
    run_in(person, PEOPLE)
    run_in(tmp_path, "git clone -q remote fresh")
    work = Workspace(tmp_path / "fresh")
    work.env |= GIT_ENV | {"NEXUS_URL": site.url, "NEXUS_TOKEN": token}
    now = datetime.now(UTC).isoformat()
    with GitHub() as forge:
        commits = [run_in(person, "git rev-parse origin/closed")]
        times = dict.fromkeys(("created_at", "updated_at", "closed_at"), now)
        forge.pulls = [{"number": 4, "branch": "closed", "commits": commits, "times": times}]
        work.env |= forge.env
        synced = work.nexus("sync")
    assert synced.returncode == 0, synced.stderr

    runs = site.get("/api/v1/runs", token).json()["items"]
    assert {run["run_id"]: run["change"] and run["change"]["state"] for run in runs} == {
        **{name: name for name in NAMES},
        "squashed": "merged",
        "failed": None,
    }

    # Counted from Git, the forge and the runs' own costs.
    there = len(run_in(person, "git ls-files '*.txt'").split())
    arrived = len({*run_in(person, "git log --format= --name-only main -- '*.txt'").split()})
    decided = arrived + len(forge.pulls)
    assert all(run["cost_usd"] for run in runs)
    each = sum(run["cost_usd"] for run in runs) / there
    assert (there, arrived, decided) == (2, 3, 4)

    sign_in(page, site)
    page.goto(f"{site.url}/projects/to-the-end/")
    funnel = " ".join(page.locator("#funnel").inner_text().split())
    assert f"Runs 6 Succeeded 5 Made a change 5 Merged {arrived} Still there {there}" in funnel
    assert f"Merge rate {there / decided:.0%} {there} of {decided}" in funnel
    assert f"Cost of a merged change ${each:.4f}" in funnel
    assert f"{REPO} was last synced on" in funnel
    page.get_by_role("link", name="1 reverted").click()
    expect(page.locator(".row-link")).to_have_text(["reverted"])
