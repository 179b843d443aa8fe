import csv
import io
import json
import re
from random import Random
from urllib.parse import urlencode

import pytest

from metrics.rollups.query import tally
from metrics.rollups.rebuild import seal
from metrics.rollups.tallies import PARTS
from metrics.triage import query, run_list
from runs.days import ONE_DAY, start_of, today
from runs.selectors import lists, selection
from runs.selectors.selection import Selection
from tests.support.histories import random_run
from tests.support.pages import Shown, runs_on
from tests.support.reports import failed, make_project, report, store

RUNS = "/projects/demo/runs/"


def run_ids(page):
    return [text for text, url in page.links if re.match(rf"{RUNS}\d+/", url)]


def exported(client, suffix, **parameters):
    return client.get(f"{RUNS}export.{suffix}", parameters).getvalue().decode("utf-8-sig")


def confirm_deletion(client, page, address):
    fields = re.findall(r'name="(newest|cursor|run)" value="([^"]*)"', page)
    return client.post(address, urlencode(fields), "application/x-www-form-urlencoded")


def test_older_pages_hold_every_run_once_under_the_whole_count(project, viewer):
    store(project, *runs_on(1, succeeded=50, failures=10))

    first = Shown(viewer, RUNS)
    second = Shown(viewer, RUNS + dict(first.links)["Older"])

    assert first.answer == second.answer == "60 runs in this range, of which 10 failed."
    assert len({*run_ids(first), *run_ids(second)}) == 60


def test_an_empty_project_points_to_its_first_run(viewer):
    assert ("Send the first run", "/projects/demo/") in Shown(viewer, RUNS).links


@pytest.mark.parametrize("bad", [{"outcome": "odd"}, {"cursor": "x"}, {"recent": "12"}])
def test_a_bad_address_names_its_parameter(viewer, bad):
    answer = viewer.get(RUNS, bad)

    assert answer.status_code == 400
    assert f"{min(bad)} must be" in answer.content.decode()


@pytest.mark.parametrize("most_sorted", [10, 900])
def test_recent_lists_the_window_whatever_the_range_and_filters_narrow_it(
    project, viewer, monkeypatch, most_sorted
):
    monkeypatch.setattr(selection, "_MOST_RUNS_TO_SORT", most_sorted)
    old = runs_on(90, succeeded=5, failures=8, labels={"prompt": "a"})
    last = store(project, *old, *runs_on(60, succeeded=25, labels={"prompt": "a"}))
    store(project, *runs_on(1, succeeded=3), report(status="skipped"))

    def failures(**parameters):
        return len(run_ids(Shown(viewer, RUNS, outcome="failed", **parameters)))

    assert len(run_ids(Shown(viewer, RUNS, recent="latest", days=7))) == 30
    assert failures(recent="latest") == 2
    assert failures(recent=last.pk) == failures(recent="latest", **{"label.prompt": "a"}) == 5


def test_only_engineers_search_and_export_logs(project, viewer, engineer):
    attempt = failed("auth", "no key", stderr="the needle", command="the needle")
    store(project, report(status="failed", attempts=[attempt]))

    assert run_ids(Shown(viewer, RUNS, q="no key")) == ["run-1"]
    assert run_ids(Shown(engineer, RUNS, q="needle")) == ["run-1"]
    assert run_ids(Shown(viewer, RUNS, q="needle")) == []
    assert "run-1" in exported(engineer, "csv", q="needle")
    assert "run-1" not in exported(viewer, "csv", q="needle")
    assert "needle" in exported(engineer, "jsonl")
    assert "needle" not in exported(viewer, "jsonl")


def test_a_search_that_runs_out_of_time_says_how_far_it_looked(project, viewer, monkeypatch):
    monkeypatch.setattr(lists, "SEARCH_BUDGET_S", -1)
    store(project, *runs_on(2, failures=1, message="needle"), *runs_on(1, succeeded=250))

    first = Shown(viewer, RUNS, q="needle")
    rest = Shown(viewer, RUNS + dict(first.links)["Search further"])

    assert "Searched back to" in first.text
    assert "No runs to show" not in first.text
    assert (len(run_ids(first)), len(run_ids(rest))) == (0, 1)


def test_a_count_that_rollups_cannot_give_stops_at_a_bound(project, viewer, monkeypatch):
    monkeypatch.setattr(query, "MAX_COUNTED_RUNS", 3)
    store(project, *runs_on(1, succeeded=4, pr_number=7))

    assert Shown(viewer, RUNS, pr_number=7).answer == "More than 3 runs match."


