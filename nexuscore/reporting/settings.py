"""The runner's settings: where reports go, and where they wait."""

import hashlib
import os
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from nexuscore.system import IS_POSIX


@dataclass(frozen=True)
class Settings:
    """An empty `url` means that there is no server, and so nothing to queue or send."""

    url: str
    token: str = field(repr=False)
    state_dir: Path

    @classmethod
    def from_environment(cls, environ: Mapping[str, str] = os.environ) -> Self:
        return cls(
            url=environ.get("NEXUS_URL", "").strip().rstrip("/"),
            token=environ.get("NEXUS_TOKEN", "").strip(),
            state_dir=_state_dir(environ),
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
