"""A real `nexusweb serve` on a free port, with a data folder and a database of its own."""

import atexit
import json
import os
import re
import secrets
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import closing, suppress
from datetime import UTC, datetime
from functools import cache, cached_property
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
import psycopg
from filelock import FileLock

from runs.access.models import Scope
from runs.access.tokens import digest_of
from tests.support import preloaded

NEXUSWEB = str(Path(sys.executable).with_name("nexusweb"))


_ADD_PROJECT = """
    INSERT INTO access_project
        (slug, name, uid, created_at, is_sample, target_rate, rules_toml, longest_run_s, is_deleted)
    VALUES (?, ?, ?, ?, false, 0.9, '', 0, false) ON CONFLICT DO NOTHING
"""
_ADD_TOKEN = """
    INSERT INTO access_token (name, digest, hint, scopes, created_at, project_id)
    SELECT 'test', ?, ?, ?, ?, id FROM access_project WHERE slug = ?
"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, *, timeout_s=60):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Still waiting after {timeout_s} s"
        time.sleep(0.02)
    return value


class Site:
    """`with Site(folder) as site:` starts it; without `with`, call `start()` and `close()`.

    `env` adds environment variables. With `migrated=False` the database starts out empty.
    """

    def __init__(self, folder, *, env=None, workers=1, migrated=True):
        self.folder = Path(folder)
        self.data_dir = self.folder / "data"
        self.data_dir.mkdir(parents=True)
        (self.data_dir / "static").symlink_to(shared_folder() / "static")
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.workers = workers
        self.process = None
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(("NEXUS_", "DJANGO_"))}
        self.env |= {"NEXUS_DATA_DIR": str(self.data_dir), **(env or {})}
        self._database = None
        if "DATABASE_URL" not in (env or {}):
            self._make_database(migrated_database() if migrated else None)

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_):
        self.close()

    def start(self, *, wait=True):
        command = [NEXUSWEB, "serve", f"--bind=127.0.0.1:{self.port}", f"--workers={self.workers}"]
        with (self.folder / "server.log").open("ab") as log:
            self.process = subprocess.Popen(
                command, env=self.env, stdout=log, stderr=log, start_new_session=True
            )
        if wait:
            wait_for(self.is_up)
        return self

    def is_up(self):
        assert self.process.poll() is None, f"The server ended:\n{self.output}"
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port), 60) as probe:
            probe.sendall(b"GET /healthz HTTP/1.0\r\nHost: localhost\r\n\r\n")
            return b" 200 " in probe.recv(100)
        return False

    def stop(self):
        """End the server as an operator would, and return its exit code."""
        self.process.terminate()
        return self.process.wait(60)

    def kill(self):
        """End all of the server's processes at once, as a crash would."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def close(self):
        if self.process and self.process.returncode is None:
            self.kill()
        if self._database:
            drop_on_postgres(self._database)

    @property
    def output(self):
        """All that the server has printed."""
        return (self.folder / "server.log").read_text()

    @property
    def setup_link(self):
        return re.findall(r"http\S+/accounts/setup/\S+", self.output)[-1]

    @property
    def worker_pid(self):
        """The background worker's process id."""
        pattern = r"background worker is running as process (\d+)"
        return int(wait_for(lambda: re.findall(pattern, self.output))[-1])

    @property
    def pids(self):
        """All of the server's processes, the first one included."""
        children = subprocess.check_output(["pgrep", "-P", str(self.process.pid)])
        return [self.process.pid, *map(int, children.split())]

    def manage(self, *args, check=True, env=None):
        """Run a `nexusweb` command, and return the finished process."""
        env = self.env | (env or {})
        done = subprocess.run(
            [*preloaded.command(NEXUSWEB, env), *map(str, args)],
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert not (check and done.returncode), done.stderr
        return done

    def token(self, project="demo", scopes=()):
        """A new token, written straight to the database: `createtoken` takes a second to start."""
        text, now = f"nxs_{secrets.token_urlsafe(32)}", datetime.now(UTC).replace(tzinfo=None)
        allowed = json.dumps(sorted(scopes or Scope.values))
        self.sql(_ADD_PROJECT, project, project, uuid.uuid4().hex, str(now))
        self.sql(_ADD_TOKEN, digest_of(text), text[-4:], allowed, str(now), project)
        return text

    def sql(self, statement, *values):
        """Return the rows, if the statement has any."""
        url = self.env.get("DATABASE_URL") or f"sqlite:///{self.data_dir}/nexus.sqlite3"
        if url.startswith("postgres"):
            with psycopg.connect(url, options="-c timezone=UTC") as connection:
                cursor = connection.execute(statement.replace("?", "%s"), values)
                return cursor.fetchall() if cursor.description else []
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"), 60)) as file, file:
            return file.execute(statement, values).fetchall()

    @cached_property
    def admin(self):
        """The username and password of a site administrator, who is made on first use."""
        password = secrets.token_urlsafe()
        args = ["createsuperuser", "--no-input", "--username=admin", "--email=", "--skip-checks"]
        self.manage(*args, env={"DJANGO_SUPERUSER_PASSWORD": password})
        return "admin", password

    def get(self, path, token, **params):
        """GET a path such as `/api/v1/runs`, or a full URL."""
        return self.request("GET", path, token, params=params or None)

    def post(self, path, token, json):
        return self.request("POST", path, token, json=json)

    def request(self, method, path, token, *, headers=None, **options):
        url = self.url + path if path.startswith("/") else path
        headers = {"Authorization": f"Bearer {token}", **(headers or {})}
        options |= {"timeout": 60, "trust_env": False, "verify": _tls_context()}
        return httpx2.request(method, url, headers=headers, **options)

    def _make_database(self, template):
        if os.environ.get("DATABASE_URL"):
            self._database = f"nexus_site_{secrets.token_hex(6)}"
            self.env["DATABASE_URL"] = create_on_postgres(self._database, template or "template0")
        elif template:
            shutil.copy(template, self.data_dir / "nexus.sqlite3")


@cache
def _tls_context():
    """Each request would otherwise build its own."""
    return httpx2.create_ssl_context(trust_env=False)


@cache
def shared_folder():
    """A folder for all processes of a test run. The first to ask makes it, and clears up."""
    if inherited := os.environ.get("TESTS_SHARED_FOLDER"):
        return Path(inherited)
    folder = Path(tempfile.mkdtemp(prefix="nexus_shared_"))
    os.environ["TESTS_SHARED_FOLDER"] = str(folder)
    # The first server collects the static files, and the others find that done.
    (folder / "static").mkdir()
    atexit.register(_clear_up, folder)
    return folder


def _clear_up(folder):
    if (folder / "on-postgres").exists():
        drop_on_postgres(folder.name)
    shutil.rmtree(folder, ignore_errors=True)


def migrated_database():
    """A file, or a name on PostgreSQL. To copy it is much quicker than to migrate another."""
    if not os.environ.get("DATABASE_URL"):
        return migrated_file()
    folder = shared_folder()
    with FileLock(folder / "lock"):
        if not (folder / "on-postgres").exists():
            drop_on_postgres(folder.name)
            _migrate(create_on_postgres(folder.name, "template0"))
            (folder / "on-postgres").touch()
    return folder.name


def migrated_file():
    file = shared_folder() / "migrated.sqlite3"
    with FileLock(shared_folder() / "lock"):
        if not file.exists():
            draft = file.with_name("draft.sqlite3")
            _migrate(f"sqlite:///{draft}")
            with closing(sqlite3.connect(draft)) as source:
                source.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            draft.rename(file)
    return file


def _migrate(url):
    with tempfile.TemporaryDirectory() as folder:
        Site(folder, env={"DATABASE_URL": url}).manage("migrate", "--skip-checks")


def create_on_postgres(name, template):
    """Make a database on the tests' server, whose commits wait for no disk, and return its URL."""
    _on_postgres(f"CREATE DATABASE {name} TEMPLATE {template}")
    _on_postgres(f"ALTER DATABASE {name} SET synchronous_commit = off")
    parts = urlsplit(os.environ["DATABASE_URL"])
    query = f"?{parts.query}" if parts.query else ""
    return f"{parts.scheme}://{parts.netloc}/{name}{query}"


def drop_on_postgres(name):
    _on_postgres(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")


def _on_postgres(statement):
    with psycopg.connect(os.environ["DATABASE_URL"], autocommit=True) as connection:
        connection.execute(statement)
