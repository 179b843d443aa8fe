import json
import stat
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count
from threading import Event

import httpx2
import pytest

from tests.support.people import submit
from tests.support.postgres import Postgres
from tests.support.reports import failed, report, succeeded
from tests.support.site import Site

SCOPES = ("ingest", "read", "logs")


def awkward_report(run_id):
    attempts = [failed(stderr="接続\tに失敗 \\N\nConnectionResetError: reset\n"), succeeded()]
    details = {"z": 1.0, "a": [None, 2**70, "\u2028"]}
    return report(run_id, started_at="2026-01-12T09:00:00.123456Z", attempts=attempts) | {
        "details": details
    }


def all_that_is_stored(site, token):
    """Every figure, run and log, without the site's address."""
    answers = [site.get("/api/v1/metrics/summary", token).text]
    for item in site.get("/api/v1/runs", token).json()["items"]:
        run = site.get(f"/api/v1/runs/{item['run_id']}", token)
        logs = [ref["url"] for attempt in run.json()["attempts"] for ref in attempt["log_refs"]]
        answers += [run.text, *(site.get(url, token).text for url in logs)]
    return [answer.replace(site.url, "") for answer in answers]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("source")) as site:
        site.key = site.token("demo", SCOPES)
        site.post("/api/v1/batches", site.key, {"runs": [awkward_report(n) for n in "abc"]})
        assert site.admin
        site.file = site.folder / "site.backup"
        site.said = site.manage("backup", site.file).stdout
        site.contents = all_that_is_stored(site, site.key)
        yield site


def assert_as_before(site, source):
    site.start()
    assert all_that_is_stored(site, source.key) == source.contents
    with httpx2.Client(base_url=site.url, trust_env=False) as browser:
        name, password = source.admin
        assert submit(browser, "/accounts/login/", username=name, password=password).is_redirect
    assert site.post("/api/v1/runs", source.key, awkward_report("new")).status_code == 201


def test_a_backup_says_what_it_holds_and_only_its_owner_can_read_it(source):
    assert "1 project, 3 runs, 1 account" in source.said
    assert stat.S_IMODE(source.file.stat().st_mode) == 0o600


def test_a_site_moves_to_postgresql_and_to_sqlite_as_it_was(source, tmp_path):
    sqlite = f"sqlite:///{tmp_path}/moved.sqlite3"
    with (
        Postgres() as postgres,
        closing(Site(tmp_path / "first", env={"DATABASE_URL": postgres.url})) as first,
        closing(Site(tmp_path / "second", env={"DATABASE_URL": sqlite})) as second,
    ):
        first.manage("restore", source.file)
        first.manage("backup", tmp_path / "again")
        second.manage("restore", tmp_path / "again")
        assert_as_before(first, source)
        assert_as_before(second, source)


def test_data_is_replaced_only_on_request_and_only_by_a_whole_backup(source, tmp_path):
    damaged = bytearray(source.file.read_bytes())
    with zipfile.ZipFile(source.file) as archive:
        damaged[archive.getinfo("tables/runs_run.jsonl").header_offset + 150] ^= 0xFF
    (tmp_path / "damaged").write_bytes(damaged)
    with closing(Site(tmp_path / "site")) as site:
        site.token("precious")
        refused = site.manage("restore", source.file, check=False)
        assert (refused.returncode, "--overwrite" in refused.stderr) == (1, True)
        broken = site.manage("restore", tmp_path / "damaged", "--overwrite", check=False)
        assert "is damaged" in broken.stderr
        assert "precious" in site.manage("rollups").stdout
        site.manage("restore", source.file, "--overwrite")
        assert site.manage("rollups").stdout == "demo: the rollups match the runs\n"


def test_a_backup_from_a_later_version_is_refused_by_name(source, tmp_path):
    with zipfile.ZipFile(source.file) as archive:
        manifest = json.loads(archive.read("manifest.json"))
    manifest["migrations"].append(["runs", "0999_to_come"])
    with zipfile.ZipFile(tmp_path / "later", "w") as archive:
        archive.writestr("manifest.json", json.dumps(manifest))
    assert "runs.0999_to_come" in source.manage("restore", tmp_path / "later", check=False).stderr


def test_a_backup_never_replaces_another_kind_of_file(source, tmp_path):
    (tmp_path / "notes").write_text("mine")
    assert "left alone" in source.manage("backup", tmp_path / "notes", check=False).stderr
    assert (tmp_path / "notes").read_text() == "mine"


def test_a_backup_made_while_reports_pour_in_shows_one_moment(source, tmp_path):
    token, done = source.token("busy"), Event()

    def pour():
        for number in count():
            assert source.post("/api/v1/runs", token, awkward_report(number)).is_success
            if done.is_set():
                return

    with ThreadPoolExecutor() as pool:
        pouring = pool.submit(pour)
        try:
            source.manage("backup", tmp_path / "busy")
        finally:
            done.set()
        pouring.result()
    with closing(Site(tmp_path / "site")) as site:
        site.manage("restore", tmp_path / "busy")
        assert "busy: the rollups match the runs" in site.manage("rollups").stdout
