import logging
from itertools import count
from threading import Event

from django.db import OperationalError
from django.urls import reverse
from django.utils.module_loading import import_string

from nexusweb import jobs, worker
from tests.support.site import wait_for


def run_until(monkeypatch, done, *functions):
    for function in functions:
        monkeypatch.setattr(jobs, function.__name__, function, raising=False)
    with worker.running({f"nexusweb.jobs.{function.__name__}": 0.001 for function in functions}):
        wait_for(done)


def test_every_listed_job_exists():
    assert all(callable(import_string(name)) for name in jobs.JOBS)


def test_a_slow_job_delays_no_other(monkeypatch):
    calls, released, waits = count(), Event(), []

    def slow():
        waits.append(released.wait(10))

    def quick():
        if next(calls) == 5:
            released.set()

    run_until(monkeypatch, lambda: waits, slow, quick)
    assert waits[0] is True


def test_a_failing_job_is_logged_and_tried_again(monkeypatch, caplog):
    errors, succeeded = [ValueError("a fault"), OperationalError("away")], Event()

    def flaky():
        if errors:
            raise errors.pop()
        succeeded.set()

    run_until(monkeypatch, succeeded.is_set, flaky)
    assert [each.levelno for each in caplog.records if "flaky" in each.message] == [
        logging.WARNING,
        logging.ERROR,
    ]


def test_a_job_makes_links_under_the_sub_path(monkeypatch, settings):
    settings.FORCE_SCRIPT_NAME = "/nexus"
    links = []

    def link():
        links.append(reverse("login"))

    run_until(monkeypatch, lambda: links, link)
    assert links[0] == "/nexus/accounts/login/"
