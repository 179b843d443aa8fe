"""Queues and sends one run's reports without holding the run up."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from nexuscore.redaction import Redactor
from nexuscore.reporting.client import Client, ServerError, keep_trying
from nexuscore.reporting.delivery import Delivery, QueuedReport
from nexuscore.reporting.outbox import Outbox
from nexuscore.reporting.settings import Settings

# For one try, where a run does not wait for a server that is away.
SHORT_WAIT_S = 5.0
# A wait that lasts longer is announced, and the backlog gets no more than this.
_MOMENT_S = 2.0
_BACKGROUND_S = 20.0
_POLL_S = 0.05


@dataclass(frozen=True)
class Receipt:
    """`problem` is a line for the user if a server is set and a report did not reach it."""

    delivered: bool = False
    url: str | None = None
    problem: str | None = None


@dataclass(frozen=True)
class Waiting:
    """How a run waits for its server. `say` announces a long wait, and `is_stopped` ends it."""

    say: Callable[[str], object] = lambda line: None
    is_stopped: Callable[[], bool] = lambda: False
    keeps_trying: bool = True

    def until(self, is_done: Callable[[float], bool], seconds: float) -> bool:
        """`is_done` waits for up to the time that it is given."""
        deadline = time.monotonic() + seconds
        while not self.is_stopped() and (left_s := deadline - time.monotonic()) > 0:
            if is_done(min(left_s, _POLL_S)):
                return True
        return is_done(0)


def in_background(work: Callable[[], object]) -> threading.Event:
    """The network is used only on daemon threads, since no timeout covers a name lookup."""
    done = threading.Event()

    def run() -> None:
        try:
            work()
        finally:
            done.set()

    threading.Thread(target=run, name="nexus-sender", daemon=True).start()
    return done


class Sender:
    def __init__(self, settings: Settings) -> None:
        self.url: str | None = None
        self._settings = settings
        self._outbox = Outbox(settings)
        self._began_ns = time.time_ns()
        self._queued: list[QueuedReport] = []
        self._sent: threading.Event | None = None
        self._trouble = f"{settings.server} did not answer in time"
        self._disk_trouble: OSError | None = None

    def queue(self, reports: Sequence[bytes]) -> None:
        """Put reports in the outbox, or failing that keep them in memory."""
        for report in reports:
            try:
                self._queued.append(QueuedReport(path=self._outbox.put(report)))
            except OSError as error:
                self._queued.append(QueuedReport(body=report))
                self._disk_trouble = error

    @property
    def is_idle(self) -> bool:
        return self._sent is None or self._sent.is_set()

    def send_soon(self, *, heartbeat: Sequence[bytes] = ()) -> None:
        """Start to send what is queued. A heartbeat goes with it or not at all."""
        # Only refusals need to be remembered once they are settled.
        self._queued = [each for each in self._queued if not each.result or each.result.refusal]
        extra = [QueuedReport(body=report) for report in heartbeat]
        deadline = time.monotonic() + _BACKGROUND_S

        def send() -> None:
            self._quietly(lambda: self._send(deadline, extra).send_backlog())

        self._sent = in_background(send)

    def send_last(self, reports: Sequence[bytes], waiting: Waiting = Waiting()) -> Receipt:
        """Queue the last reports, and wait for their delivery.

        A CI job or a container throws its outbox away, so this keeps trying for a while. Older
        reports that still wait show that this outbox lasts, and then one try is enough.
        """
        self.queue(reports)
        # Sent from memory, it brings back the link even if another runner delivers the file.
        self._queued[-1].body = reports[-1]
        is_kept = self._outbox.own.has_older_than(self._began_ns) and not self._disk_trouble
        keeps_trying = waiting.keeps_trying and not is_kept
        wait_s = self._settings.report_wait_s
        wait_s = wait_s if keeps_trying else min(wait_s, SHORT_WAIT_S)
        deadline, deliveries = time.monotonic() + wait_s, list[Delivery]()

        def send() -> None:
            once = partial(self._send, deadline)
            deliveries.append(keep_trying(once, deadline) if keeps_trying else once())

        sent = in_background(lambda: self._quietly(send))
        if not waiting.until(sent.wait, min(_MOMENT_S, wait_s)):
            if keeps_trying and wait_s > _MOMENT_S and not waiting.is_stopped():
                limit = f"for up to {wait_s:g} s (Ctrl-C keeps it for later)"
                waiting.say(f"still trying to send the report to {self._settings.server}, {limit}")
            waiting.until(sent.wait, deadline - time.monotonic())
        for delivery in deliveries:
            waiting.until(
                in_background(partial(self._quietly, delivery.send_backlog)).wait, _MOMENT_S
            )
        problem = self._problem()
        return Receipt(problem is None, self.url, problem)

    def _unsent(self) -> list[QueuedReport]:
        return [queued for queued in self._queued if queued.result is None]

    def _send(self, deadline: float, extra: Sequence[QueuedReport] = ()) -> Delivery:
        reports = [*self._unsent(), *extra]
        client = Client(self._settings, timeout_s=max(deadline - time.monotonic(), _POLL_S))
        delivery = Delivery(self._outbox, client, deadline)
        try:
            delivery.send(reports)
        except ServerError as error:
            self._trouble = str(error)
            raise
        finally:
            urls = [queued.result.url for queued in reports if queued.result]
            self.url = next(filter(None, urls), self.url)
        return delivery

    def _quietly(self, work: Callable[[], object]) -> None:
        try:
            work()
        except Exception as error:
            # An exception that left its thread would be printed into the user's output.
            self._trouble = str(error)

    def _problem(self) -> str | None:
        unsent = self._unsent()
        refused = [queued for queued in self._queued if queued.result and queued.result.refusal]
        if any(queued.path is None for queued in unsent):
            problem = f"the report is lost: {self._trouble}, and {self._disk_trouble}"
        elif unsent:
            problem = f"the report waits for `nexus flush` or the next run: {self._trouble}"
        elif refused and (result := refused[0].result):
            kept = f"; it is kept at {refused[0].path}" if refused[0].path else ""
            problem = f"the server refused the report ({result.refusal}){kept}"
        else:
            return None
        return Redactor().knowing(self._settings.token)(problem)
