"""What sandboxed code may do, and the environment variables that it gets."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from nexuscore.redaction import environment_secrets

SCRATCH = Path("/tmp")
_ALWAYS_PROTECTED = (".git",)
_LISTS = ("forbidden_modules", "protected_paths", "readable_paths", "pass_env")
# A list of what may pass, since a key can be under any name.
_HARMLESS = re.compile(
    r"PATH|LANG|LANGUAGE|LC_\w+|TZ|TERM|NO_COLOR|USER|LOGNAME|CI|LD_LIBRARY_PATH"
    r"|PYTHON[A-Z]+|PYTEST_ADDOPTS|VIRTUAL_ENV|CONDA_PREFIX|PYENV_(ROOT|VERSION)"
    r"|DJANGO_SETTINGS_MODULE|NODE_(ENV|PATH|OPTIONS)|GO(ROOT|PATH|FLAGS)|JAVA_HOME"
    r"|(CARGO|RUSTUP)_HOME|RUSTUP_TOOLCHAIN"
)


@dataclass(frozen=True, kw_only=True)
class SandboxPolicy:
    forbidden_modules: Sequence[str] = ()
    """Python modules that code in the working folder may not import."""
    protected_paths: Sequence[str] = ()
    """Files and folders in the working folder that may not change. Wildcards are allowed."""
    readable_paths: Sequence[str | os.PathLike[str]] = ()
    """What the command may read, besides the system and the tools on `PATH`."""
    pass_env: Sequence[str] = ()
    """Names of further environment variables to pass on."""
    memory_mb: int = 4096
    max_processes: int = 256
    allow_unisolated: bool = False
    """Go on without isolation where bubblewrap cannot run."""

    def __post_init__(self) -> None:
        for name in _LISTS:
            if isinstance(getattr(self, name), str):
                raise ValueError(f"{name} must be a list, not one string")
        for module in self.forbidden_modules:
            if not all(part.isidentifier() for part in module.split(".")):
                raise ValueError(f"{module!r} is not the name of a module")
        for pattern in map(PurePosixPath, self.protected_paths):
            if pattern.is_absolute() or ".." in pattern.parts or not pattern.parts:
                raise ValueError(f"the protected path {pattern} must lie in the working folder")
        for path in self.readable_paths:
            if not Path(path).expanduser().exists():
                raise ValueError(f"the readable path {path} does not exist")
        if min(self.memory_mb, self.max_processes) < 1:
            raise ValueError("the limits on memory and processes must be 1 or more")


def is_protected(path: PurePosixPath, policy: SandboxPolicy) -> bool:
    """Whether a path, relative to the working folder, is protected or lies in one that is."""
    return any(_covers(pattern.parts, path.parts) for pattern in _patterns(policy))


def protected_in(folder: Path, policy: SandboxPolicy) -> list[Path]:
    """The protected files and folders that exist now."""
    return sorted({path for pattern in _patterns(policy) for path in folder.glob(str(pattern))})


def _patterns(policy: SandboxPolicy) -> list[PurePosixPath]:
    return [PurePosixPath(pattern) for pattern in (*_ALWAYS_PROTECTED, *policy.protected_paths)]


def _covers(pattern: Sequence[str], parts: Sequence[str]) -> bool:
    if not pattern:
        return True
    if pattern[0] == "**":
        return any(_covers(pattern[1:], parts[skipped:]) for skipped in range(len(parts) + 1))
    matches = bool(parts) and fnmatchcase(parts[0].lower(), pattern[0].lower())
    return matches and _covers(pattern[1:], parts[1:])


def sandbox_environment(pass_env: Sequence[str]) -> dict[str, str]:
    secrets = environment_secrets()
    harmless = {
        name: value
        for name, value in os.environ.items()
        if _HARMLESS.fullmatch(name) and value not in secrets
    }
    asked = {name: os.environ[name] for name in pass_env if name in os.environ}
    return {"PATH": os.defpath, "HOME": str(_home())} | harmless | asked


def _home() -> Path:
    """Tools are found under the home folder's own path, so the empty one stands in its place."""
    home = Path(os.environ.get("HOME", ""))
    return home if home.is_absolute() and home.parent != home and home.is_dir() else SCRATCH
