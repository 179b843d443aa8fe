"""The background worker: a thread for each job, so that a slow or failing one holds up no other."""

import logging
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from threading import Event, Thread

from django.conf import settings
from django.db import OperationalError, close_old_connections, connections
from django.urls import set_script_prefix
from django.utils.module_loading import import_string

logger = logging.getLogger(__name__)

_GRACE_S = 5
_MAX_RETRY_WAIT_S = 60


@contextmanager
def running(jobs: Mapping[str, float]) -> Iterator[None]:
    """Run the jobs for as long as the block lasts, then give those in hand a moment to end."""
    stop = Event()
    threads = [
        Thread(target=_repeat, args=(import_string(name), interval_s, stop), name=name, daemon=True)
        for name, interval_s in jobs.items()
    ]
    for thread in threads:
        thread.start()
    logger.info("The background worker is running as process %d.", os.getpid())
    try:
        yield
    finally:
        stop.set()
        deadline = time.monotonic() + _GRACE_S
        for thread in threads:
            thread.join(max(0, deadline - time.monotonic()))


def _repeat(job: Callable[[], object], interval_s: float, stop: Event) -> None:
    # Each thread has its own, and `reverse()` needs it.
    set_script_prefix(settings.FORCE_SCRIPT_NAME or "/")
    while not stop.is_set():
        stop.wait(interval_s if _attempt(job) else min(interval_s, _MAX_RETRY_WAIT_S))
    connections.close_all()


def _attempt(job: Callable[[], object]) -> bool:
    try:
        try:
            job()
        finally:
            close_old_connections()
    except OperationalError as error:
        logger.warning("The job %s could not use the database: %s", job.__name__, error)
    except Exception:
        logger.exception("The job %s failed, and will be tried again.", job.__name__)
    else:
        return True
    return False
