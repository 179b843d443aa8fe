"""`run_in_sandbox`: one command, isolated, with its failure named."""

import logging
import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Any

from nexuscore.core.errors import EXCEPTION_OF_CLASS, NexusCoreError
from nexuscore.core.retry.active_run import Call, observers_of, within_policy
from nexuscore.core.retry.events import AttemptEnd, RetryContext
from nexuscore.core.retry.loop import RetryLoop, attribute
from nexuscore.core.retry.policy import RetryPolicy, default_timeout_s
from nexuscore.process.signals import Signals
from nexuscore.redaction import Redactor
from nexuscore.reporting.stage import uncaught_exception
from nexuscore.sandbox.box import NOT_STARTED, OVER_LIMIT, VIOLATION, Argv, Box
from nexuscore.sandbox.bubblewrap import SandboxUnavailableError, missing_isolation
from nexuscore.sandbox.policy import SandboxPolicy
from nexuscore.supervisor.attempt import AttemptRunner, shown_command
from nexuscore.supervisor.result import AttemptResult
from nexuscore.supervisor.stage import Stage
from nexuscore.system import require_posix

_OUT_OF_MEMORY = re.compile(r"MemoryError|out of memory|cannot allocate|bad_alloc", re.IGNORECASE)

logger = logging.getLogger("nexuscore.sandbox")


class SandboxExceptionType(Enum):
    TIMEOUT = "timeout"
    RESOURCE_LIMIT = "resource_limit"
    NOT_STARTED = "not_started"
    TRANSIENT = "transient"
    EXECUTION_ERROR = "execution_error"


@dataclass(frozen=True)
class SandboxResult:
    """How the last attempt ended. The streams are redacted, and cut if they are very long."""

    exit_code: int
    stdout: str
    stderr: str
    duration_s: float
    exception_type: SandboxExceptionType | None
    error: NexusCoreError | None
    isolated: bool
    """False if the command ran without a sandbox, which the user has to allow."""

    @property
    def timed_out(self) -> bool:
        return self.exception_type is SandboxExceptionType.TIMEOUT

    def check(self) -> None:
        """Raise `error`, if the command failed."""
        if self.error:
            raise self.error


def run_in_sandbox(
    cmd: Argv,
    *,
    timeout_sec: float | None = None,
    cwd: str | os.PathLike[str] | None = None,
    retry_on_errors: bool = False,
    retry_context: RetryContext | None = None,
    policy: SandboxPolicy | None = None,
    env: Mapping[str, str] | None = None,
    max_retries: int = RetryPolicy.max_retries,
    base_delay: float = RetryPolicy.base_delay,
) -> SandboxResult:
    """Run a list of words, or a line for the shell, with no network and only `cwd` writable.

    A failure is returned. A violation of the `policy` raises `SandboxSecurityError`, and a
    machine on which bubblewrap cannot run raises `SandboxUnavailableError`.
    """
    require_posix("The sandbox")
    policy = policy or SandboxPolicy()
    retries = RetryPolicy(max_retries=max_retries if retry_on_errors else 0, base_delay=base_delay)
    box = Box(
        cmd=cmd,
        folder=working_folder(cwd),
        timeout_s=sandbox_timeout_s(timeout_sec),
        policy=policy,
        isolated=_is_isolated(policy, retry_context),
        env=env or {},
    )
    with box.stage("sandbox") as stage:
        ended = _attempts(stage, retries, retry_context, isolated=box.isolated)
    return _result(ended, isolated=box.isolated)


def working_folder(cwd: str | os.PathLike[str] | None) -> Path:
    folder = Path(cwd or ".").resolve()
    if not folder.is_dir():
        raise ValueError(f"the working folder {folder} does not exist")
    if folder == folder.parent:
        raise ValueError("the working folder cannot be /, as that would isolate nothing")
    return folder


def sandbox_timeout_s(asked: float | None) -> float | None:
    if asked is not None and not 0 <= asked < math.inf:
        raise ValueError(f"the timeout must be a number of seconds, or 0 for none, not {asked!r}")
    return default_timeout_s("sandbox") if asked is None else asked or None


def _is_isolated(policy: SandboxPolicy, context: RetryContext | None) -> bool:
    try:
        warning = missing_isolation(policy)
    except SandboxUnavailableError as error:
        if context:
            context.attempt_ended(uncaught_exception(error))
        raise
    if warning:
        logger.warning("Nexus is %s", warning)
    return not warning


def _attempts(
    stage: Stage, retries: RetryPolicy, context: RetryContext | None, *, isolated: bool
) -> AttemptEnd[AttemptResult]:
    (command,) = stage.commands
    attempt_runner = AttemptRunner(stage, Signals(), redact=Redactor.from_environment(command.env))

    def fields_of(ended: AttemptEnd[AttemptResult]) -> dict[str, Any]:
        known = {
            "kind": stage.options.kind,
            "command": shown_command(command, attempt_runner.redact),
        }
        left = {"exit_code": ended.value.exit.code, "logs": ended.value.logs} if ended.value else {}
        return known | left | {"details": {"isolated": isolated}}

    recorded = observers_of(Call(stage.name, fields_of=fields_of))
    loop = RetryLoop(
        within_policy(retries),
        name=stage.name,
        judge=lambda result: result.verdict,
        observers=[*([context] if context else []), *recorded],
    )
    return loop.run([lambda attempt: attempt_runner.attempt(command)])


def _result(ended: AttemptEnd[AttemptResult], *, isolated: bool) -> SandboxResult:
    last, error = ended.result(), None
    if diagnosis := ended.diagnosis:
        error = EXCEPTION_OF_CLASS[diagnosis.error_class](diagnosis.cause)
        attribute(error, ended.attempt)
        if diagnosis.error_class == VIOLATION:
            raise error
    streams = (last.stdout.text, last.stderr.text)
    return SandboxResult(last.exit.code, *streams, last.duration_s, _type(ended), error, isolated)


def _type(ended: AttemptEnd[AttemptResult]) -> SandboxExceptionType | None:
    if not (diagnosis := ended.diagnosis):
        return None
    if ended.result().exit.timed_out:
        return SandboxExceptionType.TIMEOUT
    if diagnosis.rule == NOT_STARTED:
        return SandboxExceptionType.NOT_STARTED
    if diagnosis.retryable:
        return SandboxExceptionType.TRANSIENT
    if diagnosis.rule == OVER_LIMIT or _OUT_OF_MEMORY.search(diagnosis.cause):
        return SandboxExceptionType.RESOURCE_LIMIT
    return SandboxExceptionType.EXECUTION_ERROR