def test_the_list_says_which_of_its_runs_have_expired(project, viewer):
    store(project, *runs_on(9, succeeded=3), *runs_on(1, succeeded=2))
    seal(project, start_of(today() - 8 * ONE_DAY))

    page = Shown(viewer, RUNS)

    assert page.answer.startswith("5 runs")
    assert "3 of these runs have expired" in page.text
    assert len(run_ids(page)) == 2
    assert "expired" not in Shown(viewer, RUNS, days=7).text


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "＝1"])
def test_csv_cells_stay_text_in_a_spreadsheet(project, viewer, text):
    store(project, report(task=text, branch='a,"b"\nc'))

    [row] = csv.DictReader(io.StringIO(exported(viewer, "csv")))

    assert (row["task"], row["branch"], row["cost_usd"]) == (f"'{text}", 'a,"b"\nc', "")


@pytest.mark.parametrize("role", ["viewer", "engineer"])
def test_exported_json_lines_give_the_same_figures_elsewhere(project, request, role):
    rng = Random(5)
    store(project, *(random_run(rng, f"r{n}") for n in range(60)))
    lines = exported(request.getfixturevalue(role), "jsonl", days="all").splitlines()

    elsewhere = make_project("elsewhere")
    store(elsewhere, *map(json.loads, lines))

    for part in PARTS:
        assert tally(Selection(elsewhere), part=part) == tally(Selection(project), part=part)


def test_an_export_reads_runs_only_as_it_is_sent(project, viewer, django_assert_num_queries):
    store(project, *runs_on(1, succeeded=251))
    parts = iter(viewer.get(f"{RUNS}export.csv").streaming_content)

    with django_assert_num_queries(1):
        assert (next(parts) + next(parts)).count(b"\n") == 1 + 250
    assert b"".join(parts).count(b"\n") == 1


def test_deletion_takes_what_was_confirmed_and_is_audited_without_the_search(api, admin):
    store(api.project, *runs_on(1, succeeded=2, failures=3, message="hunter"))
    address = f"{RUNS}delete/?outcome=failed&q=hunter"
    page = Shown(admin, address)
    store(api.project, *runs_on(1, failures=1, message="hunter"))

    confirm_deletion(admin, page.html, address)

    assert page.answer == "Delete 3 runs?"
    assert api.summary()["error_classes"] == {"sandbox": {"errors": 1, "failed_runs": 1}}
    entry = api.project.audit_entries.get(action="runs.deleted")
    assert (entry.actor, entry.detail) == ("ada", "3 matching days=30, outcome=failed, q=…")


def test_confirming_twice_deletes_one_window(project, admin):
    store(project, *runs_on(1, succeeded=35))
    address = f"{RUNS}delete/?recent=latest"
    page = Shown(admin, address).html

    confirm_deletion(admin, page, address)
    confirm_deletion(admin, page, address)

    assert project.runs.count() == 5


def test_a_long_deletion_asks_to_go_on(project, admin, monkeypatch):
    monkeypatch.setattr(run_list, "DELETION_BUDGET_S", -1)
    store(project, *runs_on(1, succeeded=210))
    address = f"{RUNS}delete/"

    again = confirm_deletion(admin, Shown(admin, address).html, address)
    assert project.runs.count() == 10

    assert confirm_deletion(admin, again.content.decode(), address).status_code == 302
    assert project.runs.count() == 0


def test_filters_are_named_in_words_and_survive_a_search(project, viewer):
    store(project, *runs_on(1, succeeded=1))
    filters = {"retries": "1-", "recovered": "true", "retry": "timeout:2:succeeded"}

    page = Shown(viewer, "/projects/demo/runs/", **filters)

    assert all(w in page.text for w in ("1+", "Recoveredyes", "Timed out, attempt 2, Succeeded"))
    search = re.search(r'<form role="search".*?</form>', page.html, re.DOTALL)[0]
    assert dict(re.findall(r'hidden" name="(\w+)" value="([^"]*)"', search)) == filters


def test_a_viewer_is_told_that_logs_were_not_searched(project, viewer, engineer):
    store(project, *runs_on(1, failures=1))
    assert "were not searched" in Shown(viewer, RUNS, q="some words").text
    assert "were not searched" not in Shown(engineer, RUNS, q="some words").text
