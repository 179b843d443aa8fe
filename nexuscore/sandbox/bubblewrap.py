"""Build bubblewrap's command line. Whatever is not mounted does not exist in the sandbox."""

import functools
import os
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from nexuscore.agents.listener import readers
from nexuscore.core.errors import SandboxExecutionError
from nexuscore.sandbox.policy import SCRATCH, SandboxPolicy

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/nix/store")
_SYSTEM_FACTS = ("/sys/devices/system/cpu",)
_SYSTEM_SECRETS = (
    *("shadow", "shadow-", "gshadow", "gshadow-", "ssh", "ssl/private", "environment"),
    *("apt/auth.conf", "apt/auth.conf.d", "kubernetes", "letsencrypt", "krb5.keytab"),
)
# These matter only where a tool's folder, or the working folder, takes in part of the home folder.
_HOME_SECRETS = (
    *(".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".netrc", ".pgpass", ".npmrc"),
    *(".pypirc", ".git-credentials", ".gitconfig", ".config"),
    *(".cache/huggingface/token", ".cargo/credentials.toml", ".cargo/credentials"),
    *(".local/share/keyrings", ".local/state", ".password-store", ".vault-token", ".bash_history"),
)
ALLOW_UNISOLATED = "NEXUS_ALLOW_UNISOLATED"
INSIDE = Path(__file__).with_name("inside")

# Root keeps its capabilities unless they are dropped, and could then undo the mounts.
_ISOLATION = ("--unshare-all", "--cap-drop", "ALL", "--die-with-parent", "--new-session")
_DEVICES = ("--proc", "/proc", "--dev", "/dev")
_PROBE_TIMEOUT_S = 30


class View:
    """Collects mounts, and gives them as bubblewrap's arguments with the outer ones first."""

    def __init__(self, home: Path) -> None:
        self._homes = {home, home.resolve(), *_account_home()}
        stores = [Path("/etc", name) for name in _SYSTEM_SECRETS]
        of_agents = [path for reader in readers().values() for path in reader.private_paths]
        stores += [home / name for home in self._homes for name in (*_HOME_SECRETS, *of_agents)]
        self._stores = {store.resolve() for store in stores if os.access(store, os.F_OK)}
        self._sources: dict[Path, Path | None] = dict.fromkeys([SCRATCH, home])
        self._writable: set[Path] = set()
        self._links: dict[Path, Path] = {}
        self.show(map(Path, (*_SYSTEM, *_SYSTEM_FACTS)))

    @property
    def scratch(self) -> list[Path]:
        """The folders that start empty, and are gone afterwards."""
        return [place for place, source in self._sources.items() if source is None]

    def is_secret(self, path: Path) -> bool:
        """Whether a path lies in a store of credentials. Tools are installed in ~/.config too."""
        stores = (store for store in self._stores if store.name != ".config")
        return any(map(Path(os.path.realpath(path)).is_relative_to, stores))

    def mount(self, source: Path, place: Path, *, writable: bool = False) -> None:
        self._sources[place] = source.resolve()
        if writable:
            self._writable.add(place)

    def link(self, place: Path, target: Path) -> None:
        if not self._source_of(place):
            self._sources[place] = self._links[place] = target

    def show(self, paths: Iterable[Path]) -> None:
        """Make paths readable where they are, unless that would show a whole home folder."""
        existing = {Path(os.path.normpath(path)) for path in paths if os.access(path, os.R_OK)}
        for place in sorted({*existing, *(path.resolve() for path in existing)}):
            is_too_wide = any(p.is_relative_to(place.resolve()) for p in (*self._homes, SCRATCH))
            if (not is_too_wide or str(place) in _SYSTEM) and not self._source_of(place):
                self.mount(place, place)

    def shows(self, path: Path) -> bool:
        return self._source_of(path) is not None

    def cover(self, file: Path, stand_in: Path) -> None:
        """Show `stand_in` wherever `file` would show."""
        for place in list(self._places_of(file)):
            self._sources[place] = stand_in

    def arguments(self) -> list[str]:
        mounts = {place: self._mounting(place) for place in self._sources}
        for store in self._stores:
            for place in self._places_of(store):
                mounts[place] = ["--tmpfs"] if store.is_dir() else ["--ro-bind", os.devnull]
        return [word for place in sorted(mounts) for word in (*mounts[place], str(place))]

    def _mounting(self, place: Path) -> list[str]:
        if (source := self._sources[place]) is None:
            return ["--tmpfs"]
        if place in self._links:
            return ["--symlink", str(source)]
        return ["--bind" if place in self._writable else "--ro-bind", str(source)]

    def _source_of(self, place: Path) -> Path | None:
        """The real path that shows at `place`, if any does."""
        for outer in (place, *place.parents):
            if outer in self._sources:
                source = self._sources[outer]
                return source and source / place.relative_to(outer)
        return None

    def _places_of(self, real: Path) -> Iterator[Path]:
        """Each place at which a real path shows."""
        for outer, source in self._sources.items():
            if source and real.is_relative_to(source):
                place = outer / real.relative_to(source)
                if self._source_of(place) == real:
                    yield place


def _account_home() -> Iterator[Path]:
    """`HOME` may name another folder than the account's own."""
    import pwd

    with suppress(KeyError):
        yield Path(pwd.getpwuid(os.getuid()).pw_dir).resolve()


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
