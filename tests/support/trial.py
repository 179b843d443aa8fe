"""Real servers under a stream of reports, and the check that none was lost or doubled."""

import json
import random
import shutil
import subprocess
import tempfile
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import count
from pathlib import Path
from threading import Event

import httpx2
import pytest

from runs.models import LogArtifact
from runs.steps import unpack
from tests.support.postgres import Postgres
from tests.support.reports import failed, report, succeeded
from tests.support.site import Site, migrated_file, wait_for

DATABASES = ("sqlite", "postgresql")
_CLIENTS = 3
_RESENT_AT_ONCE = 100
_STEPS = [
    {"type": "model", "name": "m", "status": "failed", "error": {"class": "rate_limit"}},
    {"type": "model", "name": "m", "status": "succeeded"},
    {"type": "tool", "name": "Bash", "status": "succeeded", "summary": "make test"},
]
_ATTEMPTS = """
    SELECT run.run_id, attempt.stated, attempt.packed_steps, log.compressed FROM runs_run run
    JOIN runs_attempt attempt ON attempt.run_id = run.id
    LEFT JOIN runs_logartifact log ON log.attempt_id = attempt.id
    WHERE run.project_id = (SELECT id FROM access_project WHERE slug = 'trial')
    AND run.run_id IN ({}) ORDER BY attempt.number
"""


def log_of(run_id):
    return f"working on {run_id}\n" * 40 + "ConnectionResetError: Connection reset by peer\n"


def whole_report(run_id):
    attempts = [failed(stderr=log_of(run_id)), failed("timeout"), succeeded(steps=_STEPS)]
    return report(run_id, attempts=attempts)


@contextmanager
def small_disk(size_mb=400):
    """A file system that can really be filled."""
    with tempfile.TemporaryDirectory() as folder:
        command = ["mount", "-t", "tmpfs", "-o", f"size={size_mb}m,mode=1777", "tmpfs", folder]
        if subprocess.run(command, capture_output=True).returncode:
            pytest.skip("Filling a disk needs a tmpfs of its own, which only root can mount.")
        try:
            yield Path(folder)
        finally:
            subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def trial_on(database, *, disk=None, seed=0):
    """One node on SQLite, or two on one PostgreSQL, with the database's files on `disk`."""
    with ExitStack() as stack:
        folder, postgres = Path(stack.enter_context(tempfile.TemporaryDirectory())), None
        url = f"sqlite:///{disk or folder}/nexus.sqlite3"
        if database == "postgresql":
            postgres = stack.enter_context(Postgres(parent=disk, durable=True))
            url = postgres.url
        else:
            shutil.copy(migrated_file(), url.removeprefix("sqlite:///"))
        nodes = [
            stack.enter_context(Site(folder / name, env={"DATABASE_URL": url}, workers=2))
            for name in (["one", "two"] if postgres else ["one"])
        ]
        # A server closes an idle connection, and a request that is just leaving on it is lost.
        once = httpx2.Limits(max_keepalive_connections=0)
        http = stack.enter_context(httpx2.Client(timeout=60, trust_env=False, limits=once))
        yield Trial(nodes, postgres, disk, http, random.Random(seed))


