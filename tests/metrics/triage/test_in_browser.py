import re
import time

import pytest
from playwright.sync_api import expect

from tests.support.browser import (
    PHONE,
    WIDE,
    scrolls_sideways,
    serious_faults,
    sign_in,
    wait_for_charts,
    watched_page,
)
from tests.support.pages import runs_on
from tests.support.reports import failed, report, succeeded
from tests.support.site import Site

SAMPLE, OTHER = "/projects/sample-1/", "/projects/other/"
MARKUP = '"><img src=x onerror=alert(1)><b class="injected">' + "w" * 120
LONG_LOG = "".join(f"step {n}\n" for n in range(900)) + "Error code: 429\n" + "tidying\n" * 900


@pytest.fixture(scope="module")
def seeded(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("seeded")) as site:
        site.manage("seed", "--runs=800", "--projects=1", "--days=30")
        site.writer = site.token("other")
        yield site


@pytest.fixture(scope="module")
def session(browser, seeded):
    with watched_page(browser) as page:
        sign_in(page, seeded)
        return page.context.storage_state()


@pytest.fixture
def page(browser, seeded, session):
    with watched_page(browser, base_url=seeded.url, storage_state=session) as page:
        yield page


def send(site, each):
    """Report a run, and return its page's address."""
    return site.post("/api/v1/runs", site.writer, each).raise_for_status().json()["url"]


def is_in_its_box(line):
    return line.evaluate(
        """line => {
            const [own, box] = [line, line.closest(".scroll")].map(e => e.getBoundingClientRect());
            return own.top >= box.top && own.bottom <= box.bottom;
        }"""
    )


def test_the_pages_lead_to_wasted_retries_and_on_to_a_second_attempts_stderr(page):
    page.goto(SAMPLE + "runs/")
    page.get_by_label("Pages").get_by_role("link", name="Retries").click()
    expect(page.locator(".answer")).to_contain_text("wasted on invalid_output")

    page.locator("#invalid_output .rate b a").first.click()
    page.locator(".row-link").first.click()
    page.locator("#steps a", has_text="invalid_output").filter(has_text="attempt 2").click()

    expect(page.locator("#attempt-title")).to_have_text("reporter attempt 2")
    expect(page.locator("[data-stream=stderr] .is-cause")).to_contain_text("JSONDecodeError")


def test_the_pages_lead_to_what_a_regressed_groups_runs_have_in_common(page, seeded):
    page.goto(SAMPLE + "failures/")
    page.locator(".row-link", has_text="JSONDecodeError").click()
    cause = page.locator(".row-cause", has_text="JSONDecodeError").locator(".clip").first
    attempts = [failed("invalid_output", cause.inner_text())]
    page.get_by_role("button", name="Resolve").click()
    expect(page.get_by_role("button", name="Reopen")).to_be_visible()
    again = report("again", "failed", agent_version="1.5.0", attempts=attempts)
    seeded.post("/api/v1/runs", seeded.token("sample-1"), again).raise_for_status()

    page.get_by_label("Pages").get_by_role("link", name="Failures").click()
    page.locator("tr", has_text="Regressed").locator(".row-link").click()

    expect(page.locator(".answer")).to_contain_text("have version 1.5.0")


def test_by_keyboard_a_search_leads_to_its_match_in_the_log(page, seeded):
    send(seeded, report("sought", "failed", attempts=[failed(stderr=LONG_LOG)]))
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


def test_a_long_log_opens_at_its_cause_and_a_line_link_at_its_line(page, seeded):
    page.goto(send(seeded, report("long", "failed", attempts=[failed(stderr=LONG_LOG)])))
    assert is_in_its_box(page.locator(".is-cause"))

    page.locator(".line[id$=-L500] a").click()
    expect(page).to_have_url(re.compile(r"\?attempt=\d+#stderr-\d+-L500"))
    link = page.url
    page.goto("about:blank")
    page.goto(link)

    assert is_in_its_box(page.locator(".line:target"))


