"""The sandbox's first process: `supervisor.py MEMORY_MB PROCESSES COMMAND…`.

The kernel's own limits cover the memory of one process only, and the number of processes only
for users other than root. So the supervisor also counts, and ends the sandbox by exiting.
"""

import ctypes
import os
import resource
import signal
import sys
import time

_POLL_S = 0.02
_PR_SET_DUMPABLE = 4
_PAGE_BYTES = resource.getpagesize()
# Room for the count to notice first, so that the failure is named.
_PROCESS_BACKSTOP = 4


def main(memory_mb: int, processes: int, argv: list[str]) -> int:
    # Nothing inside may trace this process, and signals do not reach a namespace's first.
    if ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0):
        raise OSError("cannot protect the sandbox's first process")
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    with open(os.environ["NEXUS_SANDBOX_NOTES"], "a") as notes:  # noqa: PTH123
        print("started: yes", file=notes, flush=True)
        if not (child := os.fork()):
            _become(argv, memory_mb, processes)
        while (code := _reap(child)) is None:
            if excess := _excess(memory_mb, processes):
                print(f"limit: {excess}", file=notes)
                return 128 + signal.SIGKILL
            time.sleep(_POLL_S)
    return code if code >= 0 else 128 - code


def _become(argv: list[str], memory_mb: int, processes: int) -> None:
    _lower(resource.RLIMIT_DATA, memory_mb << 20)
    _lower(resource.RLIMIT_NPROC, processes * _PROCESS_BACKSTOP)
    _lower(resource.RLIMIT_CORE, 0)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvp(argv[0], argv)
    except OSError as error:
        missing = isinstance(error, FileNotFoundError)
        reason = "command not found" if missing else error.strerror
        print(f"{argv[0]}: {reason}", file=sys.stderr, flush=True)
        os._exit(127 if missing else 126)


def _lower(limit: int, value: int) -> None:
    hard = resource.getrlimit(limit)[1]
    value = value if hard == resource.RLIM_INFINITY else min(value, hard)
    resource.setrlimit(limit, (value, value))


def _reap(child: int) -> int | None:
    """Collect every process that has ended, orphans included. Return the command's code."""
    while (ended := os.waitpid(-1, os.WNOHANG))[0]:
        if ended[0] == child:
            return os.waitstatus_to_exitcode(ended[1])
    return None


def _excess(memory_mb: int, processes: int) -> str | None:
    pids = [name for name in os.listdir("/proc") if name.isdigit() and name != "1"]  # noqa: PTH208
    if len(pids) > processes:
        return f"The sandbox went over its limit of {processes} processes"
    if sum(map(_resident_bytes, pids)) + _scratch_bytes() > memory_mb << 20:
        return f"The sandbox went over its limit of {memory_mb} MiB of memory"
    return None


def _resident_bytes(pid: str) -> int:
    try:
        with open(f"/proc/{pid}/statm") as file:  # noqa: PTH123
            _, resident, shared, *_ = map(int, file.read().split())
    except (OSError, ValueError):
        return 0
    return (resident - shared) * _PAGE_BYTES


def _scratch_bytes() -> int:
    """The sandbox's temporary folders are held in memory too."""
    folders = map(os.statvfs, os.environ["NEXUS_SANDBOX_SCRATCH"].split(os.pathsep))
    return sum((folder.f_blocks - folder.f_bfree) * folder.f_frsize for folder in folders)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:]))
