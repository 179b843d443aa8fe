"""A diagnosis, and what an exit code says when the output says nothing better."""

import signal
from dataclasses import dataclass

from nexuscore.diagnosis.rule import advice_for, rule_for_exit
from nexuscore.taxonomy import ERROR_CLASSES, UNEXPECTED, Stream

MAX_CAUSE_CHARS = 500
UNRECOGNISED = "unrecognised"  # In place of a rule.
LIKELY = "likely"  # In place of a rule, when the second opinion chose the class.
_SIGNALS = {number.value: number.name for number in signal.Signals}
_TIMED_OUT = 124  # From timeout(1).
_FROM_OUTSIDE = ("SIGKILL", "SIGTERM", "SIGINT", "SIGHUP", "SIGSEGV", "SIGSYS", "SIGXCPU")


@dataclass(frozen=True)
class Diagnosis:
    """Why something failed. `stream` and `line` (from 1) locate the cause, if it is in a log."""

    error_class: str
    cause: str
    rule: str
    retry_after_s: float | None = None
    stream: Stream | None = None
    line: int | None = None
    corrected_from: tuple[str, str] | None = None
    """The class and rule that were found, if a person has given this failure another class."""

    @property
    def retryable(self) -> bool:
        return ERROR_CLASSES[self.error_class].retryable

    @property
    def is_likely(self) -> bool:
        return self.rule == LIKELY

    @property
    def advice(self) -> str:
        return advice_for(self.error_class, self.rule)


def with_type(type_name: str, message: str) -> str:
    """An exception's cause, as it is stored."""
    return message if type_name in message else f"{type_name}: {message}".removesuffix(": ")


def cut_short(exit_code: int | None) -> bool:
    """Whether the process was stopped, and so had outlived any error that it printed."""
    return exit_code == _TIMED_OUT or _signal(exit_code) in _FROM_OUTSIDE


def read_exit(exit_code: int | None, command: str) -> Diagnosis:
    if exit_code == _TIMED_OUT:
        return Diagnosis("timeout", f"Timed out (exit code {exit_code})", "exit.timeout")
    if name := _signal(exit_code):
        error_class = "sandbox_security" if name == "SIGSYS" else UNEXPECTED
        return Diagnosis(error_class, f"Killed by {name} (exit code {exit_code})", "exit.signal")
    cause = "Failed without a message" if exit_code is None else f"Exited with code {exit_code}"
    if rule := rule_for_exit(exit_code, command):
        return Diagnosis(rule.error_class, cause, rule.name)
    return Diagnosis(UNEXPECTED, cause, UNRECOGNISED)


def _signal(exit_code: int | None) -> str | None:
    """Python reports a signal as its negative, and a shell as 128 more."""
    if exit_code is None or not -32 < exit_code < 160:
        return None
    return _SIGNALS.get(-exit_code if exit_code < 0 else exit_code - 128)
