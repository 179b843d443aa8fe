"""A real Chromium. Tests take the `page` fixture, which fails on any error in the console."""

import shutil
from contextlib import contextmanager

import pytest
from axe_playwright_python.base import AXE_SCRIPT
from playwright.sync_api import expect, sync_playwright

WIDE = {"width": 1360, "height": 900}
PHONE = {"width": 390, "height": 844}
# Those of axe's rules that another theme or width can break.
VISUAL_RULES = [
    "button-name",
    "color-contrast",
    "link-in-text-block",
    "link-name",
    "scrollable-region-focusable",
    "summary-name",
]

# As patient as Playwright's actions are, for a machine that is busy with other tests.
expect.set_options(timeout=30_000)


@contextmanager
def chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        pytest.skip("Needs `chromium` on PATH. On Debian: apt-get install chromium")
    with (
        sync_playwright() as playwright,
        # Debian's Chromium otherwise draws with an emulated GPU, which is slow.
        playwright.chromium.launch(executable_path=path, args=["--disable-gpu"]) as browser,
    ):
        yield browser


@contextmanager
def watched_page(browser, **options):
    """A page of its own. A test that expects a console error removes it from `page.errors`."""
    with browser.new_context(**{"viewport": WIDE, "locale": "en-GB", **options}) as context:
        page = context.new_page()
        page.errors = errors = []
        page.on("console", lambda line: line.type == "error" and errors.append(line.text))
        page.on("pageerror", lambda error: errors.append(str(error)))
        yield page
        assert errors == []


def sign_in(page, site, account=None):
    """Sign in through the form, as the site's administrator unless given a name and password."""
    username, password = account or site.admin
    page.goto(f"{site.url}/accounts/login/")
    page.fill("[name=username]", username)
    page.fill("[name=password]", password)
    with page.expect_navigation():
        page.press("[name=password]", "Enter")


def wait_for_charts(page):
    page.locator("[data-figure]:not([data-drawn])").first.wait_for(state="detached")


def serious_faults(page, rules=None):
    """What axe finds seriously wrong with the page, as each rule's name and first element."""
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE_SCRIPT)
    options = {"resultTypes": ["violations"], **({"runOnly": rules} if rules else {})}
    faults = page.evaluate("async options => (await axe.run(options)).violations", options)
    return [
        (fault["id"], fault["nodes"][0]["html"])
        for fault in faults
        if fault["impact"] in ("serious", "critical")
    ]


def scrolls_sideways(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")
