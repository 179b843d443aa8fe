import secrets
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest

from nexusweb import environment
from tests.support.site import Site, free_port

READERS = {
    "NEXUS_TIME_ZONE": environment.time_zone,
    "NEXUS_BASE_URL": environment.base_url,
    "NEXUS_SMTP_URL": environment.mail_server,
    "NEXUS_OIDC_ISSUER": environment.openid_provider,
    "NEXUS_DATA_DIR": environment.data_dir,
    "NEXUS_SECRET_KEY": partial(environment.secret_key, Path()),
    "DATABASE_URL": partial(environment.database, Path()),
}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("NEXUS_TIME_ZONE", "Tokyo"),
        ("NEXUS_TIME_ZONE", "Asia"),
        ("NEXUS_TIME_ZONE", "/Asia/Tokyo"),
        ("NEXUS_BASE_URL", "nexus.example.com"),
        ("NEXUS_BASE_URL", "https://example.com:port"),
        ("NEXUS_BASE_URL", "https://example.com/?a=1"),
        ("NEXUS_BASE_URL", "https://my_host"),
        ("NEXUS_SMTP_URL", "mail.example.com:25"),
        ("NEXUS_OIDC_ISSUER", "https://id.example.com"),
        ("NEXUS_DATA_DIR", __file__),
        ("NEXUS_SECRET_KEY", "short"),
        ("DATABASE_URL", "localhost"),
        ("DATABASE_URL", "mysql://localhost/nexus"),
        ("DATABASE_URL", "postgres://localhost"),
        ("DATABASE_URL", "postgres://localhost:port/nexus"),
    ],
    ids=lambda value: Path(value).name,
)
def test_a_bad_value_is_refused_by_name(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(environment.SettingError, match=name):
        READERS[name]()


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (" HTTPS://Example.com:443/Nexus/\r", "https://example.com/Nexus"),
        ("http://[::1]:8000/", "http://[::1]:8000"),
    ],
)
def test_the_base_url_is_read_as_a_browser_would(monkeypatch, typed, meant):
    monkeypatch.setenv("NEXUS_BASE_URL", typed)
    assert environment.base_url() == meant


def test_racing_starts_agree_on_one_secret_key(tmp_path):
    with ThreadPoolExecutor(8) as starts:
        keys = set(starts.map(environment.secret_key, [tmp_path] * 8))
    assert len(keys) == 1
    assert [file.name for file in tmp_path.iterdir()] == ["secret-key"]


@pytest.mark.parametrize("name", ["NEXUS_TIME_ZONE", "DATABASE_URL"])
def test_serve_explains_a_bad_setting_in_one_line(tmp_path, name):
    password = secrets.token_urlsafe()
    closed = f"postgres://nexus:{password}@127.0.0.1:{free_port()}/nexus"
    env = {"DATABASE_URL": closed} | ({name: "Tokyo"} if name == "NEXUS_TIME_ZONE" else {})
    done = Site(tmp_path, env=env).manage("serve", check=False)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert name in done.stderr
    assert password not in done.stderr


def test_an_old_sqlite_is_refused_with_the_version_needed(monkeypatch, tmp_path):
    monkeypatch.delenv("DATABASE_URL", raising=False)
    monkeypatch.setattr("sqlite3.sqlite_version_info", (3, 34, 1))
    with pytest.raises(environment.SettingError, match=r"SQLite 3\.35"):
        environment.database(tmp_path)
