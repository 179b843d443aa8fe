"""The runner's settings: where reports go, and where they wait."""

import hashlib
import json
import os
import tempfile
from collections import ChainMap
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Self

from nexuscore.system import IS_POSIX

_DAY_S = 86400
HANDED_OVER = "NEXUS_SETTINGS_FD"
"""Names a pipe that holds variables as JSON. What comes this way is in no command's environment."""


@dataclass(frozen=True)
class Settings:
    """An empty `url` means that there is no server, and so nothing to queue or send."""

    url: str
    token: str = field(repr=False)
    state_dir: Path
    policy_wait_s: float = 5.0
    report_wait_s: float = 30.0

    @classmethod
    def from_environment(cls) -> Self:
        environ = ChainMap(_handed_over(), os.environ)
        return cls(
            url=environ.get("NEXUS_URL", "").strip().rstrip("/"),
            token=environ.get("NEXUS_TOKEN", "").strip(),
            state_dir=_state_dir(environ),
            policy_wait_s=_seconds(environ.get("NEXUS_POLICY_TIMEOUT_SEC")) or cls.policy_wait_s,
            report_wait_s=_seconds(environ.get("NEXUS_REPORT_TIMEOUT_SEC")) or cls.report_wait_s,
        )

    @property
    def server(self) -> str:
        """The URL without any user name or password, to be shown and stored."""
        scheme, slashes, rest = self.url.rpartition("://")
        return scheme + slashes + rest.rpartition("@")[2]

    @property
    def fingerprint(self) -> str:
        """Tells tokens apart, and so projects, without revealing them."""
        return hashlib.sha256(os.fsencode(self.token or self.server)).hexdigest()[:12]


@cache
def _handed_over() -> dict[str, str]:
    if not (fd := os.environ.pop(HANDED_OVER, None)):
        return {}
    with os.fdopen(int(fd)) as pipe:
        return dict(json.load(pipe))


def _seconds(setting: str | None) -> float | None:
    with suppress(ValueError):
        return seconds if 0 < (seconds := float(setting or "")) < _DAY_S else None
    return None


def _state_dir(environ: Mapping[str, str]) -> Path:
    if chosen := environ.get("NEXUS_STATE_DIR"):
        return Path(os.path.abspath(os.path.expanduser(chosen)))  # noqa: PTH100, PTH111
    if shared := environ.get("XDG_STATE_HOME"):
        return Path(shared, "nexus")
    try:
        return Path.home() / ".local/state/nexus"
    except RuntimeError:
        # Containers often run as a user who has no home.
        return Path(tempfile.gettempdir(), f"nexus-{os.getuid()}" if IS_POSIX else "nexus")
