"""From an empty server, through a real command's failure, to its output in the browser."""

import re
import sys

from playwright.sync_api import expect

from tests.support.browser import wait_for_charts
from tests.support.commands import THROTTLED_ONCE, Workspace, sh
from tests.support.site import Site
from tests.support.users import PASSWORD


def create_admin_project_and_token(page, site):
    page.goto(site.setup_link)
    page.fill("[name=username]", "ada")
    page.fill("[name=password1]", PASSWORD)
    page.fill("[name=password2]", PASSWORD)
    page.press("[name=password2]", "Enter")
    page.locator("main a[href$='/new-project/']").first.click()
    page.fill("[name=name]", "My agent")
    page.press("[name=name]", "Enter")
    page.wait_for_url("**/tokens/")
    page.fill("[name=name]", "Laptop")
    page.press("[name=name]", "Enter")
    return re.search(r"nxs_[\w-]{40,}", page.get_by_text("NEXUS_TOKEN=").inner_text())[0]


def test_a_new_user_gets_from_nothing_to_the_output_of_a_failed_test(page, tmp_path):
    runner = Workspace(tmp_path)
    (tmp_path / "test_sum.py").write_text("def test_sum():\n    assert 1 + 1 == 3\n")
    with Site(tmp_path / "site", migrated=False) as site:
        token = create_admin_project_and_token(page, site)
        page.goto(f"{site.url}/projects/my-agent/")
        expect(page.locator("main")).to_contain_text("nexus run")

        runner.env |= {"NEXUS_URL": site.url, "NEXUS_TOKEN": token}
        runner.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
        tests = runner.run("--kind", "sandbox", "--", sys.executable, "-m", "pytest", "test_sum.py")
        throttled = runner.run("--", *sh(f"{THROTTLED_ONCE}; true"))
        assert (tests.returncode, throttled.returncode) == (1, 0)

        summary = site.get("/api/v1/metrics/summary", token).json()
        assert summary["retries"]["total"] == 1
        assert summary["error_classes"].keys() == {"rate_limit", "sandbox"}
        page.reload()
        wait_for_charts(page)
        for text in ("50", "1 of 2", "Rate limited", "Tests failed"):
            expect(page.locator("main")).to_contain_text(text)
        page.goto(re.search(r"http\S+/runs/\d+/", tests.stderr)[0])
        expect(page.get_by_text("assert 1 + 1 == 3").first).to_be_visible()
