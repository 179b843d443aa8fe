"""A list that is cut says so, and leads to the rest."""

import html
import re

from metrics.dashboards import facets
from metrics.rollups.update import fold
from runs.days import ONE_DAY, today
from tests.support.pages import runs_on
from tests.support.reports import make_project, store

PAGE = "/projects/demo/"
NAMES = [f"name-{letter}" for letter in "abcdefghijklmno"]


def test_the_filter_menu_has_every_label_and_pages_through_values(project, viewer, monkeypatch):
    monkeypatch.setattr(facets, "_RUNS_FOR_LABELS", 2)
    store(project, *(runs_on(1, succeeded=1, model=n, labels={n: "x"})[0] for n in NAMES))
    fold(project)
    assert all(name in viewer.get(f"{PAGE}filter-menu/").content.decode() for name in NAMES)

    first = viewer.get(f"{PAGE}filter-menu/", {"open": "model"}).content.decode()
    assert "Show more (3 left)" in first
    rest = viewer.get(html.unescape(re.search('hx-get="(.*?)"', first)[1])).content.decode()
    assert re.findall(r'href="\?model=([\w-]+)"', first + rest) == NAMES


def test_compare_offers_the_values_and_agents_that_it_leaves_out(project, show):
    store(project, *(runs_on(1, succeeded=1, model=n, agent=n)[0] for n in NAMES))
    page = show(f"{PAGE}compare/", by="model")
    assert "3 other values are left out" in page.text
    assert re.findall('<option value="(.*?)"', page.html) == NAMES[12:]
    assert f"<b>{NAMES[-1]}</b>" in show(f"{PAGE}compare/", by="model", baseline=NAMES[-1]).html
    assert set(NAMES) <= dict(show(f"{PAGE}compare/", by="agent_version").links).keys()


def test_the_weekly_report_leads_to_the_failures_and_tasks_it_leaves_out(project, show, viewer):
    store(
        project, *(runs_on(8, failures=1, task=n, message=n[-1] * 3 + " broke")[0] for n in NAMES)
    )
    week = {"week": today() - 8 * ONE_DAY}
    more = dict(show(f"{PAGE}weekly/", **week).links)["And 11 more."]
    assert "Open 15" in show(more).text
    markdown = viewer.get(f"{PAGE}weekly.md", week).content.decode()
    assert "[And 11 more.](http" in markdown
    assert "7 other tasks are left out. [See all tasks](http" in markdown


def test_the_sidebar_counts_the_projects_that_it_leaves_out(project, show):
    user = project.memberships.get().user
    for number in range(22):
        make_project(f"p{number}").memberships.create(user=user, role="viewer")
    assert "And 3 more." in show("/").html
