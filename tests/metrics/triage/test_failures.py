import re

import pytest

from metrics.dashboards import facets
from metrics.rollups.rebuild import seal
from nexuscore.diagnosis.grouping import group_of
from runs.days import ONE_DAY, start_of, today
from tests.support.pages import Shown, lister, runs_on, words
from tests.support.reports import failed, report, store, succeeded

FAILURES = "/projects/demo/failures/"
BROKE = f"{FAILURES}{group_of('sandbox', 'broke').key}/"


def rows(page):
    """Each row's cause, and then the line above it."""
    found = re.findall(r'<tr id="group-(.*?)(<a class="row-link.*?)</th>', page.html, re.DOTALL)
    return [words(f"{cause} {above}") for above, cause in found]


def standing_out(page):
    found = re.findall(r'<tr class="stands-out">(.*?)</th>', page.html, re.DOTALL)
    return [words(row) for row in found]


def test_failures_are_ranked_by_runs_lost_and_not_by_errors(project, viewer):
    store(
        project,
        *runs_on(20, succeeded=9, attempts=[failed("timeout", "slow"), succeeded()]),
        *runs_on(20, failures=1, error_class="auth", message="no key"),
        *runs_on(20, failures=1, message="test 1 failed"),
        *runs_on(19, failures=1, message="test 22 failed"),
    )

    page = Shown(viewer, FAILURES)

    assert page.answer == "Fix the first one (Tests failed): it ended 2 of 3 failed runs."
    assert [row.split()[0] for row in rows(page)] == ["test", "no", "slow"]


def test_a_trend_is_named_only_when_chance_does_not_explain_it(project, viewer):
    store(
        project,
        *runs_on(20, succeeded=30, failures=20, message="over"),
        *runs_on(20, failures=1, message="steady"),
        *runs_on(1, succeeded=30, failures=20, message="fresh"),
        *runs_on(1, failures=2, message="steady"),
    )

    badges = {
        row.split()[0]: re.findall("New|Rising|Falling", row)
        for row in rows(Shown(viewer, FAILURES))
    }

    assert badges == {"over": ["Falling"], "fresh": ["New", "Rising"], "steady": []}


def test_a_resolved_failure_is_regressed_only_by_a_later_run(project, engineer):
    store(project, *runs_on(2, failures=1))
    engineer.post(f"{BROKE}state/", {"state": "resolved"})
    store(project, *runs_on(1, failures=1))

    assert rows(Shown(engineer, FAILURES)) == []
    assert "Resolved" in rows(Shown(engineer, FAILURES, state="resolved"))[0]

    store(project, report(status="failed", attempts=[failed("sandbox", "broke")]))

    assert "Regressed" in rows(Shown(engineer, FAILURES))[0]
    assert "and has returned" in Shown(engineer, BROKE).text


def test_an_ignored_failure_stays_out_of_the_way_until_it_is_reopened(project, engineer):
    store(project, *runs_on(2, failures=1))
    engineer.post(f"{BROKE}state/", {"state": "ignored"})
    store(project, report(status="failed", attempts=[failed("sandbox", "broke")]))

    assert Shown(engineer, FAILURES).answer.endswith("is resolved or ignored.")
    assert engineer.post(f"{BROKE}state/", {"state": "gone"}).status_code == 400

    engineer.post(f"{BROKE}state/", {"state": "open"})

    assert len(rows(Shown(engineer, FAILURES))) == 1


@pytest.mark.parametrize("filters", [{}, {"host": "h"}])
def test_a_groups_page_names_what_sets_its_runs_apart(project, viewer, filters):
    for model in "ab":
        shared = {"model": model, "host": "h"}
        store(project, *runs_on(1, succeeded=20, failures=1, agent_version="1", **shared))
        newer = {"agent_version": "2", "labels": {"prompt": "v7"}}
        store(project, *runs_on(1, succeeded=5, failures=9, **newer, **shared))

    page = Shown(viewer, BROKE, **filters)

    assert page.answer == (
        "This failure ended 20 runs. "
        "Of the runs that had it, 90% (18 of 20) have version 2, "
        "against 20% (10 of 50) of the rest."
    )
    assert standing_out(page) == ["Version 2", "prompt v7"]
    assert "Model a May be chance" in page.text


def test_an_outage_shows_as_a_day_and_a_few_runs_show_nothing(project, viewer):
    store(project, *runs_on(9, succeeded=3, host="a"), *runs_on(5, failures=2, host="b"))
    assert standing_out(Shown(viewer, BROKE)) == []

    store(project, *runs_on(9, succeeded=30), *runs_on(5, succeeded=2, failures=12))
    assert "100% (14 of 14) started on" in Shown(viewer, BROKE).answer


