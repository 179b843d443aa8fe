"""Notice each program that a command starts, cheaply enough to look many times a second."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import psutil


@dataclass(frozen=True)
class Program:
    """What a process is running. After an `exec`, the same process runs another."""

    pid: int
    parent_pid: int
    argv: tuple[str, ...] = ()
    executable: str = ""

    def environment(self) -> dict[str, str]:
        with suppress(psutil.Error, OSError):
            return psutil.Process(self.pid).environ()
        return {}

    def folder(self) -> Path | None:
        with suppress(psutil.Error, OSError):
            return Path(psutil.Process(self.pid).cwd())
        return None


class Descendants:
    """The live processes of one command, itself included."""

    def __init__(self, pid: int, marks: Mapping[str, str]) -> None:
        """`marks` are variables that the command was given. They identify its orphans."""
        self.programs: dict[int, Program] = {}
        self._processes: dict[int, psutil.Process] = {}
        self._pid, self._listed = pid, set[int]()
        self._marks = {} if marks.items() <= os.environ.items() else marks
        self._reapers, self._started_at = {1, os.getpid()}, 0.0
        with suppress(psutil.Error):
            self._started_at = psutil.Process(pid).create_time()
            self._reapers |= {each.pid for each in psutil.Process().parents()}

    def scan(self) -> list[Program]:
        """Bring `programs` up to date, and give those that have begun since the last scan."""
        listed = set(psutil.pids())
        self._admit(listed - self._listed)
        self._listed = listed
        return [program for pid in list(self.programs) if (program := self._begun_in(pid))]

    def below(self, pids: Iterable[int]) -> set[int]:
        """These processes and their descendants."""
        found = set(pids)
        # A parent is always listed before its children.
        for program in self.programs.values():
            if program.parent_pid in found:
                found.add(program.pid)
        return found

    def outsiders(self) -> Iterator[Program]:
        """The machine's other processes."""
        ours = set(self.programs)
        listed = list(psutil.process_iter(("ppid", "cmdline", "exe")))
        for process in listed:
            info = process.info
            if process.pid in ours or info["ppid"] in ours:
                ours.add(process.pid)
            elif info["cmdline"]:
                yield Program(process.pid, info["ppid"], tuple(info["cmdline"]), info["exe"] or "")

    def _admit(self, pids: Iterable[int]) -> None:
        children = defaultdict(list)
        pending = []
        for pid in pids:
            with suppress(psutil.Error):
                process = psutil.Process(pid)
                program = Program(pid, process.ppid())
                is_ours = pid == self._pid or program.parent_pid in self.programs
                if is_ours or self._is_our_orphan(process, program):
                    pending.append((process, program))
                else:
                    children[program.parent_pid].append((process, program))
        while pending:
            process, program = pending.pop()
            self._processes[program.pid], self.programs[program.pid] = process, program
            pending += children.pop(program.pid, [])

    def _is_our_orphan(self, process: psutil.Process, program: Program) -> bool:
        """Its parent has come and gone between two scans, as in `(agent &)`."""
        if not (self._marks and program.parent_pid in self._reapers):
            return False
        is_new = process.create_time() >= self._started_at
        return is_new and self._marks.items() <= program.environment().items()

    def _begun_in(self, pid: int) -> Program | None:
        process, known = self._processes[pid], self.programs[pid]
        try:
            # The list is empty for a moment during an `exec`.
            if (argv := tuple(process.cmdline())) in ((), known.argv):
                return None
        except (psutil.AccessDenied, OSError):
            return None
        except psutil.Error:
            del self.programs[pid], self._processes[pid]
            return None
        executable = ""
        with suppress(psutil.Error, OSError):
            # A `Process` remembers its first executable.
            executable = psutil.Process(pid).exe()
        self.programs[pid] = replace(known, argv=argv, executable=executable)
        return self.programs[pid]


def open_files(pid: int) -> list[Path]:
    with suppress(psutil.Error, OSError):
        return [Path(each.path) for each in psutil.Process(pid).open_files()]
    return []
