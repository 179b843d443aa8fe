"""Every number, bar and point leads to exactly the runs behind it."""

import re
from datetime import UTC, datetime
from random import Random

import pytest

from metrics.rollups.update import fold
from runs.templatetags.formats import cost, duration, percent
from tests.support.histories import START_S, random_run
from tests.support.pages import lister, runs_on
from tests.support.reports import store

DAYS = {"since": "2026-03-05", "until": "2026-03-11"}


@pytest.fixture
def listed(project, viewer, settings):
    """The runs that a link's list shows. There are few enough to fit on its first page."""
    settings.TIME_ZONE = "America/New_York"
    rng = Random(3)
    runs = [random_run(rng, f"r{n}") | {"agent_version": rng.choice("12")} for n in range(50)]
    store(project, *runs[:40])
    fold(project)
    store(project, *runs[40:])
    return lister(viewer)


def parts_of(runs):
    """The counts that a rate over these runs may be of."""
    classes = [run.failure_class for run in runs if run.failure_class]
    succeeded = sum(run.outcome == "succeeded" for run in runs)
    return {succeeded, sum(run.first_try for run in runs), *map(classes.count, classes)}


def amounts_of(runs):
    costs = [run.cost_nano_usd for run in runs if run.cost_nano_usd is not None]
    return {cost(sum(costs)), cost(sum(costs) / len(costs))}


def check(text, runs):
    if text.startswith("$"):
        assert text.split()[0] in amounts_of(runs)
    if mean := re.match(r"(\d.* (?:ms|s|min)) \(?(?:mean|from|known)", text):
        known = [run.duration_ms for run in runs if run.duration_ms is not None]
        assert mean[1] == duration(sum(known) / len(known))
    if rate := re.search(r"% \(?(\d+) of (\d+)", text):
        assert int(rate[1]) in parts_of(runs)
    if re.fullmatch(r"[\d.]+%", text):
        assert text in {percent(part / len(runs)) for part in parts_of(runs)}
    elif not re.fullmatch(r"\$[\d.]+|.* points", text):
        assert int(re.findall(r"\d+", text)[-1]) == len(runs)


def check_links(*pages, listed, at_least):
    every = [link for page in pages for link in page.links]
    links = {(text, url) for text, url in every if "/runs/?" in url and re.search(r"\d", text)}
    assert len(links) >= at_least
    for text, url in links:
        check(text.removeprefix("1 retry").removeprefix("2 retries"), listed(url))


@pytest.mark.parametrize("filters", [{}, {"label.prompt": "v1", "model": "x"}])
def test_the_project_and_cost_pages(show, listed, filters):
    pages = [show(f"/projects/demo/{name}", **DAYS, **filters) for name in ("", "costs/")]
    check_links(*pages, listed=listed, at_least=20 if filters else 100)
    for page in pages:
        in_tables = {url for _, url in page.links}
        for trace in (trace for chart in page.figures for trace in page.series(chart).values()):
            drawn = [(y, url) for y, url in zip(trace["y"], trace["customdata"], strict=True)]
            assert all(url in in_tables if y is not None else not url for y, url in drawn)


def test_what_is_drawn_is_what_the_list_holds(show, listed):
    def succeeded(runs):
        return sum(run.outcome == "succeeded" for run in runs) / len(runs)

    def rate_limits(runs):
        return sum(error[0] == "rate_limit" for run in runs for error in run.errors)

    page = show("/projects/demo/", **DAYS)
    for chart, name, measure in [
        ("rolling", "Succeeded", succeeded),
        ("outcomes", "Failed", len),
        ("retried", "3 or more", len),
        ("errors", "Rate limited", rate_limits),
    ]:
        trace = page.series(chart)[name]
        assert trace["y"] == [measure(listed(url)) if url else None for url in trace["customdata"]]


@pytest.mark.parametrize("by", ["agent_version", "label.prompt", "date"])
def test_the_compare_page(show, listed, by):
    check_links(
        show("/projects/demo/compare/", by=by, on="2026-03-08", **DAYS), listed=listed, at_least=12
    )


def test_the_weekly_report(show, listed):
    week = datetime.fromtimestamp(START_S, UTC).date()
    check_links(show("/projects/demo/weekly/", week=week), listed=listed, at_least=15)


def test_the_overview(project, show, listed):
    store(project, *runs_on(9, succeeded=4, failures=1), *runs_on(2, succeeded=3, failures=5))
    check_links(show("/"), listed=listed, at_least=10)


def test_a_link_to_the_last_30_holds_while_more_runs_arrive(project, show, listed):
    [url] = [url for text, url in show("/").links if text.endswith(" failed")]
    before = listed(url)
    listed.cache_clear()
    store(project, *runs_on(1, failures=3))
    assert listed(url) == before
