"""gunicorn, with one of its processes given over to the background jobs.

gunicorn then restarts the background worker when it dies and ends it with the server, and
all the processes share the memory of the site that was loaded before they were forked.
"""

import gc
import socket
import struct
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from django.conf import settings
from django.db import connection
from django.urls import get_resolver
from gunicorn.app.base import BaseApplication
from gunicorn.util import close_graceful
from gunicorn.workers.gthread import ThreadWorker

from nexusweb import worker
from nexusweb.jobs import JOBS

# Threads start on demand. There are many so that slow uploads leave some free.
_THREADS = 256
_STALLED_CLIENT_S = 30


class Server(BaseApplication):  # type: ignore[misc]
    def __init__(self, *, bind: str, workers: int, when_ready: Callable[[str], None]) -> None:
        self.options = {
            "bind": bind,
            "workers": workers + 1,
            "worker_class": Worker,
            "threads": _THREADS,
            "preload_app": True,
            "control_socket_disable": True,
            "limit_request_line": 8190,
            "logconfig_dict": _logging(),
            "when_ready": lambda arbiter: when_ready(str(arbiter.LISTENERS[0])),
            "pre_fork": _assign_jobs,
            "on_reload": _release_jobs,
        }
        super().__init__()

    def load_config(self) -> None:
        for name, value in self.options.items():
            self.cfg.set(name, value)

    def load(self) -> Any:
        # Importing it collects the static files, which `--help` has no need of.
        from nexusweb.wsgi import application

        get_resolver().url_patterns  # noqa: B018 (imports every view, to be shared)
        # A connection must not cross a fork.
        connection.close()
        if connection.vendor == "postgresql":
            connection.close_pool()  # type: ignore[attr-defined]
        # The collector would otherwise write to, and so copy, the shared pages.
        gc.freeze()
        # A batch makes many objects and few cycles, so collecting often finds nothing.
        gc.set_threshold(20_000)
        return application


class Worker(ThreadWorker):  # type: ignore[misc]
    runs_jobs = False

    def run(self) -> None:
        if not self.runs_jobs:
            super().run()
            return
        for listener in self.sockets:
            listener.close()
        with worker.running(JOBS):
            while self.alive and self.is_parent_alive():
                self.notify()
                time.sleep(0.2)

    def handle(self, conn: Any) -> Any:
        # gunicorn would wait for ever for a request's headers, and resets Python's own timeout.
        patience = struct.pack("ll", _STALLED_CLIENT_S, 0)
        conn.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, patience)
        if not (stays_open := super().handle(conn)):
            _close_gracefully(conn.sock)
        return stays_open

    def handle_request(self, req: Any, conn: Any) -> Any:
        conn.sock.settimeout(_STALLED_CLIENT_S)
        return super().handle_request(req, conn)


def _close_gracefully(client: socket.socket) -> None:
    """Wait here for a client to close. gunicorn would wait in the thread that accepts others."""
    with suppress(OSError):
        close_graceful(client.dup())
        client.shutdown(socket.SHUT_RD)


def _assign_jobs(arbiter: Any, new: Worker) -> None:
    new.runs_jobs = not any(other.runs_jobs for other in arbiter.WORKERS.values())


def _release_jobs(arbiter: Any) -> None:
    # On SIGHUP the new processes start before the old ones end.
    for old in arbiter.WORKERS.values():
        old.runs_jobs = False


def _logging() -> dict[str, Any]:
    quiet = {"handlers": [], "level": "WARNING", "propagate": True}
    loggers = {"gunicorn.error": quiet, "gunicorn.access": quiet}
    return {**settings.LOGGING, "loggers": loggers}
