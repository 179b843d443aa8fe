"""Finds what a command needs to read: its programs, their interpreters and their libraries.

Nothing is run to find out, since that would run the project's code outside the sandbox.
"""

import os
import re
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

_BESIDE_PROGRAMS = ("lib", "lib64", "libexec", "include")
_SIGNS_OF_AN_INSTALLATION = ("pyvenv.cfg", "conda-meta", "lib/python3*/os.py", "release", "shims")
_PACKAGE_STORES = (".rustup", ".cargo/registry", ".cargo/git", "go/pkg/mod", ".m2/repository")
_SEARCH_PATHS = ("PYTHONPATH", "NODE_PATH", "LD_LIBRARY_PATH", "GOROOT", "JAVA_HOME", "RUSTUP_HOME")
_BASE_INTERPRETER = re.compile(r"^home *= *(/.*?)\s*$", re.MULTILINE)
_EDITABLE_MAPPING = re.compile(r"^MAPPING\b.*", re.MULTILINE)


class Tools:
    """What the programs among `words` need when they are run in `cwd` with `env`."""

    def __init__(self, words: Sequence[str], cwd: Path, env: Mapping[str, str]) -> None:
        self._env = env
        self._programs = list(_programs(words, cwd, env.get("PATH", os.defpath)))
        folders = [*self._listed("PATH"), *(program.parent for program in self._programs)]
        self._folders = [
            folder for folder in folders if folder.name in ("bin", "sbin", "shims", ".bin")
        ]
        prefixes = [Path(sys.prefix), Path(sys.base_prefix), *(f.parent for f in self._folders)]
        prefixes += [base for prefix in prefixes for base in _base_of(prefix)]
        self._prefixes = list(dict.fromkeys(prefixes))

    def paths(self) -> Iterator[Path]:
        yield from (*self._listed("PATH", *_SEARCH_PATHS), *self._programs, *self._folders)
        for prefix in self._prefixes:
            # Other folders that have a `bin`, such as ~/.local, also have private things.
            if any(any(prefix.glob(sign)) for sign in _SIGNS_OF_AN_INSTALLATION):
                yield prefix
            yield from (prefix / name for name in _BESIDE_PROGRAMS)
        yield from self.editable_sources()
        yield from (Path(self._env["HOME"], store) for store in _PACKAGE_STORES)

    def site_packages(self) -> list[Path]:
        return [site for p in self._prefixes for site in p.glob("lib/python3*/site-packages")]

    def editable_sources(self) -> Iterator[Path]:
        """The folders from which packages that were installed in editable mode are imported."""
        for site in self.site_packages():
            for file in site.glob("*.pth"):
                yield from (Path(line) for line in _text(file).splitlines() if line[:1] == "/")
            for finder in site.glob("__editable__*_finder.py"):
                mapping = "".join(_EDITABLE_MAPPING.findall(_text(finder)))
                yield from (Path(path).parent for path in re.findall(r"'(/[^']+)'", mapping))

    def _listed(self, *names: str) -> list[Path]:
        entries = (entry for name in names for entry in self._env.get(name, "").split(os.pathsep))
        return [Path(entry) for entry in entries if entry.startswith("/")]


def _programs(words: Sequence[str], cwd: Path, search_path: str) -> Iterator[Path]:
    """Each program that is named, with the links that lead to it and a script's interpreter."""
    for place, word in enumerate(words):
        found = shutil.which(str(cwd / word) if "/" in word else word, path=search_path)
        if found and (place == 0 or Path(found).parent.name == "bin"):
            yield from _links_from(Path(found))
            with suppress(OSError), Path(found).open("rb") as file:
                if script := re.match(rb"#! *(/\S+)", file.readline(1024)):
                    yield from _links_from(Path(os.fsdecode(script[1])))


def _links_from(path: Path) -> Iterator[Path]:
    seen = set()
    while (path := Path(os.path.normpath(path.absolute()))) not in seen:
        seen.add(path)
        yield path
        if path.is_symlink():
            path = path.parent.resolve() / path.readlink()


def _base_of(prefix: Path) -> list[Path]:
    """The installation that a virtual environment was made from."""
    homes = _BASE_INTERPRETER.findall(_text(prefix / "pyvenv.cfg"))
    pythons = _links_from(prefix / "bin/python") if homes else ()
    return [*(Path(home).parent for home in homes), *(python.parent.parent for python in pythons)]


def _text(file: Path) -> str:
    with suppress(OSError):
        return file.read_text(errors="replace")
    return ""
