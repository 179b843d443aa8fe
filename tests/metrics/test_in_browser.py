"""The pages in a real browser. They share one file and one tab, so that Plotly is compiled once."""

import json
import re
import time
from datetime import UTC, date, datetime
from functools import cache
from random import Random

import pytest
from playwright.sync_api import expect

from nexusweb.sample.reports import sample_reports
from nexusweb.sample.story import STORIES
from runs.days import today
from tests.support.browser import (
    PHONE,
    VISUAL_RULES,
    WIDE,
    scrolls_sideways,
    serious_faults,
    sign_in,
    wait_for_charts,
    watched_page,
)
from tests.support.pages import runs_on
from tests.support.reports import failed, report, succeeded
from tests.support.site import wait_for

STORY, OTHER = "/projects/story/", "/projects/other/"
MARKUP = '"><img src=x onerror=alert(1)><b class="injected">' + "w" * 120
LONG_LOG = "".join(f"step {n}\n" for n in range(900)) + "Error code: 429\n" + "tidying\n" * 900


def month_of_the_story():
    """One fixed month, moved to end yesterday, so that it is the same whenever tests run."""
    since, until = datetime(2026, 1, 5, tzinfo=UTC), datetime(2026, 2, 3, tzinfo=UTC)
    reports = list(sample_reports(STORIES[0], range(700), since=since, until=until, rng=Random(1)))

    def moved(day):
        return str(date.fromisoformat(day[0]) + (today() - until.date()))

    return json.loads(re.sub(r"2026-0[12]-\d\d", moved, json.dumps(reports)))


@pytest.fixture(scope="module")
def send(site):
    """Reports runs, and returns the address of the last one's page."""
    token = cache(site.token)

    def send(*reports, to="other"):
        site.post("/api/v1/batches", token(to), {"runs": reports}).raise_for_status()
        return reports and site.post("/api/v1/runs", token(to), reports[-1]).json()["url"]

    return send


@pytest.fixture(scope="module")
def tab(browser, site, send):
    send(*month_of_the_story(), to="story")
    with watched_page(browser, base_url=site.url) as page:
        page.clock.install()
        sign_in(page, site)
        yield page


@pytest.fixture
def page(tab):
    tab.set_viewport_size(WIDE)
    tab.emulate_media(color_scheme="light")
    yield tab
    errors, tab.errors[:] = list(tab.errors), []
    assert errors == []


def point_at(page, element):
    """Plotly takes the mouse on a layer above what it draws."""
    element.scroll_into_view_if_needed()
    box = element.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    expect(page.locator(".hovertext")).to_be_visible()


def is_in_its_box(line):
    return line.evaluate(
        """line => {
            const [own, box] = [line, line.closest(".scroll")].map(e => e.getBoundingClientRect());
            return own.top >= box.top && own.bottom <= box.bottom;
        }"""
    )


def test_a_red_number_leads_to_the_stderr_within_three_clicks(page):
    page.goto("/")
    page.locator(f".projects a.bad[href^='{STORY}']").click()
    page.locator("tr", has_text="Unusable answer").locator(".row-link").first.click()
    expect(page.locator("[data-stream=stderr]:visible").first).to_contain_text("Error")


def test_the_tallest_bar_of_errors_leads_to_the_outage(page):
    page.goto(STORY)
    expect(page.locator(".insights")).to_contain_text("“Provider error” ended")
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
    page.goto(STORY)
    expect(page.locator(".answer")).to_contain_text("Getting less reliable")
    page.get_by_role("link", name="Compare versions").click()
    expect(page.locator(".answer")).to_contain_text("1.5.0 does worse than 1.4.0")
    page.locator(".heat tr", has_text="Unusable answer").locator("td a").first.click()
    expect(page).to_have_url(re.compile("agent_version=1.5.0&failure_class=invalid_output"))