class Trial:
    def __init__(self, nodes, postgres, disk, http, rng):
        self.nodes, self.postgres, self.disk, self.http, self.rng = nodes, postgres, disk, http, rng
        self.token = nodes[0].token("trial", ["ingest", "read", "logs"])
        self.http.headers["Authorization"] = f"Bearer {self.token}"
        self.statuses = Counter()
        self.total = 0
        self._numbers = count()
        self._acknowledged, self._unanswered = [], []

    def new_id(self):
        return f"run-{next(self._numbers)}"

    def get(self, path, **query):
        url = path if path.startswith("http") else f"{self.rng.choice(self.nodes).url}{path}"
        return self.http.get(url, params=query or None).raise_for_status()

    def post(self, reports):
        """Send one report or a batch. Return their statuses, or None if it has to be sent again."""
        path, body = ("runs", reports[0]) if len(reports) == 1 else ("batches", {"runs": reports})
        try:
            answer = self.http.post(f"{self.rng.choice(self.nodes).url}/api/v1/{path}", json=body)
        except httpx2.TransportError:
            self.statuses["no answer"] += 1
            return None
        self.statuses[answer.status_code] += 1
        if answer.status_code == 503:
            assert int(answer.headers["Retry-After"]) > 0
            return None
        assert answer.is_success, answer.text
        if len(reports) == 1:
            return [answer.status_code]
        return [result["status"] for result in answer.json()["results"]]

    def ask(self, path, body):
        """POST to any node. Return the answer, or None if it has to be sent again."""
        with suppress(httpx2.TransportError):
            answer = self.http.post(f"{self.rng.choice(self.nodes).url}{path}", json=body)
            return None if answer.status_code == 503 else answer.raise_for_status()

    def send(self, run_ids):
        statuses = self.post([whole_report(run_id) for run_id in run_ids])
        assert statuses is None or set(statuses) <= {200, 201}
        (self._acknowledged if statuses else self._unanswered).extend(run_ids)
        return statuses

    @contextmanager
    def under_load(self):
        """Reports pour in from a moment before the block until its end."""
        stop, before = Event(), len(self._acknowledged)

        def pour():
            while not stop.is_set():
                if not self.send([self.new_id() for _ in range(self.rng.choice([1, 1, 5]))]):
                    time.sleep(0.1)

        with ThreadPoolExecutor(_CLIENTS) as pool:
            clients = [pool.submit(pour) for _ in range(_CLIENTS)]
            try:
                wait_for(lambda: len(self._acknowledged) > before or clients[0].done())
                time.sleep(self.rng.random() / 10)
                yield
            finally:
                stop.set()
        for client in clients:
            client.result()

    def verify(self):
        """All that was acknowledged is there and whole; with the rest sent again, once each."""
        for node in self.nodes:
            wait_for(node.is_up)
        acknowledged, unanswered = set(self._acknowledged), set(self._unanswered)
        self._assert_whole(acknowledged)
        # A long outage leaves more than one batch may hold.
        waiting = sorted(unanswered)
        for start in range(0, len(waiting), _RESENT_AT_ONCE):
            wait_for(partial(self.send, waiting[start : start + _RESENT_AT_ONCE]))
        self._assert_whole(unanswered)
        self.total += len(acknowledged | unanswered)
        self._acknowledged, self._unanswered = [], []
        summary = self.get("/api/v1/metrics/summary", task="(none)").json()
        assert summary["runs"]["total"] == summary["recovered"] == self.total
        assert summary["error_classes"]["connection"]["errors"] == self.total
        assert summary["internal_retries"]["total"] == self.total or not self.total

    def verify_rollups(self):
        self.nodes[0].manage("rollups", "--check")

    def _assert_whole(self, run_ids):
        """All of them in the database, which is quick, and one through the API."""
        if not run_ids:
            return
        stored = defaultdict(list)
        query = _ATTEMPTS.format(", ".join("?" * len(run_ids)))
        for run_id, stated, steps, log in self.nodes[0].sql(query, *run_ids):
            names = [step["name"] for step in unpack(steps)] if steps else []
            stored[run_id].append(
                (json.loads(stated)["status"], names, log and LogArtifact.unpack(log))
            )
        for run_id in run_ids:
            assert stored[run_id] == [
                ("failed", [], log_of(run_id)),
                ("failed", [], None),
                ("succeeded", ["m", "m", "Bash"], None),
            ]
        run_id = self.rng.choice(sorted(run_ids))
        first, *rest = self.get(f"/api/v1/runs/{run_id}").json()["attempts"]
        assert [attempt["status"] for attempt in rest] == ["failed", "succeeded"]
        assert [step["name"] for step in rest[-1]["steps"]] == ["m", "m", "Bash"]
        assert self.get(first["log_refs"][0]["url"]).text == log_of(run_id)

    @contextmanager
    def disk_full(self):
        ballast = self.disk / "ballast"
        with ballast.open("wb", buffering=0) as file, suppress(OSError):
            while file.write(bytes(2**20)):
                pass
        try:
            yield
        finally:
            ballast.unlink()
