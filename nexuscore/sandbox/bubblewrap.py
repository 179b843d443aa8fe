"""The words that start a command inside bubblewrap, and whether that works on this machine."""

import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

from nexuscore.core.errors import SandboxExecutionError
from nexuscore.sandbox.mounts import View
from nexuscore.sandbox.policy import SandboxPolicy

ALLOW_UNISOLATED = "NEXUS_ALLOW_UNISOLATED"
INSIDE = Path(__file__).with_name("inside")

# Root keeps its capabilities unless they are dropped, and could then undo the mounts.
_ISOLATION = ("--unshare-all", "--cap-drop", "ALL", "--die-with-parent", "--new-session")
_DEVICES = ("--proc", "/proc", "--dev", "/dev")
_PROBE_TIMEOUT_S = 30


class SandboxUnavailableError(SandboxExecutionError):
    """Bubblewrap cannot run here, and going on without it has not been allowed."""


def missing_isolation(policy: SandboxPolicy) -> str | None:
    """None if bubblewrap works. Else a warning, if the user allows that, or an exception."""
    if not (fault := why_unavailable()):
        return None
    if policy.allow_unisolated or os.environ.get(ALLOW_UNISOLATED, "").lower() in ("1", "true"):
        return f"running WITHOUT a sandbox, as {fault}"
    raise SandboxUnavailableError(
        f"there is no sandbox, as {fault}. To run without isolation, set {ALLOW_UNISOLATED}=1"
    )


def why_unavailable() -> str | None:
    if program := shutil.which("bwrap"):
        return _probe(program)
    return "bubblewrap is not installed (on Debian and Ubuntu: apt-get install bubblewrap)"


def launcher(view: View, cwd: Path, policy: SandboxPolicy) -> list[str]:
    view.show([INSIDE])
    scratch = os.pathsep.join(map(str, [*view.scratch, "/dev/shm"]))
    return [
        *(shutil.which("bwrap") or "bwrap", *_ISOLATION, "--as-pid-1", *_DEVICES),
        *(*view.arguments(), "--remount-ro", "/", "--chdir", str(cwd)),
        *("--setenv", "NEXUS_SANDBOX_SCRATCH", scratch, "--"),
        *(str(Path(sys.executable).resolve()), "-ISB", str(INSIDE / "supervisor.py")),
        *(str(policy.memory_mb), str(policy.max_processes)),
    ]


@functools.cache
def _probe(program: str) -> str | None:
    argv = [program, *_ISOLATION, "--ro-bind", "/", "/", *_DEVICES, "/bin/sh", "-c", ":"]
    try:
        done = subprocess.run(argv, capture_output=True, env={}, timeout=_PROBE_TIMEOUT_S)
    except (OSError, subprocess.SubprocessError) as error:
        return f"bubblewrap cannot run here ({error})"
    reason = done.stderr.decode(errors="replace").strip() or f"exit code {done.returncode}"
    return f"bubblewrap cannot run here ({reason})" if done.returncode else None