def test_the_pages_lead_to_wasted_retries_and_on_to_a_second_attempts_stderr(page):
    page.goto(STORY + "runs/")
    page.get_by_label("Pages").get_by_role("link", name="Retries and tools").click()
    expect(page.locator(".answer")).to_contain_text("wasted on “Unusable answer”")

    page.locator("#invalid_output .rate b a").first.click()
    page.locator(".row-link").first.click()
    page.locator("#attempts a", has_text="Unusable answer").filter(has_text="attempt 2").click()

    expect(page.locator("#attempt-title")).to_have_text("reporter attempt 2")
    expect(page.locator("[data-stream=stderr] .is-cause")).to_contain_text("JSONDecodeError")


def test_the_pages_lead_to_what_a_regressed_groups_runs_have_in_common(page, send):
    page.goto(STORY + "failures/")
    page.locator(".row-link", has_text="JSONDecodeError").click()
    cause = page.locator(".row-cause", has_text="JSONDecodeError").locator(".clip").first
    attempts = [failed("invalid_output", cause.inner_text())]
    page.get_by_role("button", name="Resolve").click()
    expect(page.get_by_role("button", name="Reopen")).to_be_visible()
    again = report("again", "failed", agent_version="1.5.0", attempts=attempts)
    send(again, to="story")

    page.get_by_label("Pages").get_by_role("link", name="Failures").click()
    page.locator("tr", has_text="Regressed").locator(".row-link").click()

    expect(page.locator(".answer")).to_contain_text("have version 1.5.0")


