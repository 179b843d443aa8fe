"""Runs one process to its end: the only way in which Nexus runs other people's commands."""

import errno
import math
import shutil
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from nexuscore.process.group import Group, SeparateGroup, SharedGroup, has_terminal
from nexuscore.process.pump import Outlet, Pump
from nexuscore.process.signals import Signals
from nexuscore.process.stdin import Stdin

TIMED_OUT = 124
CANNOT_EXECUTE = 126
NOT_FOUND = 127
SIGNALLED = 128

GRACE_S = 3.0
"""How long a command has between SIGTERM and SIGKILL."""
LINGER_S = 1.0
"""How long Nexus listens to the processes that a command leaves behind."""

_POLL_S = 0.05
_NO_INTERPRETER = "its interpreter was not found; check its #! line and its line ends"


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    cwd: Path | str | None = None
    env: Mapping[str, str] | None = None
    """The whole environment; by default, our own."""
    timeout_s: float | None = None
    attached: bool = False
    """It shares our terminal and open descriptors, as if the shell had started it."""
    launcher: Sequence[str] = ()
    """Words that are put before `argv` to start it, and left out of reports."""


@dataclass(frozen=True)
class Exit:
    code: int
    """As a shell would give it."""
    timed_out: bool = False
    start_error: str | None = None
    echo_error: OSError | None = None


def run_process(
    command: Command, *, stdin: Stdin, stdout: Outlet, stderr: Outlet, signals: Signals
) -> Exit:
    earlier_signals = len(signals.received)
    if signals.stop:
        return Exit(SIGNALLED + signals.stop)
    # A timeout must end everything that the command started, which takes a group of its own.
    shares_group = command.attached and command.timeout_s is None and has_terminal()
    with stdin.opened() as input_fd:
        try:
            child = _start(command, input_fd, shares_group=shares_group)
        except OSError as error:
            return _not_started(command, error)
        except ValueError as error:
            return Exit(CANNOT_EXECUTE, start_error=f"The command cannot be run: {error}")
        assert child.stdout
        assert child.stderr
        pumps = [Pump(child.stdout, stdout), Pump(child.stderr, stderr)]
        group = SharedGroup(child) if shares_group else SeparateGroup(child)
        return _Supervisor(child, group, pumps, signals, earlier_signals).run(command.timeout_s)


def _start(command: Command, input_fd: int, *, shares_group: bool) -> subprocess.Popen[bytes]:
    def start(*shell: str) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            [*shell, *command.launcher, *command.argv],
            cwd=command.cwd,
            env=command.env,
            stdin=input_fd,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            close_fds=not command.attached,
            start_new_session=not shares_group,
        )

    try:
        return start()
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
    # The kernel refuses a script without a "#!" line, which a shell would run.
    return start("/bin/sh", "-c", 'exec "$@"', "sh")


def _not_started(command: Command, error: OSError) -> Exit:
    name = command.argv[0]
    if not (isinstance(error, FileNotFoundError) and error.filename == name):
        return Exit(CANNOT_EXECUTE, start_error=f"{error.filename or name}: {error.strerror}")
    path = Path(command.cwd or "").joinpath(name) if "/" in name else None
    exists = path.is_file() if path else shutil.which(name, path=(command.env or {}).get("PATH"))
    why = _NO_INTERPRETER if exists else "command not found"
    return Exit(NOT_FOUND, start_error=f"{name}: {why}")


class _Supervisor:
    def __init__(
        self,
        child: subprocess.Popen[bytes],
        group: Group,
        pumps: list[Pump],
        signals: Signals,
        passed_on: int,
    ) -> None:
        self._child = child
        self._group = group
        self._pumps = pumps
        self._signals = signals
        self._passed_on = passed_on
        self._timed_out = False
        self._kill_at = math.inf

    def run(self, timeout_s: float | None) -> Exit:
        for pump in self._pumps:
            pump.start()
        try:
            with self._group.job_control():
                self._wait(math.inf if timeout_s is None else time.monotonic() + timeout_s)
                self._end_leftovers()
        except BaseException:
            self._group.send(signal.SIGKILL)
            self._child.wait()
            raise
        finally:
            self._finish_pumps()
        code = self._child.returncode
        return Exit(
            TIMED_OUT if self._timed_out else code if code >= 0 else SIGNALLED - code,
            timed_out=self._timed_out,
            echo_error=next((pump.echo_error for pump in self._pumps if pump.echo_error), None),
        )

    def _wait(self, deadline: float) -> None:
        while self._child.poll() is None:
            self._pass_on_signals()
            if time.monotonic() >= deadline and not self._timed_out and not self._signals.stop:
                self._timed_out = True
                self._group.send(signal.SIGTERM)
                self._group.send(signal.SIGCONT)
            if time.monotonic() >= deadline:
                self._start_grace()
            if time.monotonic() >= self._kill_at:
                self._group.send(signal.SIGKILL)
            with suppress(subprocess.TimeoutExpired):
                self._child.wait(_POLL_S)

    def _pass_on_signals(self) -> None:
        for number in self._signals.received[self._passed_on :]:
            self._passed_on += 1
            self._group.pass_on(number)
            # Ctrl-C is the command's to handle. These two are followed by a SIGKILL for us,
            # which would lose the report.
            if number in (signal.SIGTERM, signal.SIGHUP):
                self._start_grace()

    def _start_grace(self) -> None:
        self._kill_at = min(self._kill_at, time.monotonic() + GRACE_S)

    def _end_leftovers(self) -> None:
        """Read what leftover processes still print, and end them if the command was stopped."""
        if self._signals.stop and self._kill_at == math.inf:
            self._group.send(signal.SIGTERM)
            self._start_grace()
        if self._kill_at == math.inf:
            until = time.monotonic() + LINGER_S
            for pump in self._pumps:
                pump.join(max(0.0, until - time.monotonic()))
            return
        while not self._group.is_empty() and time.monotonic() < self._kill_at:
            time.sleep(_POLL_S)
        self._group.send(signal.SIGKILL)

    def _finish_pumps(self) -> None:
        """Wait for a slow reader of our output, unless the time is up or we were told to stop."""
        for pump in self._pumps:
            pump.end()
        for pump in self._pumps:
            while pump.is_alive() and not (self._timed_out or self._signals.stop):
                pump.join(_POLL_S)
            pump.join(LINGER_S)
            pump.abandon()
