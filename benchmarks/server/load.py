"""Sending reports as fast as a server takes them."""

import json
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from random import Random
from threading import Event

from benchmarks.server.reports import distinct_report

CLIENTS = 4


def bodies(runs: int, *, batch: int) -> list[bytes]:
    """Made beforehand, since the clients share the machine with the server."""
    rng = Random()
    if batch == 1:
        return [json.dumps(distinct_report(rng)).encode() for _ in range(runs)]
    batches = ([distinct_report(rng) for _ in range(batch)] for _ in range(runs // batch))
    return [json.dumps({"runs": reports}).encode() for reports in batches]


@contextmanager
def pouring(port: int, token: str, waiting: list[bytes], *, batch: int) -> Iterator[Counter[int]]:
    """Send bodies, taking them off the list, until the block ends. Count the statuses."""
    stop, statuses = Event(), Counter[int]()
    route = "/api/v1/runs" if batch == 1 else "/api/v1/batches"
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}

    def pour() -> list[int]:
        seen = []
        with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
            while len(waiting) >= CLIENTS and not stop.is_set():
                connection.request("POST", route, waiting.pop(), headers)
                with connection.getresponse() as answer:
                    answer.read()
                    seen.append(answer.status)
        return seen

    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(pour) for _ in range(CLIENTS)]
        try:
            yield statuses
        finally:
            stop.set()
    for client in clients:
        statuses.update(client.result())


def seconds_to_send(port: int, token: str, waiting: list[bytes], *, batch: int) -> float:
    started = time.perf_counter()
    with pouring(port, token, waiting, batch=batch) as statuses:
        while len(waiting) >= CLIENTS and time.perf_counter() - started < 120:
            time.sleep(0.01)
    assert statuses.keys() <= {200, 201}, statuses
    return time.perf_counter() - started
