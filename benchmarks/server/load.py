"""Sending reports as fast as a server takes them."""

import json
import re
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from random import Random
from threading import Event

from benchmarks.server.reports import distinct_report

CLIENTS = 4
RUNS, BATCHES, LOGS = "/api/v1/runs", "/api/v1/batches", "/v1/logs"
_REFUSAL = re.compile(rb'"pointer"|"errorMessage"')


def bodies(runs: int, *, batch: int) -> list[bytes]:
    """Made beforehand, since the clients share the machine with the server."""
    rng = Random()
    if batch == 1:
        return [json.dumps(distinct_report(rng)).encode() for _ in range(runs)]
    batches = ([distinct_report(rng) for _ in range(batch)] for _ in range(runs // batch))
    return [json.dumps({"runs": reports}).encode() for reports in batches]


@contextmanager
def pouring(
    port: int, token: str, waiting: list[bytes], *, route: str = RUNS, clients: int = CLIENTS
) -> Iterator[Counter[int]]:
    """Send bodies, from the end of the list, until it is empty or the block ends."""
    stop, statuses = Event(), Counter[int]()
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}

    def pour() -> list[int]:
        seen = []
        connection = HTTPConnection("127.0.0.1", port, timeout=60)
        with closing(connection), suppress(IndexError):
            while not stop.is_set():
                connection.request("POST", route, waiting.pop(), headers)
                with connection.getresponse() as answer:
                    # Batches and telemetry are answered with 200 even if a part is refused.
                    is_refused = _REFUSAL.search(answer.read())
                    seen.append(422 if is_refused and answer.status == 200 else answer.status)
        return seen

    with ThreadPoolExecutor(clients) as pool:
        results = [pool.submit(pour) for _ in range(clients)]
        try:
            yield statuses
        finally:
            stop.set()
    for result in results:
        statuses.update(result.result())


def seconds_to_send(
    port: int, token: str, sent: list[bytes], *, route: str, clients: int = CLIENTS
) -> float:
    waiting, started = sent[::-1], time.perf_counter()
    with pouring(port, token, waiting, route=route, clients=clients) as statuses:
        while waiting and time.perf_counter() - started < 300:
            time.sleep(0.005)
    assert statuses[200] + statuses[201] == len(sent), statuses
    return time.perf_counter() - started
