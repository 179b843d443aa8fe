from datetime import date, timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from metrics.dashboards import rolling
from metrics.rollups.update import fold
from nexusweb.retention.services import expire
from runs.days import today
from runs.selectors.selection import Selection
from tests.support.pages import runs_on
from tests.support.reports import report, store

PAGE = "/projects/demo/"
EVERY_PAGE = ["/", PAGE, f"{PAGE}compare/", f"{PAGE}weekly/", f"{PAGE}costs/"]


def test_an_empty_project_gives_the_command_for_a_first_run(show):
    text = show(PAGE).text
    assert "export NEXUS_URL=http://testserver " in text
    assert "nexus run --task hello -- echo hello" in text


def test_a_range_without_runs_says_so_and_still_gives_the_last_30(project, show):
    store(project, *runs_on(50, succeeded=1, failures=1))
    page = show(PAGE)
    assert page.answer.startswith("No run has come since")
    assert show(PAGE, task="other").answer == "No runs match this range and these filters."
    assert "Last 30 runs 50% 1 of 2" in page.text


@pytest.mark.parametrize("status", ["succeeded", "failed", "running", "skipped"])
def test_every_page_copes_with_a_single_bare_run(project, show, status):
    store(project, report(status=status))
    for path in EVERY_PAGE:
        text = show(path).text
        assert "None" not in text.replace("None failed", "").replace("None in", "")
        assert "$0" not in text


def test_a_day_without_runs_and_an_unknown_cost_are_gaps(project, show):
    store(project, *runs_on(3, failures=1), *runs_on(1, succeeded=1))
    store(project, *runs_on(0, succeeded=1, cost_usd=0.5), *runs_on(0, succeeded=1))
    page = show(PAGE, days=4)
    assert page.series("outcomes")["First try"]["y"] == [None, None, 1, 2]
    page = show(f"{PAGE}costs/", days=4)
    assert page.series("spending")["Cost of all runs"]["y"] == [None, None, None, 0.5]
    assert page.series("cost")["Cost of a successful run alone"]["y"] == [None, None, None, 0.5]
    assert "$0.50 known for 1 of 3 runs" in page.text


@pytest.mark.parametrize(
    ("day", "first", "last"),
    [
        (date(2026, 3, 8), "2026-03-08T05:00:00Z", "2026-03-09T03:59:59Z"),
        (date(2025, 11, 2), "2025-11-02T04:00:00Z", "2025-11-03T04:59:59Z"),
    ],
)
def test_a_day_on_which_the_clocks_change_keeps_its_runs(project, show, settings, day, first, last):
    settings.TIME_ZONE = "America/New_York"
    store(project, report("first", started_at=first), report("last", started_at=last))
    page = show(PAGE, since=day.replace(day=day.day - 1), until=day.replace(day=day.day + 2))
    assert page.series("outcomes")["First try"]["y"] == [None, 2, None]
    assert "Date (America/New_York)" in page.text


def test_a_busy_projects_rolling_chart_covers_the_whole_range(project, show, monkeypatch):
    monkeypatch.setattr(rolling, "MOST_ROLLING_RUNS", 10)
    store(project, *runs_on(20, succeeded=30, failures=15), *runs_on(9, succeeded=30))
    store(project, *runs_on(1, succeeded=50, failures=10))
    assert show(PAGE).series("rolling")["Succeeded"]["y"] == [15 / 30, 1, 20 / 30]


def test_failed_interactive_sessions_hide_no_dip_of_a_busy_project(project, show, monkeypatch):
    monkeypatch.setattr(rolling, "MOST_ROLLING_RUNS", 10)
    day = today() - timedelta(days=20)
    store(project, *runs_on(day, succeeded=30, failures=15), *runs_on(1, succeeded=30))
    store(project, *(report(f"later-{n}", started_at=f"{day}T13:00:00") for n in range(30)))
    interactive = {"labels": {"interactive": "true"}, "started_at": f"{day}T14:00:00"}
    store(project, *(report(f"chat-{n}", "failed", **interactive) for n in range(30)))
    assert show(PAGE).series("rolling")["Succeeded"]["y"] == [15 / 30, 1, 1]


