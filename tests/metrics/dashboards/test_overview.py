import re

from tests.support.pages import Shown, runs_on
from tests.support.reports import make_project, store
from tests.support.users import make_user, signed_in


def test_projects_below_their_target_come_first_and_empty_ones_last(db):
    make_project("empty")
    for slug, failures, target in [("fine", 0, 0.9), ("lax", 5, 0.5), ("strict", 1, 0.99)]:
        project = make_project(slug, target_rate=target)
        store(project, *runs_on(1, succeeded=10 - failures, failures=failures))
    page = Shown(signed_in(make_user("root", is_superuser=True)), "/")
    order = re.findall(r'<h2><a href="/projects/(\w+)/', page.html)
    assert order == ["strict", "lax", "fine", "empty"]
    assert page.answer == "strict needs attention: 1 of its last 10 runs failed."


def test_the_change_is_against_the_seven_days_before(project, show):
    store(project, *runs_on(14, failures=9), *runs_on(7, succeeded=1, failures=1))
    store(project, *runs_on(6, succeeded=30))
    page = show("/")
    assert page.answer.startswith("Nothing needs attention")
    assert "+50 points May be chance The week before had 50% (1 of 2)." in page.text


def test_other_peoples_projects_are_left_out(show):
    store(make_project("secret"), *runs_on(1, failures=1))
    assert "secret" not in show("/").html


def test_an_empty_site_offers_sample_data_to_its_administrator_alone(db):
    assert "Load sample data" in Shown(signed_in(make_user("root", is_superuser=True)), "/").text
    assert "You are in no project yet" in Shown(signed_in(make_user("guest")), "/").text
