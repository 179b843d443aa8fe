import json
import re
from datetime import UTC, date, datetime
from random import Random

import pytest
from playwright.sync_api import expect

from nexusweb.sample.reports import sample_reports
from nexusweb.sample.story import STORIES
from runs.days import today
from tests.support.browser import (
    PHONE,
    scrolls_sideways,
    serious_faults,
    sign_in,
    wait_for_charts,
    watched_page,
)
from tests.support.pages import runs_on

PROJECT = "/projects/story/"


def send(site, token, reports):
    site.post("/api/v1/batches", token, {"runs": reports}).raise_for_status()


def month_of_the_story():
    """One fixed month, moved to end yesterday, so that it is the same whenever tests run."""
    since, until = datetime(2026, 1, 5, tzinfo=UTC), datetime(2026, 2, 3, tzinfo=UTC)
    reports = list(sample_reports(STORIES[0], range(700), since=since, until=until, rng=Random(1)))

    def moved(day):
        return str(date.fromisoformat(day[0]) + (today() - until.date()))

    return json.loads(re.sub(r"2026-0[12]-\d\d", moved, json.dumps(reports)))


@pytest.fixture(scope="module")
def cookies(browser, site):
    send(site, site.token("story"), month_of_the_story())
    with watched_page(browser) as page:
        sign_in(page, site)
        return page.context.storage_state()


@pytest.fixture
def page(browser, site, cookies):
    with watched_page(browser, base_url=site.url, storage_state=cookies) as page:
        yield page


def point_at(page, element):
    """Plotly takes the mouse on a layer above what it draws."""
    element.scroll_into_view_if_needed()
    box = element.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    expect(page.locator(".hovertext")).to_be_visible()


def test_a_red_number_leads_to_the_stderr_within_three_clicks(page):
    page.goto("/")
    page.locator(f".standings a.bad[href^='{PROJECT}']").click()
    page.locator("tr", has_text="invalid_output").locator(".row-link").first.click()
    expect(page.locator("[data-stream=stderr]:visible").first).to_contain_text("Error")


def test_the_tallest_bar_of_errors_leads_to_the_outage(page):
    page.goto(PROJECT)
    expect(page.locator(".findings")).to_contain_text("server_error ended")
    wait_for_charts(page)
    bars = page.locator("#errors-plot .point path")
    heights = bars.evaluate_all("bars => bars.map(bar => bar.getBBox().height)")
    point_at(page, bars.nth(heights.index(max(heights))))
    runs = re.search(r"in (\d+) runs", page.locator(".hovertext").text_content())[1]
    page.mouse.down()
    page.mouse.up()
    page.wait_for_url(re.compile("class=server_error"))
    expect(page.locator(".run-table tbody tr")).to_have_count(int(runs))


def test_the_project_page_leads_to_the_regression_and_its_version(page):
    page.goto(PROJECT)
    expect(page.locator(".answer")).to_contain_text("Getting less reliable")
    page.get_by_role("link", name="Compare versions").click()
    expect(page.locator(".answer")).to_contain_text("1.5.0 does worse than 1.4.0")
    page.locator(".heat tr", has_text="invalid_output").locator("td a").first.click()
    expect(page).to_have_url(re.compile("agent_version=1.5.0&failure_class=invalid_output"))


@pytest.mark.parametrize("path", ["/", PROJECT, f"{PROJECT}compare/", f"{PROJECT}weekly/"])
def test_pages_pass_axe_when_light_and_wide_and_when_dark_on_a_phone(page, path):
    page.goto(path)
    wait_for_charts(page)
    assert serious_faults(page) == []
    assert page.evaluate("'Plotly' in window") == (path == PROJECT)
    page.emulate_media(color_scheme="dark")
    page.set_viewport_size(PHONE)
    page.reload()
    wait_for_charts(page)
    assert serious_faults(page) == []
    assert not scrolls_sideways(page)


def test_a_filter_and_a_charts_runs_are_reached_by_keyboard(page):
    page.goto(PROJECT)
    page.locator("summary", has_text="Filter").press("Enter")
    page.locator(".filter-menu summary", has_text="Model").press("Enter")
    page.get_by_role("link", name="gpt-4.1-mini").press("Enter")
    page.wait_for_url(re.compile("model=gpt-4.1-mini"))
    page.locator("#outcomes-table summary").focus()
    for key in ("Enter", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    page.wait_for_url(re.compile(r"/runs/\?since=.*model=gpt-4.1-mini"))


def test_an_open_page_fills_in_and_then_refreshes_in_place(page, site):
    token = site.token("filling")
    page.clock.install()
    page.goto("/projects/filling/")
    expect(page.locator(".answer")).to_have_text("Waiting for the first run.")
    assert serious_faults(page) == []
    send(site, token, runs_on(1, succeeded=1))
    page.clock.fast_forward(31_000)
    expect(page.locator(".answer")).to_contain_text("(1 of 1)")
    page.locator("#outcomes-table summary").press("Enter")
    wait_for_charts(page)
    top = page.evaluate("scrollY")

    send(site, token, runs_on(1, failures=1))
    page.clock.fast_forward(31_000)
    expect(page.locator(".answer")).to_contain_text("(1 of 2)")
    expect(page.locator("#outcomes-plot .trace")).to_have_count(2)
    expect(page.locator("#outcomes-rows")).to_be_visible()
    expect(page.locator("#outcomes-table summary")).to_be_focused()
    assert page.evaluate("scrollY") == top > 0


def test_markup_in_reported_fields_stays_text(page, site):
    markup = "<b>x</b>&lt;"
    fields = {"agent_version": markup, "labels": {markup: markup}, "message": markup}
    reports = runs_on(3, succeeded=40, agent_version="1") + runs_on(1, failures=20, **fields)
    send(site, site.token("marked-up"), reports)
    page.goto("/projects/marked-up/")
    wait_for_charts(page)
    expect(page.locator("#rolling-plot .annotation-text")).to_have_text(markup)
    expect(page.locator(".findings")).to_contain_text(f"Version {markup} succeeded")
    page.get_by_role("link", name="Compare versions").click()
    expect(page.locator(".answer")).to_contain_text(f"{markup} does worse")
    expect(page.locator(".tabs")).to_contain_text(markup)


def test_the_weekly_report_prints_on_one_page(page):
    page.goto(f"{PROJECT}weekly/")
    assert len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) == 1
