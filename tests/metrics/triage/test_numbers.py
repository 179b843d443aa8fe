"""Every number and bar leads to exactly the runs behind it."""

import html
import re
from random import Random
from urllib.parse import parse_qs, urlsplit

import pytest

from metrics.rollups.update import fold
from tests.support.histories import random_run
from tests.support.pages import Shown, lister
from tests.support.reports import store

DAYS = {"since": "2026-03-05", "until": "2026-03-11"}
FILTERS = [{}, {"model": "x"}, {"label.prompt": "v1", "model": "x"}]


@pytest.fixture
def listed(project, viewer, settings):
    settings.TIME_ZONE = "America/New_York"
    rng = Random(4)
    runs = [random_run(rng, f"r{n}") for n in range(50)]
    store(project, *runs[:40])
    fold(project)
    store(project, *runs[40:])
    return lister(viewer)


def counts_on(page):
    found = ((re.fullmatch(r"(?:[A-Za-z_]+ ?)?(\d+)", text), url) for text, url in page.links)
    return {(int(count[1]), url) for count, url in found if count and "/runs/?" in url}


@pytest.mark.parametrize("filters", [{}, {"model": "x"}])
def test_the_tabs_and_classes_of_the_list(viewer, listed, filters):
    counts = counts_on(Shown(viewer, "/projects/demo/runs/", **DAYS, **filters))

    assert len(counts) > 5
    assert {(len(listed(url)), url) for _, url in counts} == counts


def test_the_count_of_runs_by_their_retries(listed):
    for count in ("0-", "2-", "02-", "1", "01", "1-&outcome=counted"):
        assert listed(f"/projects/demo/runs/?days=all&retries={count}")


@pytest.mark.parametrize("filters", FILTERS)
def test_failures_and_a_groups_page(viewer, listed, filters):
    failures = Shown(viewer, "/projects/demo/failures/", **DAYS, **filters)
    group = Shown(viewer, next(url for _, url in failures.links if re.search(r"/\w{16}/", url)))
    bars = re.findall(r'href="([^"]*)" tabindex="-1" title="[^"]*: (\d+)"', failures.html)
    chart = group.series("sightings")["Runs"]
    counts = {
        *counts_on(failures),
        *counts_on(group),
        *((int(runs), html.unescape(url)) for url, runs in bars),
        *((runs, url) for runs, url in zip(chart["y"], chart["customdata"], strict=True) if runs),
    }

    assert bars
    assert any("without_group" in url for _, url in counts)
    assert {(len(listed(url)), url) for _, url in counts} == counts


def test_retries_whose_rates_count_attempts(viewer, listed):
    counts = counts_on(Shown(viewer, "/projects/demo/retries/", **DAYS))

    assert len(counts) > 8
    for count, url in counts:
        runs, retry = listed(url), parse_qs(urlsplit(url).query).get("retry")
        if retry and runs:
            wanted = retry[0].split(":")
            made = [
                r for run in runs for r in run.retries if [*map(str, r)][: len(wanted)] == wanted
            ]
            assert count in (len(runs), len(made))
            assert f"they made {len(made)} such" in Shown(viewer, url).text
        else:
            assert count == len(runs)
