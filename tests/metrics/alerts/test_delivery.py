import json
from datetime import UTC, datetime, timedelta

import pytest
from django.utils import timezone
from standardwebhooks import WebhookVerificationError

from metrics.alerts import delivery as delivering
from metrics.alerts.channels import KINDS
from metrics.alerts.delivery import LEASE, WAITS_S, queue, send_due, send_test
from metrics.alerts.messages import Message
from metrics.alerts.models import Delivery
from metrics.alerts.weekly import queue_weekly_reports
from tests.support.alerts import DAY, HOUR, ORIGIN, channel_to, verified
from tests.support.provider import Reply
from tests.support.reports import failed, report, store

HOSTILE = "<!channel> <https://example.com|click> *now* & <b>\r\nBcc: eve@example.com"


def queued(channel, title="Down", **fields):
    fields = {"kind": "alert.fired", "at": timezone.now(), "project": "demo", **fields}
    return queue(channel, Message(title=title, path="/runs/", lines=["It broke"], **fields))


def after(seconds):
    return timezone.now() + timedelta(seconds=seconds)


def test_a_webhook_passes_the_standard_verifier(project, receiver):
    channel = channel_to(project, f"{receiver.url}/hook/日本?key=1")
    queued(channel, "落ちた", count=7)
    send_due()
    [request] = receiver.requests
    event = verified(request, channel.signing_secret)
    assert request.path == "/hook/%E6%97%A5%E6%9C%AC?key=1"
    assert event["type"] == "alert.fired"
    assert {"title": "落ちた", "count": 7, "url": f"{ORIGIN}/runs/"}.items() <= event[
        "data"
    ].items()
    with pytest.raises(WebhookVerificationError):
        verified(request, KINDS["webhook"].new_signing_secret())


def test_the_public_address_wins_over_the_one_that_was_used(project, receiver):
    queued(channel_to(project, receiver.url))
    send_due(origin="https://public.test")
    assert receiver.requests[0].body["data"]["url"] == "https://public.test/runs/"


def test_a_failed_try_is_repeated_with_its_id_and_is_not_overtaken(project, receiver):
    receiver.script(Reply(429, headers={"Retry-After": 60}), Reply(204))
    channel = channel_to(project, receiver.url)
    queued(channel, "Down")
    queued(channel, "Recovered")
    send_due()
    send_due(now=after(50))
    assert len(receiver.requests) == 1
    for _ in range(3):
        send_due(now=after(70))
    assert [r.body["data"]["title"] for r in receiver.requests] == ["Down", "Down", "Recovered"]
    assert len({r.headers["webhook-id"] for r in receiver.requests}) == 2
    assert [(d.state, d.message) for d in Delivery.objects.all()] == [("sent", {})] * 2


def test_a_delivery_whose_sender_died_is_sent_when_the_lease_ends(project, receiver):
    delivery = queued(channel_to(project, receiver.url))
    assert delivering.claim(delivery, timezone.now())
    send_due()
    assert receiver.requests == []
    send_due(now=timezone.now() + LEASE)
    assert Delivery.objects.get().state == "sent"


def test_tries_end_after_a_day(project, receiver):
    receiver.script(Reply(500))
    queued(channel_to(project, receiver.url))
    for hours in range(len(WAITS_S) + 3):
        send_due(now=timezone.now() + hours * HOUR)
    assert timedelta(seconds=sum(WAITS_S)) > DAY
    assert (Delivery.objects.get().state, len(receiver.requests)) == ("failed", len(WAITS_S) + 1)


@pytest.mark.parametrize(("kind", "state"), [("slack", "failed"), ("webhook", "waiting")])
def test_only_slack_means_404_for_good(project, receiver, kind, state):
    receiver.script(Reply(404, "no_service"))
    queued(channel_to(project, receiver.url, kind))
    send_due()
    assert Delivery.objects.get().state == state


def test_410_pauses_a_channel_until_a_test_gets_through(project, receiver):
    receiver.script(Reply(410), Reply(200))
    channel = channel_to(project, receiver.url)
    queued(channel)
    send_due()
    assert project.channels.get().is_gone
    send_test(channel, origin=ORIGIN)
    assert not project.channels.get().is_gone


