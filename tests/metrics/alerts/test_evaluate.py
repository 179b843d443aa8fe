from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from metrics.alerts import evaluate
from metrics.alerts.delivery import send_due
from metrics.alerts.models import Watch
from tests.support.alerts import Watched, channel_to
from tests.support.reports import make_project


def test_checking_is_one_query_while_no_run_comes(watched, django_assert_num_queries):
    watched.succeed(3)
    with django_assert_num_queries(1):
        watched.wait()


def test_ingestion_does_no_alert_work(watched):
    with CaptureQueriesContext(connection) as queries:
        watched.add(1, "auth")
    assert not [query for query in queries if "alerts_" in query["sql"]]


def test_of_two_checks_from_one_starting_point_one_counts(watched):
    watched.add(1, "auth")
    for watch in [Watch.objects.get(), Watch.objects.get()]:
        evaluate.check(watch, now=watched.now)
    assert watched.kinds == ["fired"]


def test_a_check_that_breaks_loses_no_alert_and_stops_no_other(watched, monkeypatch):
    other, queue = Watched(make_project("other")), evaluate.queue

    def break_after_queueing(channel, message):
        queue(channel, message)
        assert channel != watched.channel

    other.add(1, "auth")
    with monkeypatch.context() as patch:
        patch.setattr(evaluate, "queue", break_after_queueing)
        watched.add(1, "auth")
        watched.wait(other.now - watched.now)
    assert (watched.kinds, other.kinds) == ([], ["fired"])
    watched.wait()
    assert watched.kinds == ["fired"]


@pytest.mark.django_db(transaction=True)
def test_nodes_that_work_at_once_send_one_alert(watched, receiver):
    watched.channel.delete()
    channel_to(watched.project, receiver.url)
    watched.add(1, "auth")

    def work(_):
        evaluate.check_projects(now=watched.now)
        send_due(now=watched.now)
        connection.close()

    with ThreadPoolExecutor(4) as nodes:
        list(nodes.map(work, range(4)))
    assert len(receiver.requests) == 1
