"""A diagnosis, and what an exit code says when the output says nothing better."""

import signal
from dataclasses import dataclass

from nexuscore.core.taxonomy import ERROR_CLASSES, UNEXPECTED, Stream

MAX_CAUSE_CHARS = 500
_SIGNALS = {number.value: number.name for number in signal.Signals}
_TIMED_OUT = 124  # From timeout(1).
_FROM_OUTSIDE = ("SIGKILL", "SIGTERM", "SIGINT", "SIGHUP", "SIGSEGV", "SIGSYS", "SIGXCPU")
# Gemini CLI exits with 41 when it cannot sign in, and with an HTTP status modulo 256.
_AGENT_CODES = {41: "auth", 429 % 256: "rate_limit"}


@dataclass(frozen=True)
class Diagnosis:
    """Why something failed. `stream` and `line` (from 1) locate the cause, if it is in a log."""

    error_class: str
    cause: str
    rule: str
    retry_after_s: float | None = None
    stream: Stream | None = None
    line: int | None = None

    @property
    def retryable(self) -> bool:
        return ERROR_CLASSES[self.error_class].retryable


def cut_short(exit_code: int | None) -> bool:
    """Whether the process was stopped, and so had outlived any error that it printed."""
    return exit_code == _TIMED_OUT or _signal(exit_code) in _FROM_OUTSIDE


def read_exit(exit_code: int | None, kind: str | None) -> Diagnosis:
    if exit_code == _TIMED_OUT:
        return Diagnosis("timeout", f"Timed out (exit code {exit_code})", "exit.timeout")
    if name := _signal(exit_code):
        error_class = "sandbox_security" if name == "SIGSYS" else UNEXPECTED
        return Diagnosis(error_class, f"Killed by {name} (exit code {exit_code})", "exit.signal")
    cause = "Failed without a message" if exit_code is None else f"Exited with code {exit_code}"
    if kind == "agent" and exit_code in _AGENT_CODES:
        return Diagnosis(_AGENT_CODES[exit_code], cause, "exit.agent")
    return Diagnosis(UNEXPECTED, cause, "unrecognised")


def _signal(exit_code: int | None) -> str | None:
    """Python reports a signal as its negative, and a shell as 128 more."""
    if exit_code is None or not -32 < exit_code < 160:
        return None
    return _SIGNALS.get(-exit_code if exit_code < 0 else exit_code - 128)
