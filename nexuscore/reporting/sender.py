"""Queues and sends one run's reports without holding the run up."""

import contextlib
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from nexuscore.redaction import redact_sensitive_text
from nexuscore.reporting.client import Client, ServerError
from nexuscore.reporting.delivery import Delivery, QueuedReport
from nexuscore.reporting.outbox import Outbox
from nexuscore.reporting.settings import Settings

# All that a run may spend waiting for its server. With the imports, it stays under 3 s.
MAX_WAIT_S = 2.0
_LOOKUP_S = 1.0
_BACKGROUND_S = 20.0


@dataclass(frozen=True)
class Receipt:
    """`problem` is a line for the user if a server is set and a report did not reach it."""

    delivered: bool = False
    url: str | None = None
    problem: str | None = None


class Sender:
    """The network is used only on daemon threads, since no timeout covers a name lookup."""

    def __init__(self, settings: Settings) -> None:
        self.url: str | None = None
        self._settings = settings
        self._outbox = Outbox(settings)
        self._queue_entries: list[QueuedReport] = []
        self._wait_left_s = MAX_WAIT_S
        self._sender: threading.Thread | None = None
        self._trouble = f"{settings.server} did not answer in time"
        self._disk_trouble: OSError | None = None

    def look_up(self, run_id: str) -> dict[str, Any] | None:
        """The run as the server has it, if it has it and says so promptly."""
        found: list[dict[str, Any]] = []

        def ask() -> None:
            with contextlib.suppress(ServerError):
                found.append(Client(self._settings, timeout_s=_LOOKUP_S).run(run_id))

        if self._outbox.own.destination().not_before <= time.time():
            self._await(_start(ask), _LOOKUP_S)
        return found[0] if found else None

    def queue(self, reports: Sequence[bytes]) -> None:
        """Put reports in the outbox, or failing that keep them in memory."""
        for report in reports:
            try:
                self._queue_entries.append(QueuedReport(path=self._outbox.put(report)))
            except OSError as error:
                self._queue_entries.append(QueuedReport(body=report))
                self._disk_trouble = error

    @property
    def is_idle(self) -> bool:
        return self._sender is None or not self._sender.is_alive()

    def send_soon(self, *, heartbeat: Sequence[bytes] = ()) -> None:
        """Start to send what is queued. A heartbeat goes with it or not at all."""
        # Only refusals need to be remembered once they are settled.
        self._queue_entries = [
            p for p in self._queue_entries if p.result is None or p.result.refusal
        ]
        extra = [QueuedReport(body=report) for report in heartbeat]
        self._sender = _start(lambda: self._send(extra, _BACKGROUND_S))

    def send_last(self, reports: Sequence[bytes]) -> Receipt:
        """Queue the last reports, and wait a short time for their delivery."""
        self.queue(reports)
        # Sent from memory, it brings back the link even if another runner delivers the file.
        self._queue_entries[-1].body = reports[-1]
        self._await(_start(lambda: self._send([], self._wait_left_s)), self._wait_left_s)
        problem = self._problem()
        return Receipt(problem is None, self.url, problem)

    def _unsent(self) -> list[QueuedReport]:
        return [queued for queued in self._queue_entries if queued.result is None]

    def _await(self, thread: threading.Thread, limit_s: float) -> None:
        began = time.monotonic()
        thread.join(min(limit_s, self._wait_left_s))
        self._wait_left_s -= time.monotonic() - began

    def _send(self, extra: list[QueuedReport], limit_s: float) -> None:
        queue_entries = self._unsent() + extra
        client = Client(self._settings, timeout_s=limit_s)
        delivery = Delivery(self._outbox, client, time.monotonic() + limit_s)
        try:
            try:
                delivery.send(queue_entries)
            finally:
                urls = [queued.result.url for queued in queue_entries if queued.result]
                self.url = next(filter(None, urls), self.url)
            delivery.send_backlog()
        except Exception as error:
            # An exception that left this thread would be printed into the user's output.
            self._trouble = str(error)

    def _problem(self) -> str | None:
        unsent = self._unsent()
        refused = [
            queued for queued in self._queue_entries if queued.result and queued.result.refusal
        ]
        if any(queued.path is None for queued in unsent):
            problem = f"the report is lost: {self._trouble}, and {self._disk_trouble}"
        elif unsent:
            problem = f"the report waits for `nexus flush` or the next run: {self._trouble}"
        elif refused and (result := refused[0].result):
            kept = f"; it is kept at {refused[0].path}" if refused[0].path else ""
            problem = f"the server refused the report ({result.refusal}){kept}"
        else:
            return None
        return redact_sensitive_text(problem, known_secrets=[self._settings.token])


def _start(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, name="nexus-sender", daemon=True)
    thread.start()
    return thread
