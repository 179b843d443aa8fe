"""A PostgreSQL server of a test's own, which it may restart."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg
import pytest

from tests.support.site import free_port, wait_for

_PGBOUNCER = """
[databases]
postgres = host=127.0.0.1 port={server_port} user=nexus
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
server_round_robin = 1
; No transaction finds what an earlier one left in the session.
server_reset_query_always = 1
"""


class Postgres:
    def __init__(self, *, parent=None, durable=False):
        """Its files go in a new folder in `parent`. Unless `durable`, it never waits for a disk."""
        self._parent, self._durable = parent, durable
        found = shutil.which("pg_ctl") or max(
            Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), default=None
        )
        if not found:
            pytest.skip("PostgreSQL is missing: apt install postgresql, or brew install postgresql")
        self._pg_ctl = found
        self._port = free_port()
        self.url = f"postgres://nexus@127.0.0.1:{self._port}/postgres"
        # PostgreSQL refuses to run as root.
        self._user = "nobody" if os.getuid() == 0 else None

    def __enter__(self):
        self._folder = tempfile.mkdtemp(prefix="nexus-postgres-", dir=self._parent)
        if self._user:
            shutil.chown(self._folder, self._user)
        self._control("init", "-o", "--username=nexus --auth=trust --encoding=UTF8 --no-sync")
        self.start()
        return self

    def __exit__(self, *_):
        self.stop("immediate")
        shutil.rmtree(self._folder)

    def start(self):
        options = f"-p {self._port} -h 127.0.0.1 -k '' -c fsync={self._durable}"
        self._control("start", "--log=log", "-o", options)

    def stop(self, mode="fast"):
        self._control("stop", f"--mode={mode}", check=False)

    @contextmanager
    def behind_pgbouncer(self):
        """The URL of a real PgBouncer in transaction mode."""
        program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
        if not program:
            pytest.skip("PgBouncer is missing: apt install pgbouncer, or brew install pgbouncer")
        port, settings = free_port(), Path(self._folder, "pgbouncer.ini")
        settings.write_text(_PGBOUNCER.format(server_port=self._port, port=port))
        url = f"postgres://nexus@127.0.0.1:{port}/postgres"

        def answers():
            with suppress(psycopg.OperationalError), psycopg.connect(url):
                return True

        with subprocess.Popen([program, "--quiet", settings], user=self._user) as process:
            try:
                wait_for(answers)
                yield url
            finally:
                process.kill()

    @property
    def is_running(self):
        return Path(self._folder, "data/postmaster.pid").exists()

    def _control(self, *args, check=True):
        command = [self._pg_ctl, "--pgdata=data", "--silent", *args]
        subprocess.run(command, cwd=self._folder, user=self._user, check=check)
