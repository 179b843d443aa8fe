import json
from datetime import date, timedelta

import pytest

from metrics.charts import Chart, Point, Series
from metrics.periods import periods
from metrics.rollups.query import tally_by_day
from runs.selectors.selection import Selection
from tests.support.pages import runs_on
from tests.support.reports import store


@pytest.mark.parametrize("kind", ["bars", "lines"])
def test_markup_reaches_plotly_as_text(kind):
    markup = '<a href="//example.test">x</a>'
    series = Series(markup, "accent", [Point(markup, 1, markup)])
    figure = Chart("chart", "Title", [series], kind=kind, marks=[(0, markup)]).figure
    assert "<a " not in json.dumps(figure)
    assert figure["data"][0]["hovertext"][0].count("&lt;a href") == 3


@pytest.mark.parametrize(("days", "expected"), [(10, 10), (140, 20), (1096, 36)])
def test_a_long_range_is_cut_into_weeks_or_months_that_lose_no_run(project, days, expected):
    first = date(2018, 1, 1)
    until = first + timedelta(days=days)
    store(project, *runs_on(first, succeeded=1), *runs_on(until - timedelta(days=1), failures=2))
    selection = Selection.parse(project, {"since": first, "until": until})
    cut = periods(selection, tally_by_day(selection))
    assert [period.tally["runs"] for period in cut] == [1, *[0] * (expected - 2), 2]
    assert [period.selection.runs().count() for period in (cut[0], cut[-1])] == [1, 2]
