from datetime import timedelta

import pytest
from django.utils import timezone

from metrics.changes import Changes
from nexusweb.retention.services import expire
from runs.selectors.selection import Selection
from tests.support.reports import report, store
from tests.support.users import make_user, signed_in, text_of

CHANGES = "/api/v1/changes"
URL = "https://github.com/acme/shop/pull/8"


def changed(run_id, *, task="fix", days_ago=0, **change):
    started_at = (timezone.now() - timedelta(days=days_ago)).isoformat()
    fields = {"task": task, "repo": "acme/shop", "started_at": started_at, "labels": {"p": "v7"}}
    return report(run_id, change={"paths": ["<b>calc.py"]} | change, **fields)


def sync(api, place, **found):
    item = api.get(CHANGES, repo="acme/shop").json()["items"][place]
    answer = api.post({"repo": "acme/shop", "items": [{"id": item["id"], **found}]}, CHANGES)
    assert answer.status_code == 200, answer.content


def counts(project, **where):
    return Changes.of(Selection(project, where=where)).by_state


def test_runs_that_share_a_pull_request_or_a_patch_make_one_change(api, project):
    same = {"base": "a" * 40, "patch_id": "b" * 32}
    store(
        project,
        changed("a", pull_request=URL),
        changed("b", **same),
        changed("c", task="x", **same),
    )
    assert counts(project) == {"open": 2}
    sync(api, 1, state="merged", pull_request=URL)
    store(project, changed("d", pull_request=URL), report("review", pr_number=8))
    assert (
        counts(project) == counts(project, task="x") == counts(project, run_id="d") == {"merged": 1}
    )
    assert {*api.run_ids(change="merged")} == {*"abcd"}
    assert api.run("review")["change"] is None


@pytest.mark.django_db(transaction=True)
def test_a_state_survives_further_reports_and_retention(api, project):
    store(project, changed("a", days_ago=20), changed("b", days_ago=20))
    sync(api, 0, state="merged")
    store(project, changed("a", days_ago=20, state="open") | {"revision": 9})
    assert api.run("a")["change"]["state"] == "merged"
    project.run_retention_days = 7
    project.save()
    assert expire(project).runs == 2
    sync(api, 1, state="reverted")
    assert counts(project, **{"label.p": "v7"}) == {"merged": 1, "reverted": 1}


@pytest.mark.django_db(transaction=True)
def test_a_change_that_can_no_longer_be_recognised_is_not_offered_for_closing(api, project):
    store(project, changed("a", days_ago=100))
    assert len(api.get(CHANGES, repo="acme/shop").json()["items"]) == 1
    project.run_retention_days = 7
    project.save()
    expire(project)
    assert api.get(CHANGES, repo="acme/shop").json()["items"] == []


def test_a_sync_cannot_reach_another_repositorys_changes(api, project):
    store(project, changed("a"))
    [item] = api.get(CHANGES, repo="acme/shop").json()["items"]
    api.post({"repo": "acme/other", "items": [{"id": item["id"], "state": "closed"}]}, CHANGES)
    assert counts(project) == {"open": 1}


@pytest.mark.parametrize("warning", ["tests_changed", "tools_failed"])
def test_these_warnings_outweigh_a_passing_check_and_the_page_names_the_files(project, warning):
    doubts = {"verified": True, "warnings": [warning], "changed_tests": ["test_calc.py"]}
    run = store(project, changed("a", pull_request="javascript:alert(1)") | doubts)
    page = signed_in(make_user("ada", is_superuser=True)).get(run.get_absolute_url())
    assert (run.is_verified, run.is_doubtful) == (False, True)
    assert all(words in text_of(page) for words in ("test_calc.py", "<b>calc.py", "nexus sync"))
    assert b'href="javascript' not in page.content


def test_a_run_id_that_is_used_again_keeps_the_work_that_it_builds_on(api):
    base, first, second = "a" * 40, "b" * 40, "c" * 40
    for number, (start, commit) in enumerate([(base, first), (first, second)], 1):
        change = {"base": start, "commits": [commit], "paths": [f"{number}.py", "both.py"]}
        change |= {"lines_added": number, "patch_id": f"{number:032x}"}
        run = api.send(report(invocation=f"step-{number}", revision=number, change=change))
    whole = {"commits": [first, second], "paths": ["1.py", "both.py", "2.py"], "lines_added": 3}
    assert whole.items() <= run["change"].items()
    stated = api.project.git_changes.get().stated
    assert (stated["base"], stated["patch_id"]) == (base, f"{3:032x}")


def test_a_sync_says_nothing_of_a_later_runs_change(api, project):
    earlier = store(project, changed("a", days_ago=1))
    sync(api, 0)
    later = store(project, changed("b"))
    browser = signed_in(make_user("ada", is_superuser=True))
    pages = [text_of(browser.get(run.get_absolute_url())) for run in (earlier, later)]
    assert ["at the last sync" in page for page in pages] == [True, False]
