"""The reader's range, filters and week follow them from page to page."""

import re
from datetime import date
from urllib.parse import parse_qsl, urlsplit

import pytest

from tests.support.members import admin
from tests.support.pages import Shown, runs_on, words
from tests.support.reports import failed, report, store

__all__ = ["admin"]

PAGE, RUNS = "/projects/demo/", "/projects/demo/runs/"


def link(client, page_url, text):
    markup = client.get(page_url, follow=True).content.decode().replace("&amp;", "&")
    links = re.findall(r'<a [^>]*?href="([^"]*)"[^>]*>(.*?)</a>', markup, re.DOTALL)
    return next(url for url, inside in links if words(inside).startswith(text))


def query_of(url):
    return dict(parse_qsl(urlsplit(url).query))


def test_the_last_30_keep_the_range_and_a_filter_only_narrows_them(project, admin):
    store(project, *runs_on(3, succeeded=20, model="old"), *runs_on(1, succeeded=25, model="new"))
    window = next(url for _, url in Shown(admin, PAGE, days=7).links if "recent=" in url)
    assert query_of(link(admin, window, "Failures")) == {"days": "7"}
    menu = f"{PAGE}filter-menu/?{urlsplit(window).query}&open=model"
    narrowed = query_of(link(admin, menu, "old"))
    assert Shown(admin, RUNS, **narrowed).answer == "5 runs among the last 30 that finished."
    assert Shown(admin, f"{RUNS}delete/", **narrowed).answer == "Delete 5 runs?"


def test_filters_last_through_settings_and_a_runs_page_but_stay_in_their_project(project, admin):
    store(project, *runs_on(1, failures=1, task="fix"))
    chosen = {"days": "7", "task": "fix"}
    overview = link(admin, f"{PAGE}?days=7&task=fix", "Overview")
    assert query_of(dict(Shown(admin, overview).links)["ddemo"]) == {"days": "7"}
    settings = link(admin, link(admin, f"{PAGE}?days=7&task=fix", "Settings"), "Tokens")
    assert query_of(link(admin, settings, "Failures")) == chosen
    listed = Shown(admin, RUNS, outcome="failed", **chosen).links
    run_url = next(url for text, url in listed if text.startswith("run-"))
    assert query_of(dict(Shown(admin, run_url).links)["Runs"]) == chosen | {"outcome": "failed"}


def test_a_week_is_in_its_address_and_leaves_the_chosen_range_alone(project, admin):
    assert "week=" in admin.get(f"{PAGE}weekly/")["Location"]
    assert query_of(link(admin, f"{PAGE}weekly/?days=7", "Failures")) == {"days": "7"}
    assert query_of(link(admin, f"{PAGE}weekly/?week=2026-03-04", "Failures")) == {}


@pytest.mark.parametrize(("since", "to", "runs"), [("03", "03", 1), ("05", "03", 3)])
def test_the_date_form_takes_one_day_and_reversed_days(project, admin, since, to, runs):
    store(project, *(runs_on(date(2026, 3, day), succeeded=1)[0] for day in range(2, 7)))
    page = Shown(admin, RUNS, since=f"2026-03-{since}", to=f"2026-03-{to}")
    assert page.answer.startswith(f"{runs} run")


@pytest.mark.parametrize("text", ["nightly", "topic/a", "3F2A9C1", "job-2026", "job-2026-59"])
def test_a_search_for_a_name_is_complete_and_has_its_total(project, admin, text):
    names = {"task": "nightly", "branch": "topic/a", "commit": "3f2a9c1" + "0" * 33}
    store(project, report("other"), *(report(f"job-2026-{n:02}", **names) for n in range(60)))
    page = Shown(admin, RUNS, q=text)
    assert page.answer.startswith("1 run" if text.endswith("59") else "60 runs")
    assert query_of(dict(page.links)["Any text"]) == {"q": text, "in": "text"}


def test_delete_counts_all_that_a_search_finds(project, admin):
    store(project, *runs_on(1, failures=70, message="leaked it"))
    assert Shown(admin, f"{RUNS}delete/", q="leaked").answer == "Delete 70 runs?"


def test_a_failures_latest_runs_show_that_failure(project, admin):
    attempts = [failed("rate_limit", "slow down"), failed("auth", "no key")]
    store(project, report(status="failed", attempts=attempts))
    key = project.groups.get(error_class="rate_limit").key
    latest = Shown(admin, f"{PAGE}failures/{key}/").text.partition("Latest runs")[2]
    assert "Rate limitedslow down" in latest
    chip = Shown(admin, RUNS, failure_group=project.groups.get(error_class="auth").key).text
    assert "Failed because ofBad credentials: no key" in chip


def test_saving_a_settings_form_keeps_the_view(project, admin):
    policy = f"{PAGE}settings/policy/"
    saved = admin.post(
        f"{PAGE}settings/policy/act/",
        {"action": "pause"},
        headers={"Referer": f"http://testserver{policy}?days=7&task=fix"},
    )
    assert query_of(saved["Location"]) == {"days": "7", "task": "fix"}
    general = {"name": "demo", "slug": "demo", "target_rate": 90}
    assert query_of(admin.post(f"{PAGE}settings/?days=7", general)["Location"]) == {"days": "7"}


def test_retries_and_tools_share_an_entry_and_keep_the_view(project, admin):
    tools = dict(Shown(admin, f"{PAGE}retries/", days=7).links)["Tools and limits"]
    assert dict(Shown(admin, tools).links)["Retries"] == f"{PAGE}retries/?days=7"
