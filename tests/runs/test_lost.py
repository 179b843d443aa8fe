from concurrent.futures import ThreadPoolExecutor, wait
from datetime import UTC, datetime, timedelta

import pytest
from django.db import connection

from runs.ingestion.derive import derive
from runs.models import Run, Uptime
from runs.services.lost_runs import mark_lost_runs
from tests.support.reports import report, store

START = datetime(2026, 1, 12, 9, tzinfo=UTC)
BEAT = report(status="running", revision=1, heartbeat_s=2)


def at(seconds):
    return START + timedelta(seconds=seconds)


def stay_up(first_s, last_s):
    for second in range(first_s, last_s + 1):
        mark_lost_runs(now=at(second))


@pytest.fixture
def lost(api):
    store(api.project, BEAT, now=START)
    stay_up(0, 20)


def test_run_is_lost_after_ten_missed_beats_and_dated_at_last_contact(api):
    store(api.project, BEAT, now=START)
    store(api.project, BEAT | {"revision": 2}, now=at(4))

    stay_up(0, 23)
    assert api.run()["outcome"] == "running"
    stay_up(24, 24)

    run = api.run()
    assert (run["status"], run["failure_class"], run["revision"]) == ("lost", "lost", 2)
    assert (run["finished_at"], run["duration_s"]) == ("2026-01-12T09:00:04Z", None)
    assert api.summary()["error_classes"] == {"lost": {"errors": 0, "failed_runs": 1}}


def test_run_without_a_heartbeat_is_given_a_day(project):
    store(project, report(status="running"), now=START)
    Uptime.objects.create(pk=1, last_seen_at=at(86_398))

    assert [mark_lost_runs(now=at(second)) for second in (86_399, 86_400)] == [0, 1]


def test_time_while_the_server_was_down_is_not_silence(project):
    store(project, BEAT, now=START)
    stay_up(0, 10)

    stay_up(1000, 1009)
    assert not Run.objects.get().is_lost
    stay_up(1010, 1010)
    assert Run.objects.get().is_lost


@pytest.mark.usefixtures("lost")
@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (report(revision=2), "succeeded"),
        (report(revision=1), "succeeded"),
        (BEAT | {"revision": 2}, "running"),
        (BEAT, "lost"),
        (report(revision=0, task="late"), "lost"),
    ],
)
def test_only_a_newer_report_clears_the_mark(api, sent, status):
    assert api.send(sent)["status"] == status
    assert api.summary()["runs"]["failed"] == (status == "lost")


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize(
    ("module", "write"),
    [
        ("runs.services.corrections", lambda project: stay_up(20, 20)),
        ("runs.ingestion.store", lambda project: store(project, BEAT | {"task": "a"}, now=START)),
    ],
    ids=["marking it as lost", "an earlier report"],
)
def test_a_heartbeat_outlasts_a_write_that_has_read_its_run(project, monkeypatch, module, write):
    store(project, BEAT, now=START)
    Uptime.objects.create(pk=1, last_seen_at=at(19))
    beats = []

    def beat():
        try:
            store(project, BEAT | {"revision": 2}, now=at(20))
        finally:
            connection.close()

    def derive_after_a_beat(*arguments):
        monkeypatch.undo()
        beats.append(pool.submit(beat))
        wait(beats, timeout=0.5)
        derive(*arguments)

    monkeypatch.setattr(f"{module}.derive", derive_after_a_beat)
    with ThreadPoolExecutor(1) as pool:
        write(project)
    beats[0].result()

    run = project.runs.get()
    assert (run.outcome, run.revision, run.lost_after) == ("running", 2, at(40))
