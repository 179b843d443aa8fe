"""The files that a sandbox sees. Whatever is not mounted does not exist there, sockets included."""

import os
import pwd
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

SCRATCH = Path("/tmp")

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/nix/store")
_SYSTEM_FACTS = ("/sys/devices/system/cpu",)
_SYSTEM_SECRETS = (
    *("shadow", "shadow-", "gshadow", "gshadow-", "ssh", "ssl/private", "environment"),
    *("apt/auth.conf", "apt/auth.conf.d", "kubernetes", "letsencrypt", "krb5.keytab"),
)
# These matter only where a tool's folder, or the working folder, takes in part of the home folder.
_HOME_SECRETS = (
    *(".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".netrc", ".pgpass", ".npmrc"),
    *(".pypirc", ".git-credentials", ".gitconfig", ".config", ".claude", ".claude.json", ".codex"),
    *(".gemini", ".cache/huggingface/token", ".cargo/credentials.toml", ".cargo/credentials"),
    *(".local/share/keyrings", ".local/state", ".password-store", ".vault-token", ".bash_history"),
)


class View:
    """Collects mounts, and gives them as bubblewrap's arguments with the outer ones first."""

    def __init__(self, home: Path) -> None:
        self._homes = {home, home.resolve(), *_account_home()}
        stores = [Path("/etc", name) for name in _SYSTEM_SECRETS]
        stores += [home / name for home in self._homes for name in _HOME_SECRETS]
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

    def arguments(self) -> list[str]:
        mounts = {place: self._mounting(place) for place in self._sources}
        for place, is_folder in self._secrets():
            mounts[place] = ["--tmpfs"] if is_folder else ["--ro-bind", os.devnull]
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

    def _secrets(self) -> Iterator[tuple[Path, bool]]:
        """Each place at which a known store of credentials would show, and if it is a folder."""
        for store in self._stores:
            for outer, source in self._sources.items():
                if source and store.is_relative_to(source):
                    place = outer / store.relative_to(source)
                    if self._source_of(place) == store:
                        yield place, store.is_dir()


def _account_home() -> Iterator[Path]:
    """`HOME` may name another folder than the account's own."""
    with suppress(KeyError):
        yield Path(pwd.getpwuid(os.getuid()).pw_dir).resolve()
