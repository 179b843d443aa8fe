"""Migrating, and outliving the database."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx2
import pytest
from django.db import connection

from runs.ingestion.store import writing
from tests.support.postgres import Postgres
from tests.support.reports import failed, report
from tests.support.site import Site, wait_for
from tests.support.users import submit

# Dies between a migration's changes and the note that it was applied.
INTERRUPTED_MIGRATION = """
import os
from django.db.migrations.recorder import MigrationRecorder
from nexusweb.main import main

record = MigrationRecorder.record_applied
MigrationRecorder.record_applied = lambda self, app, name: (
    os._exit(9) if app == "access" else record(self, app, name)
)
main()
"""


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="module")
def nodes(postgres, tmp_path_factory):
    env = {"DATABASE_URL": postgres.url}
    with (
        closing(Site(tmp_path_factory.mktemp("one"), env=env)) as one,
        closing(Site(tmp_path_factory.mktemp("two"), env=env)) as two,
    ):
        one.start(wait=False)
        two.start()
        wait_for(one.is_up)
        yield one, two


def test_two_nodes_starting_together_migrate_once(nodes):
    assert sorted(node.output.count("Migrated") for node in nodes) == [0, 1]


def test_the_first_request_after_a_database_restart_is_answered(nodes, postgres):
    def health(_=None):
        return httpx2.get(f"{nodes[0].url}/healthz", trust_env=False, timeout=60).status_code

    with ThreadPoolExecutor(12) as callers:
        assert set(callers.map(health, range(24))) == {200}
    postgres.stop()
    postgres.start()
    assert health() == 200


def test_pages_and_commands_work_behind_pgbouncer(nodes, postgres, tmp_path):
    runs = [report(f"r{n}", "failed", attempts=[failed(stderr="Error: no\n")]) for n in range(30)]
    token, (username, password) = nodes[0].token("pooled"), nodes[0].admin
    with (
        postgres.behind_pgbouncer() as url,
        Site(tmp_path, env={"DATABASE_URL": url}) as site,
        httpx2.Client(base_url=site.url, follow_redirects=True, trust_env=False) as browser,
    ):
        site.post("/api/v1/batches", token, {"runs": runs}).raise_for_status()
        submit(browser, "/accounts/login/", username=username, password=password)
        run_page = site.get("/api/v1/runs/r7", token).json()["url"]
        assert "Error: no" in browser.get(run_page).raise_for_status().text
        site.manage("reclassify")
        site.manage("backup", tmp_path / "site.backup")
        assert "pooled: the rollups match" in site.manage("rollups", "--check").stdout


def test_an_interrupted_migration_can_be_run_again(tmp_path):
    with closing(Site(tmp_path, migrated=False)) as site:
        command = [sys.executable, "-c", INTERRUPTED_MIGRATION, "migrate", "--skip-checks"]
        assert subprocess.run(command, env=site.env, capture_output=True).returncode == 9

        refused = site.manage("clearsessions", check=False)
        assert refused.returncode == 1
        assert refused.stderr.count("\n") == 1
        assert "Run `nexusweb migrate`" in refused.stderr

        assert site.manage("createtoken", "demo").stdout.startswith("nxs_")


@pytest.mark.django_db(transaction=True)
def test_a_job_that_writes_without_a_pause_lets_other_writers_in(project):
    turns = []

    def write(name, times):
        for _ in range(times):
            with writing(project):
                turns.append(name)
                time.sleep(0.02)
        connection.close()

    with ThreadPoolExecutor(2) as pool:
        job = pool.submit(write, "job", 50)
        wait_for(lambda: turns)
        pool.submit(write, "report", 3).result()
        job.result()
    assert turns[-1] == "job"