def test_a_filter_and_a_charts_runs_are_reached_by_keyboard(page):
    page.goto(f"{STORY}?days=7")
    page.locator("summary", has_text="Filter").press("Enter")
    page.locator(".filter-menu summary", has_text="Model").press("Enter")
    page.get_by_role("link", name="gpt-4.1-mini").press("Enter")
    page.wait_for_url(re.compile("model=gpt-4.1-mini"))
    page.locator("#outcomes-table summary").focus()
    for key in ("Enter", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    page.wait_for_url(re.compile(r"/runs/\?since=.*model=gpt-4.1-mini"))


def test_by_keyboard_a_search_leads_to_its_match_in_the_log(page, send):
    send(report("sought", "failed", attempts=[failed(stderr=LONG_LOG)]))
    page.goto(OTHER + "runs/")

    page.keyboard.type("/STEP 45")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    page.keyboard.press("j")
    with page.expect_navigation():
        page.keyboard.press("Enter")

    expect(page.locator(".log output")).to_have_text("1 / 11")
    page.get_by_label("Find in stderr").press("Shift+Enter")
    expect(page.locator(".log output")).to_have_text("11 / 11")
    assert is_in_its_box(page.locator(".line", has_text="step 459"))


def test_a_long_log_opens_at_its_cause_and_a_line_link_at_its_line(page, send):
    page.goto(send(report("long", "failed", attempts=[failed(stderr=LONG_LOG)])))
    assert is_in_its_box(page.locator(".is-cause"))

    page.locator(".line[id$=-L500] a").click()
    expect(page).to_have_url(re.compile(r"\?attempt=\d+#stderr-\d+-L500"))
    link = page.url
    page.goto("about:blank")
    page.goto(link)

    assert is_in_its_box(page.locator(".line:target"))


def test_an_open_page_fills_in_and_then_refreshes_in_place(page, send):
    send(to="filling")
    page.goto("/projects/filling/")
    expect(page.locator(".answer")).to_have_text("Waiting for the first run.")
    assert serious_faults(page) == []
    send(*runs_on(1, succeeded=1), to="filling")
    page.clock.fast_forward(31_000)
    expect(page.locator(".answer")).to_contain_text("(1 of 1)")
    page.locator("#outcomes-table summary").press("Enter")
    wait_for_charts(page)
    top = page.evaluate("scrollY")

    send(*runs_on(1, failures=1), to="filling")
    page.clock.fast_forward(31_000)
    expect(page.locator(".answer")).to_contain_text("(1 of 2)")
    expect(page.locator("#outcomes-plot .trace")).to_have_count(2)
    expect(page.locator("#outcomes-rows")).to_be_visible()
    expect(page.locator("#outcomes-table summary")).to_be_focused()
    assert page.evaluate("scrollY") == top > 0


def test_a_running_run_refreshes_and_keeps_the_readers_place_in_a_log(page, send):
    first = failed(stderr=LONG_LOG)
    page.goto(send(report("live", "running", attempts=[first])))
    page.get_by_label("Find in stderr").fill("step 333")
    page.locator(".log .scroll").focus()
    send(report("live", "failed", revision=1, attempts=[first, failed("auth", "no key")]))

    page.clock.fast_forward(11_000)

    expect(page.locator(".answer")).to_contain_text("Bad credentials: the run failed")
    expect(page.locator("#attempt-title")).to_have_text("main attempt 1")
    expect(page.locator(".log output")).to_have_text("1 / 1")
    assert is_in_its_box(page.locator(".line", has_text="step 333"))


def test_new_runs_do_not_move_the_row_that_is_being_read(page, send):
    send(*runs_on(2, succeeded=40, task="busy"))
    page.goto(OTHER + "runs/?task=busy")
    row = page.locator("#" + page.locator("tbody tr").nth(15).get_attribute("id"))
    page.evaluate("scrollTo(0, 500)")
    before = row.bounding_box()["y"]
    send(report("newer", task="busy"))

    page.clock.fast_forward(31_000)
    expect(page.locator(".answer")).to_contain_text("41 runs")
    page.clock.run_for(100)

    assert row.bounding_box()["y"] == pytest.approx(before, abs=1)


def test_markup_stays_text_in_charts_and_comparisons(page, send):
    markup = "<b>x</b>&lt;"
    fields = {"agent_version": markup, "labels": {markup: markup}, "message": markup}
    reports = runs_on(3, succeeded=40, agent_version="1") + runs_on(1, failures=20, **fields)
    send(*(each | {"task": "marked-up"} for each in reports))
    page.goto(OTHER + "?task=marked-up")
    wait_for_charts(page)
    expect(page.locator("#rolling-plot .annotation-text")).to_have_text(markup)
    expect(page.locator(".insights")).to_contain_text(f"Version {markup} succeeded")
    page.get_by_role("link", name="Compare versions").click()
    expect(page.locator(".answer")).to_contain_text(f"{markup} does worse")
    expect(page.locator(".tabs")).to_contain_text(markup)


def test_markup_in_any_field_stays_text_and_fits_a_phone(page, send):
    names = ("task", "model", "agent", "agent_version", "branch", "host", "repo", "commit")
    error = {"class": "timeout", "message": MARKUP, "rule": MARKUP}
    attempt = failed(stderr=MARKUP, command=MARKUP, details={MARKUP: [MARKUP]}) | {"error": error}
    attempts = [each | {"stage": MARKUP, "model": MARKUP} for each in (attempt, succeeded())]
    fields = dict.fromkeys(names, MARKUP) | {"ci_url": f"https://ci.example/{MARKUP}"}
    fields |= {"labels": {MARKUP: MARKUP}, "details": {MARKUP: MARKUP}, "started_at": time.time()}
    send(report("plain"))
    run_url = send(report(MARKUP, attempts=attempts, **fields))
    page.set_viewport_size(PHONE)
    page.goto(run_url)
    group_url = page.locator("#attempt a.chip").get_attribute("href")
    lists = [f"runs/?q={MARKUP}", f"runs/delete/?q={MARKUP}&task={MARKUP}", "failures/"]

    for url in (run_url, group_url, *(OTHER + each for each in lists)):
        page.goto(url)
        expect(page.locator("main")).to_contain_text('<b class="injected">')
        assert page.locator("main img, .injected").count() == 0
        assert not scrolls_sideways(page), url


def test_a_laptops_first_screen_holds_the_headline_the_rate_and_its_chart(page):
    page.set_viewport_size({"width": 1366, "height": 660})
    page.goto(STORY)
    for part in (".answer", ".headline-figures .stat >> nth=0", "#rolling-plot"):
        expect(page.locator(part)).to_be_in_viewport(ratio=1)
    expect(page.locator(".chart h2").nth(1)).to_have_text("Errors by class")
    expect(page.locator(".chart h2").nth(2)).to_have_text("Retry counts")


def test_a_tiles_small_print_is_reached_by_pointer_and_by_keyboard(page):
    page.goto(STORY)
    page.mouse.move(0, 0)
    tile = page.locator(".stat").first
    tip = tile.locator(".tip")
    expect(tip).to_be_hidden()
    tile.get_by_role("button", name="Details").hover()
    expect(tip).to_be_visible()
    page.mouse.move(0, 0)
    tile.get_by_role("button", name="Details").focus()
    expect(tip).to_be_visible()
    assert serious_faults(page) == []
    page.keyboard.press("Escape")
    expect(tip).to_be_hidden()
    for _ in range(tile.locator("dd:not(.tip) a").count() + 1):
        page.keyboard.press("Tab")
    expect(tip.locator("a").first).to_be_focused()


def test_a_page_whose_sign_in_has_ended_asks_for_it_again(browser, site, page):
    with watched_page(browser, base_url=site.url) as other:
        other.clock.install()
        sign_in(other, site)
        other.goto(STORY + "tasks/")
        other.context.clear_cookies()
        other.clock.fast_forward(31_000)
        expect(other).to_have_url(re.compile(f"/accounts/login/.next={STORY}tasks/"))


def test_on_a_phone_nothing_that_matters_is_off_the_screen(page, send):
    step = {"type": "tool", "name": "mcp__" + "long_name_" * 12, "status": "failed"}
    run_url = send(report("phone", "failed", attempts=[failed("auth", "no key", steps=[step])]))
    page.set_viewport_size(PHONE)
    page.goto(run_url)
    for url in (page.locator("#attempt a.chip").get_attribute("href"), run_url):
        page.goto(url)
        page.locator("summary", has_text="Change class").first.click()
        save = page.get_by_role("button", name="Save")
        box = save.bounding_box()
        assert 0 <= box["x"] < box["x"] + box["width"] <= PHONE["width"]

    page.goto(OTHER + "tools/")
    denied = page.locator("tr", has_text="long_name").locator("td").nth(2).bounding_box()
    assert denied["x"] + denied["width"] <= PHONE["width"]
    pages = page.get_by_label("Pages")
    expect(pages).to_have_attribute("data-more", "before after")
    pages.evaluate("row => row.scrollLeft = row.scrollWidth")
    expect(pages).to_have_attribute("data-more", "before")


def test_the_weekly_report_prints_on_one_page(page):
    page.goto(f"{STORY}weekly/")
    assert len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) == 1


