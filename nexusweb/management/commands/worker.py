import signal
from threading import Event
from typing import Any

from django.core.management.base import BaseCommand

from nexusweb import worker
from nexusweb.jobs import JOBS
from nexusweb.schema import migrate_once


class Command(BaseCommand):
    help = "Run the background jobs alone. `serve` already runs them."

    def handle(self, **_: Any) -> None:
        migrate_once()
        stop = Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stop.set())
        with worker.running(JOBS):
            stop.wait()
