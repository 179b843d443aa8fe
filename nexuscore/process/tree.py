"""Send signals to a command, and to all the processes that it started."""

import ctypes
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import psutil

_PR_SET_CHILD_SUBREAPER = 36
# A signal to a group reaches its members one after another.
_DELIVERY_S = 0.02
# It prints the number of each signal that it gets, and answers each line with an empty one. Its
# input ends only if Nexus was killed with SIGKILL, and it then passes that signal on too.
_SENTINEL = """
for n; do trap "echo $n; interrupted=1" "$n"; done
echo
while interrupted=; { read -r child && pid=$child && echo; } || [ "$interrupted" ]; do :; done
[ "$pid" ] && kill -9 "$pid"
"""


class Sentinel:
    """An idle shell in our process group, which tells a signal to the group from one to us.

    A command in the same group has already had the first kind, and must not get it twice.
    """

    def __init__(self, numbers: Iterable[int]) -> None:
        self._seen: list[int] = []
        self._shell = subprocess.Popen(
            ["/bin/sh", "-c", _SENTINEL, "nexus-sentinel", *(str(int(n)) for n in numbers)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            cwd="/",
            env={},
        )
        self.pid = self._shell.pid
        self._read_answer()

    def guard(self, pid: int) -> None:
        """Kill this process if Nexus is killed."""
        self._child = pid
        self._ask()

    def has_received(self, number: int) -> bool:
        time.sleep(_DELIVERY_S)
        self._ask()
        found = number in self._seen
        self._seen = [seen for seen in self._seen if seen != number]
        return found

    def close(self) -> None:
        with self._shell:
            self._shell.kill()

    def _ask(self) -> None:
        assert self._shell.stdin
        with suppress(BrokenPipeError):
            self._shell.stdin.write(b"%d\n" % self._child)
            self._read_answer()

    def _read_answer(self) -> None:
        assert self._shell.stdout
        while line := self._shell.stdout.readline().strip():
            self._seen.append(int(line))


def adopt_orphans() -> bool:
    """On Linux, become the parent of descendants whose own parent exits, so that none escapes."""
    return sys.platform == "linux" and not ctypes.CDLL(None).prctl(
        _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0
    )


class ProcessTree:
    """A command and its descendants, whichever group or session they have moved to."""

    def __init__(
        self, child: subprocess.Popen[bytes], *, sentinel: Sentinel | None, adopts: bool
    ) -> None:
        """Without a `sentinel`, the command leads a session of its own."""
        self.pid = child.pid
        self._child = child
        self._sentinel = sentinel
        self._adopts = adopts
        self._members: set[psutil.Process] = set()
        self._started_at: float | None = None

    def pass_on(self, number: int) -> None:
        """Give the command a signal that Nexus received, unless it has had it too."""
        if self._sentinel is None:
            self.send_all(number)
        elif not (self._sentinel.has_received(number) and _shares_our_group(self._child.pid)):
            self._child.send_signal(number)

    def send_all(self, number: int) -> None:
        for process in self.processes():
            _send(process, number)
        if self._sentinel is None and number == signal.SIGKILL:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._child.pid, number)

    def end_leftovers_in_our_group(self) -> None:
        """Those that moved to a group of their own were meant to outlive the command."""
        for process in self.processes():
            if _shares_our_group(process.pid):
                _send(process, signal.SIGTERM)

    def processes(self) -> list["psutil.Process"]:
        """The live members. One that has been seen stays a member when its parent exits.

        Parents come first: a shell that saw its child die could go on to its next line.
        """
        # Imported here, since a command that ends by itself never needs it.
        import psutil

        with suppress(psutil.Error):
            if self._child.returncode is None:
                self._members.add(command := psutil.Process(self._child.pid))
                self._started_at = command.create_time()
        children: dict[int, list[psutil.Process]] = {}
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.status() != psutil.STATUS_ZOMBIE:
                    children.setdefault(process.ppid(), []).append(process)
        alive = {process for siblings in children.values() for process in siblings}
        pending = [*(self._members & alive), *self._orphans(children.get(os.getpid(), []))]
        self._members = set()
        while pending:
            if (process := pending.pop()) not in self._members:
                self._members.add(process)
                pending += children.get(process.pid, [])
        return sorted(self._members, key=_start_order)

    def reap_orphans(self) -> None:
        """Collect adopted processes that have exited, as init would."""
        flags = os.WEXITED | os.WNOHANG | os.WNOWAIT
        with suppress(ChildProcessError):
            while self._adopts and (ended := os.waitid(os.P_ALL, 0, flags)):
                if ended.si_pid == self._child.pid:
                    return
                os.waitpid(ended.si_pid, 0)

    def _orphans(self, our_children: list["psutil.Process"]) -> Iterator["psutil.Process"]:
        """Older ones belong to an earlier command, such as a server that a stage left running."""
        if self._adopts and self._sentinel and self._started_at is not None:
            for process in our_children:
                if process.pid != self._sentinel.pid and process.create_time() >= self._started_at:
                    yield process


def _start_order(process: "psutil.Process") -> tuple[float, int]:
    import psutil

    with suppress(psutil.Error):
        return process.create_time(), process.pid
    return 0, process.pid


def _shares_our_group(pid: int) -> bool:
    with suppress(ProcessLookupError):
        return os.getpgid(pid) == os.getpgrp()
    return False


def _send(process: "psutil.Process", number: int) -> None:
    import psutil

    with suppress(psutil.Error):
        process.send_signal(number)