@pytest.mark.parametrize(
    ("path", "opens_a_row"),
    [
        ("/", False),
        (f"{STORY}?days=10", False),
        (f"{STORY}costs/?days=10", False),
        (f"{STORY}tools/?days=10", False),
        (f"{STORY}compare/", False),
        (f"{STORY}tasks/", False),
        (f"{STORY}weekly/", False),
        (f"{STORY}runs/?days=3&retries=1-", False),
        (f"{STORY}runs/?days=7&failure_class=invalid_output", True),
        (f"{STORY}runs/delete/", False),
        (f"{STORY}failures/?days=5", False),
        (f"{STORY}failures/?days=5", True),
        (f"{STORY}retries/?days=10", False),
    ],
)
def test_pages_pass_axe_when_light_and_wide_and_when_dark_on_a_phone(page, path, opens_a_row):
    page.goto(path)
    if opens_a_row:
        page.goto(page.locator(".row-link").first.get_attribute("href"))
    wait_for_charts(page)
    assert page.evaluate("'Plotly' in window") == bool(page.locator(".chart").count())
    assert serious_faults(page) == []

    page.set_viewport_size(PHONE)
    page.emulate_media(color_scheme="dark")

    wait_for(lambda: not scrolls_sideways(page), timeout_s=30)
    assert serious_faults(page, VISUAL_RULES) == []
