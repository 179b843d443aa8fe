import re
import secrets

import pytest

from metrics.alerts.channels import KINDS
from metrics.alerts.models import Delivery, Watch
from runs.access.models import Role
from tests.support.alerts import verified
from tests.support.provider import Reply
from tests.support.users import make_user, signed_in, text_of

PAGE = "/projects/demo/settings/alerts/"


@pytest.fixture
def admin(project):
    return signed_in(make_user("ada", project=project, role=Role.ADMIN))


def test_a_destination_and_its_secret_are_never_shown_again(admin, project, receiver, caplog):
    path = secrets.token_hex(8)
    receiver.script(Reply(500, f"No {path} here"))
    fields = {"name": "Pager", "destination": f" {receiver.url}/{path} "}
    secret = re.search(r"whsec_[^<]+", text_of(admin.post(f"{PAGE}channels/new/webhook/", fields)))[
        0
    ]
    channel = f"{PAGE}channels/{project.channels.get().pk}"
    tested = text_of(admin.post(f"{channel}/test/", follow=True))
    assert "The test did not reach “Pager”" in tested
    assert verified(receiver.requests[0], secret)["type"] == "test"
    assert Delivery.objects.get().state == "failed"
    shown = tested + text_of(admin.get(f"{channel}/remove/"))
    admin.post(f"{channel}/remove/")
    shown += text_of(admin.get("/projects/demo/settings/audit/")) + caplog.text
    assert "channel.removed" in shown
    assert path not in shown
    assert secret not in shown


@pytest.mark.parametrize(
    ("kind", "destination", "hint"),
    [
        ("slack", "https://hooks.slack.test/services/abc", "…slack.test/…"),
        ("webhook", "https://pager/abc", "pager/…"),
        ("webhook", "http://127.0.0.1:1/abc", "127.0.0.1/…"),
        ("email", "team@example.com", "…@example.com"),
    ],
)
def test_a_hint_keeps_only_the_domain(kind, destination, hint):
    assert KINDS[kind].hint(destination) == hint


def test_a_private_address_is_refused_with_the_remedy(admin, project):
    fields = {"name": "Pager", "destination": "http://127.0.0.1:1/"}
    assert "NEXUS_ALERT_NETWORKS" in text_of(admin.post(f"{PAGE}channels/new/slack/", fields))
    assert not project.channels.exists()


def test_a_test_mail_arrives(admin, project, mailbox):
    fields = {"name": "Team", "destination": "team@example.com", "gets_alerts": "on"}
    admin.post(f"{PAGE}channels/new/email/", fields)
    answer = admin.post(f"{PAGE}channels/{project.channels.get().pk}/test/", follow=True)
    assert "Sent a test to “Team”." in text_of(answer)
    assert mailbox.mails[0]["Subject"] == "[demo] A test from Nexus"


def test_a_rule_is_adjusted_switched_and_audited(admin, project):
    refused = admin.post(f"{PAGE}rules/rate/", {"window": 20, "min_runs": 21})
    assert "cannot be more than" in text_of(refused)
    admin.post(f"{PAGE}rules/rate/", {"window": 50, "min_runs": 10, "recovery_percent": 95})
    page = text_of(admin.post(f"{PAGE}rules/rate/switch/", {"off": ""}, follow=True))
    assert "last 50 runs" in page
    assert "Recovers at 95%" in page
    assert Watch.objects.get().rules["rate"]["is_on"] is False
    assert project.audit_entries.filter(action="alert_rule.changed").count() == 2


def test_a_rule_shows_that_it_is_firing(admin, watched):
    watched.succeed(30)
    assert "Firing" not in text_of(admin.get(PAGE))
    watched.fail(7)
    page = text_of(admin.get(PAGE))
    assert page.count("Firing since") == 1
    assert "Now 76.7% (23 of 30)." in page
