"""What became of the runs' changes, and what they cost, wherever that is shown."""

import csv
import io
from datetime import timedelta

import pytest

from metrics.rollups.update import fold
from nexusweb.retention.services import expire
from runs.days import today
from runs.selectors.urls import month_starts
from tests.support.pages import lister, runs_on
from tests.support.reports import make_project, store

PAGE = "/projects/demo/"
FIGURES = {"open": 1, "merged": 2, "reverted": 1, "closed": 1, "merge_rate": 0.5}


def change(pull, state=None, day=8, **fields):
    stated = {"pull_request": f"https://git.example/shop/pull/{pull}", "state": state}
    fields = {"task": "fix", "repo": "acme/shop", "cost_usd": 1, "model": "a"} | fields
    return runs_on(day, succeeded=1, change=stated, **fields)[0]


@pytest.fixture
def history(project):
    """Six runs make five changes. The task costs $10 with its failure, and another task $50."""
    fates = [(1, "merged"), (1, "merged"), (2, "merged"), (3, "reverted"), (4, "closed")]
    store(project, *(change(*each) for each in fates), change(5, model="b"))
    store(project, *runs_on(8, failures=1, task="fix", cost_usd=4, model="a"))
    store(project, *runs_on(8, succeeded=2, task="review", cost_usd=25, model="a"))


def test_each_number_of_the_funnel_leads_to_its_runs(history, show, viewer):
    page, listed = show(PAGE), lister(viewer)
    links = dict(page.links)
    for text in ("Runs 9", "Succeeded 8", "Made a change 6", "Merged 4", "Still there 3"):
        assert len(listed(links[text])) == int(text[-1])
    assert "Merge rate 50% 2 of 4" in page.text
    assert "6 runs made 5 changes" in page.text
    assert "they made 2 changes" in markup_of(viewer, links["Still there 3"])
    assert sum(run.cost_usd for run in listed(links["$5.00"])) == 10


def markup_of(viewer, url):
    return viewer.get(url).content.decode()


def test_the_api_and_prometheus_give_the_same_figures(history, api):
    expected = FIGURES | {"cost_per_merged_usd": 5}
    assert api.summary()["changes"] == expected
    tasks = {item["task"]: item["changes"] for item in api.get("/api/v1/tasks").json()["items"]}
    assert tasks == {"fix": expected, "review": None}
    compared = api.get("/api/v1/metrics/compare", by="model").json()
    assert compared["baseline_changes"] == expected | {"open": 0, "cost_per_merged_usd": 4.5}
    assert compared["values"][0]["changes"]["merge_rate"] is None
    scraped = api.get("/metrics").content.decode()
    assert 'nexus_changes{project="demo",state="merged"} 2.0' in scraped
    assert 'nexus_merge_rate{project="demo"} 0.5' in scraped
    assert 'nexus_cost_per_merged_usd{project="demo"} 5.0' in scraped


@pytest.mark.parametrize("has_task_rows", [True, False])
def test_a_task_that_made_a_change_before_the_range_is_in_the_cost(project, api, has_task_rows):
    store(project, change(1, "merged"), change(2, "merged", day=60, task="docs"))
    for task, usd in (("docs", 2), ("chat", 50), ("zip", 50)):
        store(project, *runs_on(8, succeeded=1, task=task, cost_usd=usd))
    if has_task_rows:
        fold(project)
    assert api.summary(days=30)["changes"]["cost_per_merged_usd"] == 3
    for value, tasks in (("true", {"docs", "fix"}), ("false", {"chat", "zip"})):
        runs = api.get("/api/v1/runs", days=30, task_makes_changes=value).json()["items"]
        assert {run["task"] for run in runs} == tasks


def test_tasks_compare_and_the_weekly_report_show_them(history, show, viewer):
    week = {"week": today() - timedelta(days=8)}
    assert "50% 2 of 4 likely 15–84.9% $5.00" in show(f"{PAGE}tasks/").text
    assert "$4.50" in show(f"{PAGE}compare/", by="model").text
    assert "Cost of a merged change $5.00" in show(f"{PAGE}weekly/", **week).text
    markdown = viewer.get(f"{PAGE}weekly.md", week).content.decode()
    assert "The merge rate is [50% (2 of 4)]" in markdown
    assert "A merged change cost [$5.00]" in markdown


