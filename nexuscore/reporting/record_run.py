"""Records a block of a Python program as a run."""

import collections
import contextlib
import functools
import logging
import os
import threading
from collections.abc import Callable, Iterator
from typing import Any, ParamSpec, Self, TypeVar

from nexuscore.core.retry.active_run import Call, watching
from nexuscore.core.retry.events import AttemptEnd, AttemptId, Observer, RetryContext
from nexuscore.core.retry.policy import NO_POLICY, ProjectPolicy
from nexuscore.redaction import Redactor
from nexuscore.reporting.opening import OpenRun, open_run
from nexuscore.reporting.policy import RunPausedError
from nexuscore.reporting.recorder import LogChoice, Recorder, checked_run_id, new_run_id, validated
from nexuscore.reporting.stage import (
    AttemptDetails,
    StageObserver,
    record_uncaught,
    uncaught_exception,
)
from nexuscore.reporting.usage import usage_of

P = ParamSpec("P")
T = TypeVar("T")

_REMEMBERED_RESPONSES = 64

logger = logging.getLogger("nexuscore.reporting")


def record_run(
    task: str | None = None,
    *,
    run_id: str | None = None,
    follow_policy: bool = True,
    logs: LogChoice = "failed",
    **fields: Any,
) -> "Run":
    """Record a `with` or `async with` block as a run, and each retried call in it as attempts.

    `fields` are those of a report, such as `model`, `repo` or `labels`. The run is reported on
    the way out, whatever happened inside. Trouble with reporting is logged, never raised.

    An exception or a non-zero `sys.exit` fails the run, and Ctrl-C or cancellation cancels it. When
    an exception leaves several nested calls, only the innermost attempt is `failed`. The others
    are `expected_failure`, so that the error counts once. Other processes' calls are not recorded.

    The project's policy limits the retries in the block, unless `follow_policy` is false. If it
    has paused the task, entering raises `RunPausedError`.
    """
    return Run(run_id, {"task": task, **fields}, follow_policy=follow_policy, logs=logs)


