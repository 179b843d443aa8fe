from concurrent.futures import ThreadPoolExecutor
from io import StringIO
from random import Random

import pytest
from django.core.management import CommandError, call_command
from django.db import connection

from metrics.rollups.query import tally
from metrics.rollups.rebuild import rebuild, wrong_days
from metrics.rollups.update import fold
from runs.selectors.selection import Selection
from runs.services.corrections import delete_runs
from tests.support.histories import random_run
from tests.support.reports import make_project, report, store


def test_whole_days_are_counted_without_reading_runs(project, django_assert_num_queries):
    store(project, *(report(f"r{n}", task="a") for n in range(20)))
    fold(project)

    with django_assert_num_queries(2) as queries:
        assert tally(Selection.parse(project, {"days": "7", "task": "a"}))["runs"] == 20

    assert not any('"runs_run"' in query["sql"] for query in queries)


def test_nothing_is_left_of_deleted_runs(project):
    store(project, report(labels={"customer": "private"}))
    fold(project)

    delete_runs(project, project.runs.all())
    fold(project)

    assert not project.rollups.exists()


def test_command_finds_a_wrong_day_and_rebuilds_it(project):
    store(project, report(started_at="2026-01-12"), report("b", started_at="2026-01-14"))
    fold(project)
    project.rollups.filter(day="2026-01-14").update(day="2026-01-13")

    with pytest.raises(CommandError, match="--rebuild"):
        call_command("rollups", "--check", stdout=(printed := StringIO()))
    call_command("rollups", "--rebuild", stdout=printed)
    call_command("rollups", "--check", stdout=printed)

    assert printed.getvalue().splitlines() == [
        "demo: wrong on 2026-01-13, 2026-01-14",
        "demo: rebuilt",
        "demo: the rollups match the runs",
    ]


@pytest.mark.django_db(transaction=True)
def test_each_write_is_counted_at_once_while_folds_and_rebuilds_race_with_it():
    project, rng = make_project(), Random(0)

    def write():
        for number in range(30):
            store(project, random_run(rng, f"r{number}"))
            assert tally(Selection(project))["runs"] == number + 1

    def in_thread(work, times):
        try:
            for _ in range(times):
                work()
        finally:
            connection.close()

    jobs = [(write, 1), (lambda: fold(project), 60), (lambda: rebuild(project), 4)]
    with ThreadPoolExecutor(3) as pool:
        for future in [pool.submit(in_thread, *job) for job in jobs]:
            future.result()

    assert wrong_days(project) == []