def test_a_running_run_refreshes_and_keeps_the_readers_place_in_a_log(page, seeded):
    first = failed(stderr=LONG_LOG)
    page.clock.install()
    page.goto(send(seeded, report("live", "running", attempts=[first])))
    page.get_by_label("Find in stderr").fill("step 333")
    page.locator(".log .scroll").focus()
    send(seeded, report("live", "failed", revision=1, attempts=[first, failed("auth", "no key")]))

    page.clock.run_for(11_000)

    expect(page.locator(".answer")).to_contain_text("Failed in main with auth")
    expect(page.locator("#attempt-title")).to_have_text("main attempt 1")
    expect(page.locator(".log output")).to_have_text("1 / 1")
    assert is_in_its_box(page.locator(".line", has_text="step 333"))


def test_new_runs_do_not_move_the_row_that_is_being_read(page, seeded):
    batch = {"runs": runs_on(2, succeeded=40, task="busy")}
    seeded.post("/api/v1/batches", seeded.writer, batch).raise_for_status()
    page.clock.install()
    page.goto(OTHER + "runs/?task=busy")
    row = page.locator("#" + page.locator("tbody tr").nth(15).get_attribute("id"))
    page.evaluate("scrollTo(0, 500)")
    before = row.bounding_box()["y"]
    send(seeded, report("newer", task="busy"))

    page.clock.run_for(31_000)
    expect(page.locator(".answer")).to_contain_text("41 runs")
    page.clock.run_for(100)

    assert row.bounding_box()["y"] == pytest.approx(before, abs=1)


def test_markup_in_any_field_stays_text_and_fits_a_phone(page, seeded):
    names = ("task", "model", "agent", "agent_version", "branch", "host", "repo", "commit")
    error = {"class": "timeout", "message": MARKUP, "rule": MARKUP}
    attempt = failed(stderr=MARKUP, command=MARKUP, details={MARKUP: [MARKUP]}) | {"error": error}
    attempts = [each | {"stage": MARKUP, "model": MARKUP} for each in (attempt, succeeded())]
    fields = dict.fromkeys(names, MARKUP) | {"ci_url": f"https://ci.example/{MARKUP}"}
    fields |= {"labels": {MARKUP: MARKUP}, "details": {MARKUP: MARKUP}, "started_at": time.time()}
    send(seeded, report("plain"))
    run_url = send(seeded, report(MARKUP, attempts=attempts, **fields))
    page.set_viewport_size(PHONE)
    page.goto(run_url)
    group_url = page.locator("#attempt a.chip").get_attribute("href")
    lists = [f"runs/?q={MARKUP}", f"runs/delete/?q={MARKUP}&task={MARKUP}", "failures/"]

    for url in (run_url, group_url, *(OTHER + each for each in lists)):
        page.goto(url)
        expect(page.locator("main")).to_contain_text('<b class="injected">')
        assert page.locator("main img, .injected").count() == 0
        assert not scrolls_sideways(page), url


@pytest.mark.parametrize(
    ("path", "opens_a_row"),
    [
        ("runs/?days=7&outcome=failed", False),
        ("runs/?failure_class=invalid_output", True),
        ("runs/delete/", False),
        ("failures/?days=7", False),
        ("failures/", True),
        ("retries/", False),
    ],
)
def test_each_page_is_accessible_in_both_themes_and_fits_a_phone(page, path, opens_a_row):
    page.goto(SAMPLE + path)
    if opens_a_row:
        page.goto(page.locator(".row-link").first.get_attribute("href"))
    wait_for_charts(page)

    for size, scheme in ((WIDE, "light"), (PHONE, "dark")):
        page.set_viewport_size(size)
        page.emulate_media(color_scheme=scheme)
        assert serious_faults(page) == []
        assert not scrolls_sideways(page)
