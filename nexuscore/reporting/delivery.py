"""Takes reports from the outbox to the server. Sending one twice is harmless."""

import contextlib
import json
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tenacity import Retrying, retry_if_exception, stop_after_attempt

from nexuscore.files import locked, remove_older
from nexuscore.reporting.client import Client, Result, ServerError
from nexuscore.reporting.outbox import Outbox, set_aside
from nexuscore.reporting.packing import halve, in_groups

# Small enough for the server to store within the time that a command may be delayed.
BATCH_REPORTS = 100
MAX_PAUSE_S = 3600.0
_MAX_FAULTS = 3
_MAX_PAUSES = 10


@dataclass(eq=False)
class QueuedReport:
    """An encoded report: in the outbox at `path`, in memory as `body`, or both."""

    path: Path | None = None
    body: bytes | None = None
    result: Result | None = None


@dataclass
class Delivery:
    """Sends reports, and obeys `Retry-After` for as long as `deadline` allows.

    Its methods raise `ServerError` when they must give up, leaving the rest in the outbox.
    `deadline` is on the monotonic clock.
    """

    outbox: Outbox
    client: Client
    deadline: float
    delivered: int = 0
    refusals: list[str] = field(default_factory=list)
    _not_before: float = 0.0
    _faults: list[ServerError] = field(default_factory=list)

    def send(self, reports: Iterable[QueuedReport]) -> None:
        """Send these, and give each its result."""
        readable = ((queued, body) for queued in reports if (body := self._read(queued)))
        for batch in in_groups(readable, BATCH_REPORTS, lambda pair: len(pair[1])):
            self._send_batch(batch)
        if self._faults:
            raise self._faults[-1]

    def send_backlog(self, *, wait_s: float = 0.0) -> None:
        """Send all that waits for this project, unless another runner is doing so."""
        queue = self.outbox.own
        if any(other.destination().project_uid for other in self.outbox.others()):
            self.outbox.inherit(self.project_uid())
        if not queue.waiting():
            return
        with locked(queue.folder, wait_s=wait_s) as held:
            if held:
                # A runner that was killed while it wrote leaves one of these.
                remove_older(queue.folder / "waiting", "*.tmp", age_s=MAX_PAUSE_S)
                self.send(map(QueuedReport, queue.waiting()))

    def project_uid(self) -> str:
        if self.client.project_uid is None:
            self._wait_for_turn()
            self.client.project()
        self.outbox.own.note(
            server=self.outbox.settings.server, project_uid=self.client.project_uid
        )
        return str(self.client.project_uid)

    def _read(self, queued: QueuedReport) -> bytes | None:
        if queued.body is not None or queued.path is None:
            return queued.body
        try:
            body = queued.path.read_bytes()
            if isinstance(json.loads(body.decode()), dict):
                return body
            raise ValueError("not a JSON object")
        except FileNotFoundError:
            # Another runner has delivered it.
            queued.result = Result()
        except (ValueError, PermissionError) as error:
            self._settle(queued, Result(refusal=f"the file cannot be read as a report: {error}"))
        return None

    def _send_batch(self, batch: Sequence[tuple[QueuedReport, bytes]]) -> None:
        try:
            results = self._post([body for _, body in batch])
        except ServerError as error:
            if error.trouble not in ("refused", "fault") or error.retry_after_s:
                raise
            self._narrow_down(batch, error)
        else:
            for (queued, _), result in zip(batch, results, strict=True):
                self._settle(queued, result)

    def _narrow_down(self, batch: Sequence[tuple[QueuedReport, bytes]], error: ServerError) -> None:
        """Halve what failed as a whole, so that one bad report holds up no other."""
        (queued, body), middle = batch[0], len(batch) // 2
        if middle:
            self._send_batch(batch[:middle])
            self._send_batch(batch[middle:])
        elif error.trouble == "fault":
            self._faults.append(error)
            if len(self._faults) >= _MAX_FAULTS:
                raise error
        else:
            self._settle(queued, self._send_in_parts(body, error))

    def _send_in_parts(self, body: bytes, error: ServerError) -> Result:
        """A proxy may allow less than the server does, so try fewer attempts at a time."""
        results = []
        for half in halve(body):
            try:
                results += self._post([half])
            except ServerError as again:
                if again.trouble != "refused":
                    raise
                results.append(self._send_in_parts(half, again))
        refused = [result for result in results if result.refusal]
        return (refused or results or [Result(refusal=str(error))])[0]

    def _post(self, bodies: Sequence[bytes]) -> list[Result]:
        # Each request waits for its turn, and gives up if that lies past the deadline.
        paused = retry_if_exception(lambda error: bool(getattr(error, "retry_after_s", None)))
        retrying = Retrying(retry=paused, stop=stop_after_attempt(_MAX_PAUSES), reraise=True)
        results = retrying(self._post_in_turn, bodies)
        if self.client.project_uid:
            self.project_uid()
        return results

    def _post_in_turn(self, bodies: Sequence[bytes]) -> list[Result]:
        self._wait_for_turn()
        try:
            return self.client.send(bodies)
        except ServerError as error:
            if error.retry_after_s:
                self._not_before = time.time() + min(error.retry_after_s, MAX_PAUSE_S)
                self.outbox.own.note(not_before=self._not_before)
            raise

    def _wait_for_turn(self) -> None:
        pause_s = max(self._not_before, self.outbox.own.destination().not_before) - time.time()
        # A longer pause than any that is noted means that the clock was set back.
        if 0 < pause_s <= MAX_PAUSE_S:
            self._pause(pause_s)
        if time.monotonic() >= self.deadline:
            raise ServerError("busy", "there was no time left to send more")

    def _pause(self, seconds: float) -> None:
        if time.monotonic() + seconds >= self.deadline:
            server = self.outbox.settings.server
            raise ServerError("busy", f"{server} asks for a pause of {seconds:.0f} s", seconds)
        time.sleep(seconds)

    def _settle(self, queued: QueuedReport, result: Result) -> None:
        with contextlib.suppress(OSError):
            if queued.path and result.refusal:
                queued.path = set_aside(queued.path, result.refusal)
            elif queued.path:
                queued.path.unlink()
        if result.refusal:
            self.refusals.append(result.refusal)
        else:
            self.delivered += 1
        queued.result = result
