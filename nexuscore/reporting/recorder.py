"""The one recorder of a run. `open_run` makes it.

A run that lasts appears as running, with its attempts as they end and a heartbeat. Everything
is redacted before it is queued. With no server set, nothing is queued or sent.
"""

import logging
import secrets
import socket
import threading
import time
from collections import Counter
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from pydantic import ValidationError

from nexuscore.core.retry.events import RetryContext
from nexuscore.evidence.folder import EvidenceFolder
from nexuscore.redaction import Redactor, environment_secrets, holds_credential
from nexuscore.reporting.logs import redact_logs
from nexuscore.reporting.packing import Document, pack, redacted
from nexuscore.reporting.sender import Receipt, Sender, Waiting
from nexuscore.reporting.settings import Settings
from nexuscore.reporting.values import MAX_NAME_CHARS, faults_of, is_name, lower_case
from nexuscore.reporting.wire import DEFAULT_STAGE, MAX_LABELS, OUTCOME_OF_STATUS, Attempt, Report
from nexuscore.system import steady_time_s

LogChoice = Literal["failed", "all", "none"]

HEARTBEAT_S = 30.0
# A run that ends sooner costs one request, and no run costs more than one in this time.
TICK_S = 0.75
_SUMMARY_LINES = 100
_FIRST_ATTEMPT: Document = {"stage": DEFAULT_STAGE, "call": 1, "number": 1}

logger = logging.getLogger("nexuscore.reporting")