@pytest.mark.parametrize("filters", [{}, {"task": "fix"}, {"label.team": "a"}])
def test_each_sampled_point_is_the_rate_of_the_runs_behind_it(project, show, monkeypatch, filters):
    monkeypatch.setattr(rolling, "MOST_ROLLING_RUNS", 10)
    chosen = {"task": "fix", "labels": {"team": "a"}}
    for days_ago, failures, version in (
        (20, 9, "1"),
        (12, 0, "1"),
        (6, 4, "2 beta"),
        (1, 2, "2 beta"),
    ):
        store(
            project,
            *runs_on(days_ago, succeeded=30, failures=failures, agent_version=version, **chosen),
        )
        store(project, *runs_on(days_ago, failures=3, task="other"))
    chart = rolling.rolling_chart(Selection(project, where=filters), runs=100)
    assert [name for _position, name in chart.marks] == ["2 beta"]
    points = chart.series[0].points
    assert len(points) >= 3
    for point in points:
        last = project.runs.get(pk=point.url.rpartition("=")[2])
        window = Selection(project, where=filters).recent(ending_with=last)
        assert point.value == sum(run.outcome == "succeeded" for run in window) / 30


def test_a_version_is_not_blamed_for_an_outage_in_its_time(project, show):
    for day in range(1, 11):
        store(project, *runs_on(day, succeeded=20, agent_version="2" if day < 6 else "1"))
    store(project, *runs_on(3, failures=25, error_class="server_error", agent_version="2"))
    text = show(PAGE).text
    assert "“Provider error” ended 55.6% (25 of 45) of runs" in text
    assert "Version 2" not in text


def test_nothing_stands_out_when_failures_are_spread_evenly(project, show):
    for day in range(1, 7):
        store(project, *runs_on(day, succeeded=18, failures=1 + day % 2, agent_version=str(day)))
    assert "What stands out" not in show(PAGE).text


@pytest.mark.django_db(transaction=True)
def test_figures_outlive_their_runs_and_pages_say_so(project, show):
    old = runs_on(20, succeeded=3, failures=1, agent_version="1")
    store(project, *old, *runs_on(1, succeeded=4, agent_version="2"))
    project.run_retention_days = 10
    project.save()
    expire(project)
    week = {"week": old[0]["started_at"][:10]}
    for page in (show(PAGE), show(f"{PAGE}compare/"), show(f"{PAGE}weekly/", **week)):
        assert any(rate in page.answer for rate in ("87.5% (7 of 8)", "75% (3 of 4)"))
        assert "have expired" in page.text


def test_sample_projects_are_labelled_on_every_page(project, show):
    project.is_sample = True
    project.save()
    assert all("Sample data" in show(path).text for path in EVERY_PAGE)


def test_more_days_runs_and_versions_take_no_more_queries(project, show):
    def queries_after_adding(days):
        for day in days:
            store(project, *runs_on(day, succeeded=3, failures=1, agent_version=str(day)))
        fold(project)
        with CaptureQueriesContext(connection) as queries:
            for path in EVERY_PAGE:
                show(path)
        return len(queries)

    assert queries_after_adding([1, 7]) == queries_after_adding(range(2, 28))


def test_range_and_filters_follow_the_reader_to_other_pages(project, show):
    assert f"{PAGE}compare/?days=7&amp;model=m" in show(PAGE, days=7, model="m").html


@pytest.mark.parametrize(
    ("path", "named"),
    [
        ("?days=soon", "days"),
        ("compare/?by=colour", "by"),
        ("compare/?by=date&on=9999-12-31", "on"),
        ("weekly/?week=0001-01-01", "week"),
        ("weekly.md?week=last", "week"),
    ],
)
def test_a_bad_address_is_explained(viewer, path, named):
    response = viewer.get(PAGE + path)
    assert response.status_code == 400
    assert f"{named} must be" in response.content.decode()
