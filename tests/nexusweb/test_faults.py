"""Each fault, against real processes. `make soak` repeats them a thousand times."""

import os
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.support import faults
from tests.support.commands import IMPATIENT, Workspace
from tests.support.trial import small_disk, trial_on

# CI runs these on each database in turn.
DATABASE = "postgresql" if os.environ.get("DATABASE_URL") else "sqlite"


@pytest.fixture(scope="module")
def trial():
    with trial_on(DATABASE) as trial:
        yield trial
        trial.verify_rollups()


@pytest.mark.parametrize(
    "fault", [f for f in faults.FAULTS[DATABASE] if f is not faults.bodies_past_the_limits]
)
def test_every_acknowledged_run_is_there_once_whole_and_counted(trial, fault):
    fault(trial)
    trial.verify()


def test_bodies_past_the_limits_take_little_memory(trial):
    faults.bodies_past_the_limits(trial)
    trial.verify()
    statuses = [Path(f"/proc/{pid}/status").read_text() for n in trial.nodes for pid in n.pids]
    peak_kib = max(int(re.search(r"VmHWM:\s+(\d+)", status)[1]) for status in statuses)
    assert peak_kib < 400 * 1024


def test_a_full_disk_loses_nothing():
    with small_disk() as disk, trial_on(DATABASE, disk=disk) as trial:
        faults.disk_filled(trial)
        trial.verify()
        trial.verify_rollups()


def test_the_outbox_finishes_what_an_absent_database_could_not_take(trial, tmp_path):
    node, runner = trial.nodes[0], Workspace(tmp_path)
    runner.env |= IMPATIENT | {"NEXUS_URL": node.url, "NEXUS_TOKEN": trial.token}
    arguments = ["--task=late", "--run-id=late", "--", "true"]
    if trial.postgres:
        trial.postgres.stop()
        assert runner.run(*arguments).returncode == 0
        assert trial.send([trial.new_id()]) is None
        trial.postgres.start()
    else:
        with closing(sqlite3.connect(node.env["DATABASE_URL"].removeprefix("sqlite:///"))) as busy:
            busy.execute("BEGIN IMMEDIATE")
            assert runner.run(*arguments).returncode == 0
            assert trial.send([trial.new_id()]) is None
    assert trial.statuses[503]

    assert runner.nexus("flush").returncode == 0

    assert trial.get("/api/v1/metrics/summary", task="late").json()["runs"]["succeeded"] == 1
    trial.verify()