class Recorder:
    """Records one run, from its construction until `finish`. Threads can share it.

    `fields` are those of a `Report`, and each is validated when it is stated. A bad field, run id
    or stage raises `ValueError`. Trouble with the disk or the server never raises: the receipt
    reports it. A `run_id` that was used before continues that run: the server tells the uses
    apart by `invocation`. `context` counts the retries of every stage, and fills the run's
    `details`. `logs` says whose output is uploaded.
    """

    def __init__(
        self,
        run_id: str | None = None,
        *,
        settings: Settings | None = None,
        context: RetryContext | None = None,
        logs: LogChoice = "failed",
        heartbeat_s: float = HEARTBEAT_S,
        tick_s: float = TICK_S,
        **fields: Any,
    ) -> None:
        self._clock_start = datetime.now(UTC), steady_time_s()
        settings = settings or Settings.from_environment()
        self.run_id = checked_run_id(run_id)
        self.context = context or RetryContext()
        self.evidence: EvidenceFolder | None = None
        """If set, it gets a copy of each failed attempt."""
        self._redact = Redactor().knowing(settings.token, *environment_secrets())
        self._lock = threading.RLock()
        self._finished = threading.Event()
        self._invocation = secrets.token_hex(8)
        self._fields: Document = {
            "run_id": self.run_id,
            "host": socket.gethostname(),
            "started_at": self.now().isoformat(),
        }
        self._calls: Counter[str] = Counter()
        self._revision = 0
        self._logs = logs
        self._unreported: dict[object, Document] = {}
        self._running: dict[object, Document] = {}
        self._has_news = True
        self._heartbeat_s = heartbeat_s

        self.update(**fields)
        self._sender = Sender(settings) if settings.url else None
        if self._sender:
            tick_s = min(tick_s, heartbeat_s)
            threading.Thread(target=self._tick, args=[self._sender, tick_s], daemon=True).start()

    @property
    def url(self) -> str | None:
        """The run's page, once the server has named it."""
        return self._sender.url if self._sender else None

    @property
    def fields(self) -> Document:
        """The run's fields as they stand, with its tally of retries. They are not redacted."""
        with self._lock:
            return self.context.to_dict() | self._fields

    def now(self) -> datetime:
        """The time by a clock that does not jump while the run lasts."""
        wall, steady = self._clock_start
        return wall + timedelta(seconds=steady_time_s() - steady)

    def update(self, **fields: Any) -> None:
        """Set fields of the report. None changes nothing; `labels` and `details` are merged."""
        stated = validated(fields)
        with self._lock:
            for name in ("labels", "details"):
                if name in stated:
                    stated[name] = {**self._fields.get(name, {}), **stated[name]}
            if len(stated.get("labels", ())) > MAX_LABELS:
                raise ValueError(f"labels: there may be at most {MAX_LABELS}")
            self._fields |= stated
            self._has_news = True

    def next_call(self, stage: str) -> int:
        """The number of a new use of `stage`, within this invocation."""
        check_name("stage", stage)
        with self._lock:
            self._calls[stage] += 1
            return self._calls[stage]

    def record(self, recorded: Attempt, *, is_doubtful: bool = False) -> None:
        """Add an attempt, or replace the one with the same `stage`, `call` and `number`."""
        redact = self._redactor()
        redact_logs(recorded, redact)
        attempt = _FIRST_ATTEMPT | recorded.to_wire()
        key = (attempt["stage"], attempt["call"], attempt["number"])
        if self.evidence and recorded.error:
            self.evidence.keep(redacted(attempt, redact) | {"invocation": self._invocation})
        has_failed = recorded.status in ("failed", "expected_failure")
        if self._logs == "none" or not (self._logs == "all" or has_failed or is_doubtful):
            attempt.pop("logs", None)
        with self._lock:
            if self._sender is None or self._finished.is_set():
                return
            self._unreported[key] = self._running[key] = attempt
            if attempt["status"] != "running":
                del self._running[key]
            self._has_news = True

    def finish(self, status: str, waiting: Waiting = Waiting(), /, **fields: Any) -> Receipt:
        """End the run, and deliver it and any backlog."""
        if lower_case(status) not in OUTCOME_OF_STATUS:
            raise ValueError(f"status: must be one of {', '.join(OUTCOME_OF_STATUS)}")
        if fields:
            self.update(**fields)
        if self.evidence:
            self.evidence.note_status(status)
        with self._lock:
            if self._finished.is_set():
                return Receipt(url=self.url)
            self._finished.set()
            if self._sender is None:
                return Receipt()
            now = self.now().isoformat()
            self._fields.setdefault("finished_at", now)
            for key, attempt in self._running.items():
                self._unreported[key] = attempt | {"status": "cancelled", "finished_at": now}
            reports = self._pack(status=status)
        return self._sender.send_last(reports, waiting)

    def _tick(self, sender: Sender, tick_s: float) -> None:
        last_sent, has_queued = time.monotonic(), False
        while not self._finished.wait(tick_s):
            try:
                with self._lock:
                    if self._finished.is_set():
                        return
                    if self._has_news:
                        sender.queue(self._pack_progress())
                        has_queued = True
                    due = time.monotonic() - last_sent >= self._heartbeat_s
                    if sender.is_idle and (has_queued or due):
                        sender.send_soon(heartbeat=self._pack_progress() if due else ())
                        last_sent, has_queued = time.monotonic(), False
            except Exception as error:
                logger.debug("Nexus could not report progress: %s", type(error).__name__)

    def _pack_progress(self) -> list[bytes]:
        return self._pack(status="running", heartbeat_s=self._heartbeat_s)

    def _pack(self, **state: Any) -> list[bytes]:
        """The run's fields with the attempts that have changed, which are then forgotten."""
        self._revision = max(self._revision + 1, time.time_ns() // 1_000_000)
        tally = self.context.to_dict()
        tally["error_summary"] = tally["error_summary"][-_SUMMARY_LINES:]
        run = self._fields | state | {"revision": self._revision, "invocation": self._invocation}
        run["details"] = tally | self._fields.get("details", {})
        reports = pack(run, list(self._unreported.values()), self._redactor())
        self._unreported = {}
        self._has_news = False
        return reports

    def _redactor(self) -> Redactor:
        # The program may have loaded more secrets since the run began.
        with self._lock:
            self._redact = self._redact.knowing(*environment_secrets())
            return self._redact


def checked_run_id(run_id: str | None) -> str:
    """The id as the server will have it, or a new one. Raises `ValueError`."""
    if run_id is None:
        return new_run_id()
    try:
        run_id = Report.model_validate({"run_id": run_id, "status": "running"}).run_id
    except ValidationError as error:
        raise ValueError(faults_of(error)) from None
    check_name("run id", run_id)
    return run_id


def new_run_id() -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(4)}"


def check_name(what: str, name: str) -> None:
    """Refuse a run id or stage that the server would, since neither is ever rewritten."""
    if not is_name(name):
        raise ValueError(f"the {what} must be 1 to {MAX_NAME_CHARS} printable characters")
    if holds_credential(name):
        raise ValueError(f"the {what} holds what looks like a credential")


def validated(fields: dict[str, Any]) -> Document:
    """Some of a report's fields, as they are sent. Raises `ValueError`."""
    if fields.get("attempts"):
        raise ValueError("attempts are recorded as they are made, and cannot be stated")
    try:
        stated = Report.model_validate({"status": "running", **fields, "run_id": "-"}).to_wire()
    except ValidationError as error:
        raise ValueError(faults_of(error)) from None
    return {name: value for name, value in stated.items() if name not in ("run_id", "status")}
