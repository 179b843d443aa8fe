"""A project with a channel, on a clock of its own."""

import json
from datetime import timedelta
from itertools import count

from django.utils import timezone
from standardwebhooks import Webhook

from metrics.alerts.evaluate import check_projects
from metrics.alerts.models import Delivery, Watch
from metrics.alerts.services import add_channel, save_rule
from tests.support.reports import failed, report, store

ORIGIN = "http://nexus.test"
MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)


def channel_to(project, destination, kind="webhook", **fields):
    fields = {"name": "On call", "destination": destination, **fields}
    return add_channel(project, kind, actor="ada", origin=ORIGIN, **fields)


def verified(request, secret):
    """The event, if the Standard Webhooks library accepts it. Other bytes would fail."""
    return Webhook(secret).verify(json.dumps(request.body), request.headers)


class Watched:
    """Its messages are queued, and nothing sends them."""

    def __init__(self, project):
        self.project, self.ids = project, count()
        self.channel = channel_to(project, "http://127.0.0.1:1/never-sent")
        self.now = timezone.now()

    def set(self, rule, **settings):
        save_rule(self.project, rule, settings, actor="ada")

    def add(self, runs, error_class=None, cause="It broke", *, ago=timedelta(0), **fields):
        """Store runs that end a second apart, without a check."""
        reports = []
        for _ in range(runs):
            self.now += timedelta(seconds=1)
            run = report(f"run-{next(self.ids)}", finished_at=(self.now - ago).isoformat())
            if error_class:
                run |= {"status": "failed", "attempts": [failed(error_class, cause)]}
            reports.append(run | fields)
        store(self.project, *reports, now=self.now)

    def succeed(self, runs, **fields):
        self.add(runs, **fields)
        self.wait()

    def fail(self, runs, error_class="server_error", cause="503 Service Unavailable", **fields):
        """With a check after each run."""
        for _ in range(runs):
            self.add(1, error_class, cause, **fields)
            self.wait()

    def wait(self, time=timedelta(0)):
        """Let time pass with the server up, and check."""
        self.now += time
        if time:
            Watch.objects.update(checked_at=self.now - MINUTE)
        check_projects(now=self.now)

    @property
    def messages(self):
        sent = Delivery.objects.filter(channel=self.channel).order_by("pk")
        return [delivery.message for delivery in sent]

    @property
    def kinds(self):
        return [message["kind"].removeprefix("alert.") for message in self.messages]
