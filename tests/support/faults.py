"""What can go wrong. Each fault takes a Trial, and leaves its servers able to recover."""

import gzip
import itertools
import json
import os
import re
import signal
import socket
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache, partial

from tests.real_agents.recordings import FOLDER
from tests.support.reports import failed, report
from tests.support.site import wait_for
from tests.support.trial import whole_report

MIB = 2**20


def server_killed(trial):
    node = trial.rng.choice(trial.nodes)
    with trial.under_load():
        node.kill()
    node.start()


def web_process_killed(trial):
    node = trial.rng.choice(trial.nodes)
    with trial.under_load():
        _kill(node, trial.rng.choice(sorted(set(node.pids[1:]) - {node.worker_pid})))


def background_worker_killed(trial):
    node = trial.rng.choice(trial.nodes)
    worker = node.worker_pid
    with trial.under_load():
        time.sleep(trial.rng.random() / 2)
        _kill(node, worker)
    wait_for(lambda: node.worker_pid != worker)


def server_killed_during_telemetry(trial):
    """An exporter sends each batch again until it gets an answer."""
    text = (FOLDER / "otlp-claude.json").read_text()
    session = str(uuid.uuid4())
    text = text.replace(re.search(r'"session\.id".*?"([\w-]{36})"', text, re.DOTALL)[1], session)
    # With the same ids, its calls would count as copies of an earlier session's.
    text = re.sub(r'"(msg|toolu)_(?=\d)', rf'"\1_{session[:8]}', text)
    exports, node = json.loads(text)["exports"] * 2, trial.rng.choice(trial.nodes)
    task = {"key": "nexus.task", "value": {"stringValue": "telemetry"}}
    for _, body in exports:
        for group in itertools.chain(*body.values()):
            group["resource"]["attributes"].append(task)
    with trial.under_load(), ThreadPoolExecutor(len(exports)) as pool:
        sent = [pool.submit(wait_for, partial(trial.ask, *export)) for export in exports]
        time.sleep(trial.rng.random() / 10)
        node.kill()
        node.start()
    assert all(each.result() for each in sent)
    run = trial.get(f"/api/v1/runs/session-{session}").json()
    assert (run["outcome"], run["internal_retries"]) == ("succeeded", 2)
    assert len(run["attempts"][0]["steps"]) == 7


def server_killed_during_a_pause(trial):
    """The pause holds, and of many runners that ask for its trial run, at most one gets it."""
    task, node = trial.new_id(), trial.rng.choice(trial.nodes)
    node.manage("policy", "trial", "--pause-after=2")
    times = {"started_at": time.time() - 700, "finished_at": time.time() - 600}
    failures = [report(trial.new_id(), "failed", task=task, attempts=[failed()]) for _ in "12"]
    assert trial.post([failure | times for failure in failures]) == [201, 201]
    claims = [("/api/v1/policy/trial", {"task": task, "run_id": f"{task}-{n}"}) for n in range(8)]
    with trial.under_load(), ThreadPoolExecutor(len(claims)) as pool:
        asked = [pool.submit(wait_for, partial(trial.ask, *claim)) for claim in claims]
        time.sleep(trial.rng.random() / 10)
        node.kill()
        node.start()
    assert sum(each.result().json()["granted"] for each in asked) <= 1
    assert trial.get("/api/v1/policy", task=task).json()["paused"]["trial_due"] is False
    assert trial.post([report(trial.new_id(), task=task)]) == [201]
    assert trial.get("/api/v1/policy", task=task).json()["paused"] is None


def _kill(node, pid):
    whole = len(node.pids)
    os.kill(pid, signal.SIGKILL)
    wait_for(lambda: pid not in (pids := node.pids) and len(pids) == whole)


def postgresql_restarted(trial):
    with trial.under_load():
        trial.postgres.stop(trial.rng.choice(["fast", "immediate"]))
        trial.postgres.start()


def disk_filled(trial):
    refused = trial.statuses[503]
    with trial.under_load(), trial.disk_full():
        wait_for(lambda: trial.statuses[503] > refused, timeout_s=120)
    if trial.postgres:
        # It stops itself if its log cannot be written, and waits for an operator.
        trial.postgres.stop()
        trial.postgres.start()


def answer_lost(trial):
    run_id = trial.new_id()
    with _upload(trial, json.dumps(whole_report(run_id)).encode()) as connection:
        # The answer has been written, and so the run is committed, but nobody reads it.
        connection.recv(1, socket.MSG_PEEK)
    assert trial.send([run_id]) == [200]


def many_writers_of_one_run(trial):
    run_id, numbers = trial.new_id(), trial.rng.sample(range(1, 13), 12)

    def send(number):
        attempts = [failed("timeout", number=number)]
        return trial.post([report(run_id, task="shared", revision=number, attempts=attempts)])

    with ThreadPoolExecutor(6) as pool:
        assert sorted(pool.map(send, numbers)) == [[200]] * 11 + [[201]]
    run = trial.get(f"/api/v1/runs/{run_id}").json()
    assert (run["revision"], run["retry_count"]) == (12, 11)
    trial.send([trial.new_id()])


def batches_in_opposite_orders(trial):
    run_ids = [trial.new_id() for _ in range(20)]
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(trial.send, [run_ids, run_ids[::-1]] * 2))
    assert sum(statuses.count(201) for statuses in answers) == len(run_ids)


def uploads_stalled(trial):
    with ExitStack() as stalled:
        for _ in range(40):
            stalled.enter_context(_upload(trial, b"{", length=1000))
            stalled.enter_context(_connection(trial)).sendall(b"POST /api/v1/runs HT")
        for _ in range(5):
            assert trial.send([trial.new_id()]) == [201]


def bodies_past_the_limits(trial):
    def status_of(case):
        body, length, headers = case
        with _upload(trial, body, length=length, headers=headers) as connection:
            return int(connection.recv(100).split()[1])

    with trial.under_load(), ThreadPoolExecutor(8) as pool:
        assert list(pool.map(status_of, _too_much())) == [413] * 6 + [422] * 2


@cache
def _too_much():
    zipped = "Content-Encoding: gzip\r\n"
    return [
        (b"", 33 * MIB, ""),
        *[(gzip.compress(bytes(100 * MIB)) * 40, None, zipped)] * 4,
        (gzip.compress(b'{"runs":[' + b"{}," * (10 * MIB) + b"{}]}"), None, zipped),
        (b"[" * 100_000, None, ""),
        (json.dumps(report(attempts=[failed()] * 1001)).encode(), None, ""),
    ]


def _connection(trial):
    return socket.create_connection(("127.0.0.1", trial.rng.choice(trial.nodes).port), 60)


def _upload(trial, body, *, length=None, headers=""):
    connection = _connection(trial)
    head = (
        f"POST /api/v1/runs HTTP/1.1\r\nHost: localhost\r\n{headers}"
        f"Authorization: Bearer {trial.token}\r\nContent-Length: {length or len(body)}\r\n\r\n"
    )
    connection.sendall(head.encode() + body)
    return connection


_ON_EITHER = (
    server_killed,
    web_process_killed,
    background_worker_killed,
    server_killed_during_telemetry,
    server_killed_during_a_pause,
    answer_lost,
    many_writers_of_one_run,
    batches_in_opposite_orders,
    uploads_stalled,
    bodies_past_the_limits,
)
# A full disk is apart, since it needs a trial on a disk of its own.
FAULTS = {"sqlite": _ON_EITHER, "postgresql": (*_ON_EITHER, postgresql_restarted)}