class Run:
    """A run that is being recorded.

    Set `status` to end with another than `succeeded`, such as `fixed` or `skipped`. An exception
    overrules it. `context` tallies the retries and failures of every call.
    """

    def __init__(
        self, run_id: str | None, fields: dict[str, Any], *, follow_policy: bool, logs: LogChoice
    ) -> None:
        self._follows_policy = follow_policy
        self._logs = logs
        self.status: str | None = fields.pop("status", None)
        self.context = RetryContext()
        self._run_id = run_id
        self._fields = fields
        self._run: OpenRun | None = None
        self._exits = contextlib.ExitStack()
        self._pid = os.getpid()
        self._lock = threading.Lock()
        self._failures: set[object] = set()
        self._responses: collections.deque[tuple[int, object]] = collections.deque(
            maxlen=_REMEMBERED_RESPONSES
        )
        self._model: str | None = None

    @property
    def _recorder(self) -> Recorder | None:
        return self._run.recorder if self._run else None

    @property
    def _policy(self) -> ProjectPolicy:
        return self._run.policy if self._run else NO_POLICY

    @property
    def run_id(self) -> str | None:
        return self._recorder.run_id if self._recorder else self._run_id

    @property
    def url(self) -> str | None:
        """The run's page, once the server has named it."""
        return self._recorder.url if self._recorder else None

    def update(self, **fields: Any) -> None:
        """Set fields of the report. `labels` and `details` are merged with those already set."""
        self.status = fields.pop("status", self.status)
        self._fields |= fields
        for name, value in fields.items():
            with _warn_on_error(f"left out {name}"):
                if self._recorder:
                    self._recorder.update(**{name: value})

    def bind(self, func: Callable[P, T]) -> Callable[P, T]:
        """Return a function whose retried calls belong to this run, on whichever thread."""

        @functools.wraps(func)
        def bound(*args: P.args, **kwargs: P.kwargs) -> T:
            with watching(self._observe, self._policy):
                return func(*args, **kwargs)

        return bound

    def __enter__(self) -> Self:
        self._open()
        self._exits.enter_context(watching(self._observe, self._policy))
        return self

    def __exit__(self, kind: object, exception: BaseException | None, traceback: object) -> None:
        self._exits.close()
        self._close(exception)

    async def __aenter__(self) -> Self:
        await _in_thread(self._open)
        self._exits.enter_context(watching(self._observe, self._policy))
        return self

    async def __aexit__(self, kind: object, exception: BaseException | None, tb: object) -> None:
        self._exits.close()
        await _in_thread(lambda: self._close(exception))

    def _open(self) -> None:
        """Each bad field costs a warning, and the run is recorded with the others."""
        fields: dict[str, Any] = {}
        for name, value in self._fields.items():
            with _warn_on_error(f"left out {name}"):
                fields |= validated({name: value})
        try:
            self._run_id = checked_run_id(self._run_id)
        except ValueError as error:
            self._run_id = new_run_id()
            _warn(f"records this run as {self._run_id}", error)
        with _warn_on_error("cannot record this run"):
            self._run = open_run(
                self._run_id,
                {},
                found=fields,
                say=lambda line: logger.warning("Nexus: %s", line),
                names_job=False,
                follow_policy=self._follows_policy,
                logs=self._logs,
                context=self.context,
            )

    def _close(self, exception: BaseException | None) -> None:
        if self._run is None or os.getpid() != self._pid:
            return
        status = _status_after(exception) or self.status or "succeeded"
        if exception is not None and status == "failed":
            with _warn_on_error("could not record the exception"):
                if self._is_new_failure(escape := uncaught_exception(exception)):
                    record_uncaught(self._run.recorder, escape)
        with _warn_on_error("could not report this run"):
            try:
                self._run.close(status)
            except ValueError as error:
                _warn("reports this run as failed", error)
                self._run.close("failed")

    def _observe(self, call: Call) -> Observer:
        # A forked child has this run's context, but none of the threads that report it.
        if self._recorder is None or os.getpid() != self._pid:
            return _SafeObserver(None)
        return _SafeObserver(
            StageObserver(
                self._recorder,
                call.stage,
                kind="llm" if call.models else None,
                alternatives=[AttemptDetails(model=model) for model in call.models],
                describe=functools.partial(self._describe, call),
            )
        )

    def _describe(self, call: Call, ended: AttemptEnd[Any]) -> AttemptDetails:
        if ended.status == "failed" and not self._is_new_failure(ended):
            # The nested call's attempt has the error, which must be counted only once.
            note = "It passed on the failure of a call inside it."
            return AttemptDetails(status="expected_failure", details={"note": note})
        details = AttemptDetails(**call.fields_of(ended))
        asked = call.models[ended.attempt.alternative] if call.models else None
        response = call.response_of(ended)
        # A call may return anything at all, and reading that can fail in any way.
        with contextlib.suppress(Exception):
            if (usage := usage_of(response, model=asked)) and self._is_new_response(
                ended, response
            ):
                details = AttemptDetails(kind="llm", usage=usage)
        self._note_model(details.usage.get("model") or asked, ended)
        return details

    def _is_new_failure(self, ended: AttemptEnd[Any]) -> bool:
        with self._lock:
            known = ended.failure_key in self._failures
            self._failures.add(ended.failure_key)
        return not known

    def _is_new_response(self, ended: AttemptEnd[Any], response: object) -> bool:
        """False if a call nested in this attempt has counted the response already."""
        serial = ended.attempt.serial
        with self._lock:
            known = any(seen is response and by > serial for by, seen in self._responses)
            self._responses.append((serial, response))
        return not known

    def _note_model(self, model: str | None, ended: AttemptEnd[Any]) -> None:
        """Unless the run names its model, that is the last to answer, else the first asked."""
        telling = ended.status == "succeeded" or self._model is None
        if model and telling and self._recorder and not self._fields.get("model"):
            self._model = model
            self._recorder.update(model=model)


class _SafeObserver:
    """An observer whose exceptions are logged, and do not reach the retry loop."""

    def __init__(self, observer: Observer | None) -> None:
        self._observer = observer

    def attempt_started(self, attempt: AttemptId) -> None:
        observer, self._observer = self._observer, None
        with _warn_on_error("could not record a call"):
            if observer:
                observer.attempt_started(attempt)
                self._observer = observer

    def attempt_ended(self, ended: AttemptEnd[Any]) -> None:
        with _warn_on_error("could not record an attempt"):
            if self._observer:
                self._observer.attempt_ended(ended)


def _status_after(exception: BaseException | None) -> str | None:
    if exception is None or (isinstance(exception, SystemExit) and exception.code in (None, 0)):
        return None
    return "failed" if isinstance(exception, Exception | SystemExit) else "cancelled"


async def _in_thread(work: Callable[[], None]) -> None:
    import asyncio

    # Shielded, so that a second cancellation cannot withdraw the report before it is queued.
    await asyncio.shield(asyncio.to_thread(work))


@contextlib.contextmanager
def _warn_on_error(consequence: str) -> Iterator[None]:
    try:
        yield
    except RunPausedError:
        raise
    except Exception as error:
        _warn(consequence, error)


def _warn(consequence: str, error: Exception) -> None:
    reason = Redactor.from_environment()(str(error))
    logger.warning("Nexus %s: %s", consequence, reason)