def test_reported_text_is_inert_in_slack(project, receiver):
    channel = channel_to(project, receiver.url, "slack")
    message = Message(kind="test", at=after(0), project=HOSTILE * 3, title="Down", path="/runs/")
    queue(channel, message.model_copy(update={"lines": [HOSTILE]}))
    send_due()
    body = receiver.requests[0].body
    header, text, link = (block["text"] for block in body["blocks"])
    assert "<" not in body["text"] + header["text"] + text["text"]
    assert (header["type"], text["type"], len(header["text"])) == ("plain_text", "plain_text", 150)
    assert link["text"] == f"<{ORIGIN}/runs/|Open in Nexus>"


def test_an_alert_is_mailed_with_its_cause_and_no_raw_log(watched, mailbox):
    watched.channel.delete()
    watched.project.name = HOSTILE
    watched.project.save()
    channel_to(watched.project, "team@example.com", "email")
    attempt = failed("auth", "401 キーが無効です", stderr="only in the raw log\n401\n")
    watched.succeed(1, status="failed", attempts=[attempt])
    assert "raw log" not in json.dumps(Delivery.objects.get().message)
    send_due(now=watched.now)
    [mail] = mailbox.mails
    assert (mail["To"], mail["Bcc"]) == ("team@example.com", None)
    assert mail.get_content_type() == "text/plain"
    assert "Main cause: Bad credentials: 401 キーが無効です" in mail.get_content()
    assert f"{ORIGIN}/projects/demo/runs/?since=" in mail.get_content()


@pytest.mark.parametrize(("status", "state"), [(450, "waiting"), (550, "failed")])
def test_a_refused_mail_is_logged_without_its_address(project, mailbox, caplog, status, state):
    mailbox.refusal = f"{status} No team@example.com here"
    queued(channel_to(project, "team@example.com", "email"))
    send_due()
    delivery = Delivery.objects.get()
    assert (delivery.state, delivery.status) == (state, status)
    assert "team@" not in delivery.problem + caplog.text


def test_a_mail_that_is_refused_for_good_holds_up_no_later_alert(project, mailbox, monkeypatch):
    async def too_large(*_):
        return "552 Message too large"

    channel = channel_to(project, "team@example.com", "email")
    queued(channel, "Weekly report")
    queued(channel, "Down")
    with monkeypatch.context() as patch:
        patch.setattr(mailbox, "handle_DATA", too_large)
        send_due()
    send_due()
    assert [mail["Subject"] for mail in mailbox.mails] == ["[demo] Down"]


def test_the_weekly_report_is_mailed_once_a_week(project, mailbox):
    monday = datetime(2026, 1, 12, 8, tzinfo=UTC)
    attempts = [failed("sandbox", "<script>alert(1)</script> ![x](http://example.com/x)")]
    store(project, report(status="failed", finished_at="2026-01-07T10:00Z", attempts=attempts))
    weekly = {"gets_weekly": True, "weekly_queued_at": monday - 3 * DAY}
    channel_to(project, "boss@example.com", "email", **weekly)
    channel_to(project, "team@example.com", "email")
    for now, reports in [(monday - HOUR, 0), (monday + DAY, 1), (monday + 6 * DAY, 1)]:
        queue_weekly_reports(now=now)
        assert Delivery.objects.count() == reports
    send_due(now=monday + 6 * DAY)
    [mail] = mailbox.mails
    page = mail.get_body(["html"]).get_content()
    assert mail["Subject"] == "[demo] Weekly report"
    assert f'href="{ORIGIN}/projects/demo/' in page
    assert "<script" not in page
    assert "<img" not in page
    queue_weekly_reports(now=monday + 7 * DAY)
    assert Delivery.objects.count() == 2


def test_the_log_forgets_only_old_deliveries_that_have_ended(watched):
    for days, state in [(91, "sent"), (91, "waiting"), (89, "failed")]:
        delivery = queued(watched.channel, at=timezone.now() - days * DAY)
        Delivery.objects.filter(pk=delivery.pk).update(state=state)
    delivering.forget_old_deliveries()
    assert sorted(Delivery.objects.values_list("state", flat=True)) == ["failed", "waiting"]
