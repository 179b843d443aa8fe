"""The main path in Firefox, which Playwright can drive only in a build of its own."""

import shutil
from random import Random

import pytest
from axe_playwright_python.base import AXE_SCRIPT
from django.utils import timezone
from selenium.common import StaleElementReferenceException
from selenium.webdriver import Firefox, FirefoxOptions, FirefoxService, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from nexusweb.sample.reports import sample_reports
from nexusweb.sample.story import STORIES
from runs.days import ONE_DAY
from tests.support.browser import WIDE
from tests.support.reports import failed, report

FAULTS = """
const done = arguments[0];
axe.run({resultTypes: ["violations"]}).then(({violations}) => done(
    violations.filter(v => ["serious", "critical"].includes(v.impact)).map(v => v.nodes[0].html)));
"""


@pytest.fixture
def firefox():
    browser = shutil.which("firefox-esr") or shutil.which("firefox")
    if not (browser and (driver := shutil.which("geckodriver"))):
        pytest.skip("Needs Firefox and `geckodriver` on PATH. `.ci/run` shows how to get them.")
    options = FirefoxOptions()
    options.binary_location = browser
    options.add_argument("--headless")
    # With a driver named, Selenium downloads nothing and reports nothing.
    with Firefox(options, FirefoxService(driver)) as firefox:
        firefox.set_window_size(**WIDE)
        yield firefox


def test_from_sign_in_through_the_charts_to_a_failed_runs_stderr(firefox, site):
    def shown(selector):
        def find(_):
            found = firefox.find_elements(By.CSS_SELECTOR, selector)
            return next((each for each in found if each.is_displayed()), None)

        return WebDriverWait(firefox, 60, 0.1, [StaleElementReferenceException]).until(find)

    def faults():
        firefox.execute_script(AXE_SCRIPT)
        return firefox.execute_async_script(FAULTS)

    now = timezone.now()
    since, until = now - 9 * ONE_DAY, now - ONE_DAY
    runs = [*sample_reports(STORIES[0], range(120), since=since, until=until, rng=Random(1))]
    runs.append(report("last", "failed", attempts=[failed(stderr="Error code: 429")]))
    site.post("/api/v1/batches", site.token("firefox"), {"runs": runs}).raise_for_status()

    firefox.get(f"{site.url}/projects/firefox/")
    shown("[name=username]").send_keys(site.admin[0])
    shown("[name=password]").send_keys(site.admin[1], Keys.ENTER)
    shown("#rolling-plot[data-drawn] .scatterlayer")
    shown("#errors-plot[data-drawn] .point")
    assert "Merge rate" in shown("#funnel").text
    assert faults() == []
    shown(".tip-button").click()
    assert "The true rate is probably within" in shown(".tip").text

    shown(".filter-bar summary:not([title])").click()
    shown(".filter-menu summary")
    firefox.get(site.url)
    shown(".projects .recent a[href*='/firefox/'][href*='outcome=failed']").click()
    shown(".row-link").click()
    assert "Error code: 429" in shown("[data-stream=stderr] .is-cause").text
    assert faults() == []
