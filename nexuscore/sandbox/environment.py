"""The environment variables that a sandbox gets."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from nexuscore.redaction import environment_secrets
from nexuscore.sandbox.mounts import SCRATCH

# A list of what may pass, since a key can be under any name.
_HARMLESS = re.compile(
    r"PATH|LANG|LANGUAGE|LC_\w+|TZ|TERM|NO_COLOR|USER|LOGNAME|CI|LD_LIBRARY_PATH"
    r"|PYTHON[A-Z]+|PYTEST_ADDOPTS|VIRTUAL_ENV|CONDA_PREFIX|PYENV_(ROOT|VERSION)"
    r"|DJANGO_SETTINGS_MODULE|NODE_(ENV|PATH|OPTIONS)|GO(ROOT|PATH|FLAGS)|JAVA_HOME"
    r"|(CARGO|RUSTUP)_HOME|RUSTUP_TOOLCHAIN"
)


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
