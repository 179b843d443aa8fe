"""From the settings page to the receiver, with a real server and a real browser."""

from tests.support.alerts import verified
from tests.support.browser import PHONE, scrolls_sideways, serious_faults, sign_in
from tests.support.provider import Provider, Reply
from tests.support.reports import failed, report
from tests.support.site import Site, wait_for


def test_an_outage_in_live_reports_sends_one_alert_and_one_recovery(tmp_path, page):
    env = {"NEXUS_ALERT_NETWORKS": "127.0.0.1"}
    with Provider(Reply(204)) as receiver, Site(tmp_path, env=env) as site:
        token = site.token()

        def send(name, count, **fields):
            runs = [report(f"{name}-{number}", **fields) for number in range(count)]
            assert site.post("/api/v1/batches", token, {"runs": runs}).status_code == 200

        sign_in(page, site)
        page.goto(f"{site.url}/projects/demo/settings/alerts/")
        page.get_by_role("switch", name="A task missed its run").click()
        page.get_by_role("link", name="Webhook").click()
        page.get_by_label("Name").fill("Pager")
        page.get_by_label("Webhook address").fill(receiver.url)
        page.get_by_role("button", name="Add channel").click()
        secret = page.locator(".code code").inner_text()

        send("before", 70)
        send("during", 15, status="failed", attempts=[failed(stderr="Error: 503 Overloaded")])
        wait_for(lambda: receiver.requests)
        page.get_by_role("link", name="Back to alerts").click()
        page.get_by_text("Firing since").first.wait_for()
        assert serious_faults(page) == []
        page.set_viewport_size(PHONE)
        assert not scrolls_sideways(page)

        site.stop()
        site.start()
        send("after", 40)
        wait_for(lambda: len(receiver.requests) > 1)
        alert, recovery = (verified(request, secret) for request in receiver.requests)
        assert (alert["type"], recovery["type"]) == ("alert.fired", "alert.recovered")
        assert alert["data"]["count"] == recovery["data"]["count"] == 15
        assert alert["data"]["error_class"] == "server_error"
        assert page.goto(alert["data"]["url"]).ok
        page.goto(f"{site.url}/projects/demo/settings/alerts/")
        assert page.locator("section:has(h2:text('Delivery log')) li").count() == 2
