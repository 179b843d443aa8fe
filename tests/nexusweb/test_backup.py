import re
import stat
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import count
from threading import Event

import httpx2
import pytest
from django.core.management import CommandError, call_command

from tests.support.postgres import Postgres
from tests.support.reports import failed, report, succeeded
from tests.support.site import Site
from tests.support.users import submit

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


@contextmanager
def reports_pouring_in(site, token):
    done = Event()

    def pour():
        for number in count():
            assert site.post("/api/v1/runs", token, awkward_report(number)).is_success
            if done.wait(0.02):
                return

    with ThreadPoolExecutor() as pool:
        pouring = pool.submit(pour)
        try:
            yield
        finally:
            done.set()
        pouring.result()


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("source")) as site:
        site.key = site.token("demo", SCOPES)
        site.post("/api/v1/batches", site.key, {"runs": [awkward_report(n) for n in "abc"]})
        assert site.admin
        site.file = site.folder / "site.backup"
        with reports_pouring_in(site, site.token("busy")):
            site.said = site.manage("backup", site.file).stdout
        site.contents = all_that_is_stored(site, site.key)
    return site


def assert_as_before(site, source):
    site.start()
    assert all_that_is_stored(site, source.key) == source.contents
    with httpx2.Client(base_url=site.url, trust_env=False) as browser:
        name, password = source.admin
        assert submit(browser, "/accounts/login/", username=name, password=password).is_redirect
    assert site.post("/api/v1/runs", source.key, awkward_report("new")).status_code == 201


def test_a_backup_says_what_it_holds_and_only_its_owner_can_read_it(source):
    assert re.search(r"2 projects, \d+ runs, 1 account", source.said)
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


def copy_of(backup, copy, change):
    """An uncompressed copy, with `change(name, content)` in place of each member, or without it."""
    with zipfile.ZipFile(backup) as original, zipfile.ZipFile(copy, "w") as archive:
        for name in original.namelist():
            if (content := change(name, original.read(name))) is not None:
                archive.writestr(name, content)
    return copy


def without_runs(name, content):
    return b"" if name == "tables/runs_run.jsonl" else content


def test_data_is_replaced_only_on_request_and_only_by_one_whole_moment(source, tmp_path):
    orphans = copy_of(source.file, tmp_path / "orphans", without_runs)
    with closing(Site(tmp_path / "site")) as site:
        site.token("precious")
        assert "is damaged" in site.manage("restore", orphans, "--overwrite", check=False).stderr
        refused = site.manage("restore", source.file, check=False)
        assert (refused.returncode, "--overwrite" in refused.stderr) == (1, True)
        site.manage("restore", source.file, "--overwrite")
        assert site.manage("rollups").stdout.splitlines() == [
            "busy: the rollups match the runs",
            "demo: the rollups match the runs",
        ]


def test_a_garbled_backup_is_refused_before_the_database_is_touched(source, tmp_path):
    copy = copy_of(source.file, tmp_path / "copy", lambda _, content: content)
    copy.write_bytes(copy.read_bytes().replace(b"2026-01-12 09", b"2026-91-12 09"))
    with pytest.raises(CommandError, match="is damaged"):
        call_command("restore", copy)


def test_a_backup_that_lacks_a_table_is_refused_by_name(source, tmp_path):
    copy = copy_of(source.file, tmp_path / "copy", lambda n, text: None if "token" in n else text)
    with pytest.raises(CommandError, match="access_token"):
        call_command("restore", copy)


def test_a_backup_from_a_later_version_is_refused_by_name(source, tmp_path):
    def from_later(_, content):
        return content.replace(b'"migrations": [', b'"migrations": [["runs", "0999_to_come"],')

    with pytest.raises(CommandError, match=r"runs\.0999_to_come"):
        call_command("restore", copy_of(source.file, tmp_path / "later", from_later))


def test_a_backup_never_replaces_another_kind_of_file(tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(CommandError, match="left alone"):
        call_command("backup", tmp_path / "notes")
    assert (tmp_path / "notes").read_text() == "mine"
