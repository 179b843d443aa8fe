"""Runs one process to its end: the only way in which Nexus runs other people's commands."""

import errno
import math
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path

from nexuscore.process.pump import Outlet, Pump
from nexuscore.process.signals import CAUGHT_SIGNALS, STOP_SIGNALS, Signals
from nexuscore.process.stdin import Stdin
from nexuscore.process.tree import ProcessTree, Sentinel, adopt_orphans
from nexuscore.system import require_posix

TIMED_OUT = 124
CANNOT_EXECUTE = 126
NOT_FOUND = 127
SIGNALLED = 128

GRACE_S = 3.0
LINGER_S = 1.0
"""How long Nexus keeps reading the output of processes that a command leaves behind."""

_POLL_S = 0.05
_KILL_ROUNDS = 20
_NO_INTERPRETER = "its interpreter was not found; check its #! line and its line ends"


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    cwd: Path | str | None = None
    env: Mapping[str, str] | None = None
    """The whole environment; by default, our own."""
    timeout_s: float | None = None
    attached: bool = False
    """It shares our process group, terminal and open descriptors, as if a shell had started it."""
    grace_s: float = GRACE_S
    """How long it has between SIGTERM and SIGKILL, when Nexus itself ends it."""
    launcher: Sequence[str] = ()
    """Words that are put before `argv` to start it, and left out of reports."""
    has_other_limits: bool = False

    @property
    def may_be_ended(self) -> bool:
        return self.has_other_limits or self.timeout_s is not None


@dataclass(frozen=True)
class Exit:
    code: int
    """As a shell would give it."""
    timed_out: bool = False
    start_error: str | None = None
    echo_error: OSError | None = None
    by_signal: int | None = None
    """The signal that it died of, as opposed to exiting with 128 plus that number."""


def run_process(
    command: Command,
    *,
    stdin: Stdin,
    stdout: Outlet,
    stderr: Outlet,
    signals: Signals,
    must_end: Callable[[ProcessTree], bool] = lambda tree: False,
) -> Exit:
    """`must_end` is asked many times a second. If it says so, the command ends as at a timeout."""
    require_posix("Running a command")
    with ExitStack() as stack:
        sentinel = (
            stack.enter_context(closing(Sentinel(CAUGHT_SIGNALS))) if command.attached else None
        )
        earlier_signals = len(signals.received)
        if signals.stop:
            return Exit(SIGNALLED + signals.stop, by_signal=signals.stop)
        adopts = command.attached and command.may_be_ended and adopt_orphans()
        try:
            child = _start(command, stack.enter_context(stdin.opened()))
        except OSError as error:
            return _not_started(command, error)
        except ValueError as error:
            return Exit(CANNOT_EXECUTE, start_error=f"The command cannot be run: {error}")
        assert child.stdout
        assert child.stderr
        # Signals that came while it was starting have not reached it.
        missed = signals.received[earlier_signals:]
        for number in missed:
            child.send_signal(number)
        if sentinel:
            sentinel.guard(child.pid)
        pumps = [Pump(child.stdout, stdout), Pump(child.stderr, stderr)]
        tree = ProcessTree(child, sentinel=sentinel, adopts=adopts)
        return _Supervisor(
            command, child, tree, pumps, signals, earlier_signals + len(missed), must_end
        ).run()


def _start(command: Command, input_fd: int) -> subprocess.Popen[bytes]:
    def start(*shell: str) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            [*shell, *command.launcher, *command.argv],
            cwd=command.cwd,
            env=command.env,
            stdin=input_fd,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            close_fds=not command.attached,
            start_new_session=not command.attached,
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


@dataclass
class _Supervisor:
    command: Command
    child: subprocess.Popen[bytes]
    tree: ProcessTree
    pumps: list[Pump]
    signals: Signals
    signals_passed_on: int
    must_end: Callable[[ProcessTree], bool]
    timed_out: bool = False

    def run(self) -> Exit:
        for pump in self.pumps:
            pump.start()
        try:
            self._wait()
            self._linger()
        except BaseException:
            self._kill_all()
            raise
        finally:
            self._finish_pumps()
        code = self.child.returncode
        return Exit(
            TIMED_OUT if self.timed_out else code if code >= 0 else SIGNALLED - code,
            timed_out=self.timed_out,
            echo_error=next((pump.echo_error for pump in self.pumps if pump.echo_error), None),
            by_signal=-code if code < 0 and not self.timed_out else None,
        )

    def _wait(self) -> None:
        deadline = time.monotonic() + (self.command.timeout_s or math.inf)
        while self.child.poll() is None:
            self._pass_on_signals()
            self.tree.reap_orphans()
            if time.monotonic() >= deadline or self.must_end(self.tree):
                self.timed_out = True
                self._end_all()
            with suppress(subprocess.TimeoutExpired):
                self.child.wait(_POLL_S)
        if self.signals.stop == signal.SIGTERM == -self.child.returncode:
            self.tree.end_leftovers_in_our_group()

    def _pass_on_signals(self) -> None:
        for number in self.signals.received[self.signals_passed_on :]:
            self.signals_passed_on += 1
            if number in STOP_SIGNALS:
                # Note its descendants now, while they still have their parent.
                self.tree.processes()
            self.tree.pass_on(number)

    def _end_all(self) -> None:
        self.tree.send_all(signal.SIGTERM)
        self.tree.send_all(signal.SIGCONT)
        deadline = time.monotonic() + self.command.grace_s
        while self.tree.processes() and time.monotonic() < deadline:
            self._pass_on_signals()
            time.sleep(_POLL_S)
        self._kill_all()

    def _kill_all(self) -> None:
        # A process can fork between being listed and being killed.
        for _ in range(_KILL_ROUNDS):
            self.tree.send_all(signal.SIGKILL)
            self.child.wait()
            if not self.tree.processes():
                break
        self.tree.reap_orphans()

    def _linger(self) -> None:
        until = time.monotonic() + LINGER_S
        for pump in self.pumps:
            pump.join(max(0.0, until - time.monotonic()))

    def _finish_pumps(self) -> None:
        """Wait for a slow reader of our output, unless the time is up or we were told to stop."""
        for pump in self.pumps:
            pump.end()
        for pump in self.pumps:
            while pump.is_alive() and not (self.timed_out or self.signals.stop):
                pump.join(_POLL_S)
            pump.join(LINGER_S)
            pump.abandon()
