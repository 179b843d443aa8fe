from ipaddress import ip_network

import pytest

from tests.support.alerts import Watched
from tests.support.mailbox import Mailbox
from tests.support.provider import Provider, Reply


@pytest.fixture
def watched(project):
    return Watched(project)


@pytest.fixture
def receiver(settings):
    settings.ALERT_NETWORKS = [ip_network("127.0.0.1")]
    with Provider(Reply(200, "ok")) as receiver:
        yield receiver


@pytest.fixture
def mailbox(settings, monkeypatch):
    with Mailbox() as mailbox:
        mailbox.serve(settings, monkeypatch)
        yield mailbox