def test_without_rollups_the_comparison_is_bounded_and_ends_at_the_last_sighting(
    project, viewer, monkeypatch
):
    monkeypatch.setattr(facets, "MOST_UNROLLED_RUNS", 20)
    store(project, *runs_on(6, succeeded=30, host="h", model="a"))
    store(project, *runs_on(5, failures=10, host="h", model="b"))
    store(project, *runs_on(1, succeeded=30, host="h", model="a"))

    page = Shown(viewer, BROKE, host="h")

    assert "only the latest runs are compared" in page.text
    assert re.search(r"Model b 100% 10 of 10 likely \S+ 0% 0 of 10", page.text)


def test_a_range_without_the_failure_says_so(project, viewer):
    store(project, *runs_on(20, failures=1))

    assert Shown(viewer, BROKE, days=7).answer == "No run in this range had this failure."
    assert Shown(viewer, FAILURES, days=7).answer == "There are no runs in this range."


@pytest.mark.parametrize("filters", [{}, {"host": "ci"}])
def test_a_failure_is_not_rising_because_its_task_runs_more_often(project, viewer, filters):
    for day, hard, easy in ((20, 4, 80), (1, 40, 8)):
        store(project, *runs_on(day, succeeded=hard, failures=hard, task="hard", host="ci"))
        store(project, *runs_on(day, succeeded=easy, task="easy", host="ci"))
    store(project, *runs_on(1, failures=20, task="easy", message="real", host="ci"))

    shown = rows(Shown(viewer, FAILURES, **filters))

    assert {row.split()[0]: "Rising" in row for row in shown} == {"broke": False, "real": True}


def test_links_leave_out_the_sessions_that_their_numbers_leave_out(project, viewer):
    person = {"labels": {"interactive": "true"}}
    for model in "ab":
        store(project, *runs_on(8, succeeded=1, failures=1, task=model, model=model))
        store(project, *runs_on(8, succeeded=2, failures=3, task=model, model=model, **person))
    listed, week = lister(viewer), today() - 8 * ONE_DAY

    for path in (FAILURES, BROKE, "/projects/demo/weekly/", "/projects/demo/tasks/"):
        links = Shown(viewer, path, week=week).links
        counts = [(text, url) for text, url in links if text.isdigit() and "/runs/?" in url]
        assert counts
        assert [len(listed(url)) for _, url in counts] == [int(text) for text, _ in counts]


def test_every_failure_that_returned_is_named(project, engineer):
    for name in "abcde":
        store(project, *runs_on(2, failures=1, message=name))
        engineer.post(f"{FAILURES}{group_of('sandbox', name).key}/state/", {"state": "resolved"})
        store(project, report(name, "failed", attempts=[failed("sandbox", name)]))

    text = Shown(engineer, FAILURES).text

    assert text.count("Returned after it was resolved:") == 5
    assert "2 more returned" in text


@pytest.mark.parametrize("filters", [{}, {"host": "h"}])
def test_a_model_does_not_stand_out_for_being_given_the_hard_task(project, viewer, filters):
    for model, hard, easy in (("big", 20, 4), ("small", 2, 60)):
        shared = {"model": model, "host": "h", "labels": {"size": model}}
        store(project, *runs_on(1, succeeded=hard, failures=hard, task="hard", **shared))
        store(project, *runs_on(1, succeeded=easy, task="easy", **shared))

    page = Shown(viewer, BROKE, **filters)

    assert standing_out(page) == ["Task hard"]
    assert "Model big May be the mix of tasks" in page.text
    assert "size big May be the mix of tasks" in page.text


def test_a_rare_label_stands_out_among_many_common_ones(project, viewer):
    common = {f"label{n}": "x" for n in range(15)}
    store(project, *runs_on(1, succeeded=30, labels=common))
    store(project, *runs_on(1, failures=10, labels=common | {"canary": "on"}))

    assert standing_out(Shown(viewer, BROKE)) == ["canary on"]


def test_a_likely_class_is_marked_until_a_person_sets_one(project, engineer):
    logs = [{"stream": "stderr", "text": "Error: no provider is set up yet"}]
    store(project, report("1", "failed", attempts=[{"status": "failed", "logs": logs}]))
    path = f"{FAILURES}{project.groups.get().key}/"
    assert "Likely class" in Shown(engineer, path).text

    page = engineer.post(f"{path}class/", {"class": "auth"}, follow=True)

    assert project.runs.get().failure_class == "auth"
    assert "Likely class" not in page.text


def test_a_trait_of_expired_runs_still_stands_out(project, viewer):
    store(project, *runs_on(9, failures=12, host="a"), *runs_on(9, succeeded=30, host="b"))
    store(project, *runs_on(1, succeeded=5, host="b"))
    seal(project, start_of(today() - 5 * ONE_DAY))

    assert "Host a" in standing_out(Shown(viewer, BROKE))