def test_the_export_is_enough_to_count_them_again(history, viewer):
    text = b"".join(viewer.get(f"{PAGE}runs/export.csv").streaming_content).decode("utf-8-sig")
    rows = csv.DictReader(io.StringIO(text))
    states = {row["change_id"]: row["change_state"] for row in rows if row["change_id"]}
    assert sorted(states.values()) == ["closed", "merged", "merged", "open", "reverted"]


@pytest.mark.django_db(transaction=True)
def test_the_figures_outlive_the_runs(project, history, api, show, viewer):
    store(project, change(6, "merged", day=1, branch="x", host="y"))
    store(project, change(7, "merged", branch="x", host="y"))
    fold(project)
    before = api.summary()["changes"]
    project.run_retention_days = 3
    project.save()
    expire(project)

    assert api.summary()["changes"] == before
    url = dict(show(PAGE).links)["Still there 5"]
    assert "4 more have expired. Between them they made 4 changes." in markup_of(viewer, url)
    # No rollup has the cost of these two filters together, so expired changes are left out too.
    unrolled = api.summary(branch="x", host="y")["changes"]
    assert (unrolled["merged"], unrolled["cost_per_merged_usd"]) == (1, 1)


def test_without_a_sync_the_page_says_how_to_start(project, api, show):
    store(project, change(1), change(2, repo="acme/web"))
    text = show(PAGE).text
    assert "nexus sync" in text
    assert "Merge rate" not in text
    assert "Still there" not in text

    api.post({"repo": "acme/shop", "items": []}, "/api/v1/changes")
    text = show(PAGE).text
    assert "acme/web has never been synced." in text
    assert "acme/shop was last synced on" in text
    assert "Every change is still open" in text


def test_a_project_without_changes_sees_none_of_this(project, api, show):
    store(project, *runs_on(8, succeeded=1, model="a"), *runs_on(8, succeeded=1, model="b"))
    week = today() - timedelta(days=8)
    for page in ("", "tasks/", "compare/", "weekly/", "costs/"):
        assert "merge" not in show(PAGE + page, week=week).text.lower()
    assert b"merge" not in api.get("/metrics").content


def test_a_partial_cost_makes_a_merged_change_cost_at_least_so_much(project, show):
    store(project, change(1, "merged", cost_partial=True))
    assert "Cost of a merged change at least $1.00" in show(PAGE).text


def test_the_overview_adds_up_the_months_of_the_viewers_projects(project, show, viewer):
    last, this = month_starts()
    second = make_project("second")
    second.memberships.create(user=project.memberships.get().user, role="viewer")
    days = [(last - timedelta(days=1), 100), (last, 1), (this - timedelta(days=1), 2), (this, 4)]
    for each in (project, second, make_project("hidden")):
        store(each, *(runs_on(day, succeeded=1, cost_usd=usd)[0] for day, usd in days))
    fold(project)

    page, listed = show("/"), lister(viewer)
    assert "Cost this month $8.00" in page.text
    assert "Cost last month $6.00" in page.text
    amounts = [(text, url) for text, url in page.links if text.startswith("$")]
    assert sorted(text for text, _url in amounts) == ["$3.00", "$3.00", "$4.00", "$4.00"]
    assert all(text == f"${sum(run.cost_usd for run in listed(url)):.2f}" for text, url in amounts)
    ranges = dict(show(f"{PAGE}costs/").links)
    assert "$3.00</a> in all" in markup_of(viewer, ranges["Last month"])
    assert 'aria-current="true">This month' in markup_of(viewer, ranges["This month"])


def test_sample_money_is_not_added_to_real_money(project, show):
    sample = make_project("sample", is_sample=True)
    sample.memberships.create(user=project.memberships.get().user, role="viewer")
    store(sample, *runs_on(month_starts()[1], succeeded=1, cost_usd=100))
    store(project, *runs_on(month_starts()[1], succeeded=1, cost_usd=4))

    text = show("/").text

    assert "Cost this month $4.00 All your projects, without sample data" in text
    assert "Cost this month $100.00" in text
