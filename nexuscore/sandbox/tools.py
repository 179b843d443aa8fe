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
_SIGNS_OF_PYTHON = ("*.py", "*/*.py", "*/*/__init__.py")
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

    def paths(self, untrusted: Path) -> Iterator[Path]:
        """Links in the `untrusted` folder are followed only to programs and installations."""
        yield from self._programs
        # Other folders that have a `bin`, such as ~/.local, also have private things.
        yield from (p for p in self._prefixes if _holds(p, _SIGNS_OF_AN_INSTALLATION))
        yield from (path for path in self._libraries() if not path.is_relative_to(untrusted))

    def sources(self, untrusted: Path) -> list[Path]:
        """The folders among `paths` that hold other projects' source, and so perhaps secrets."""
        folders = [*self._listed("PYTHONPATH", "NODE_PATH"), *self.editable_sources()]
        return [folder for folder in folders if not folder.is_relative_to(untrusted)]

    def _libraries(self) -> Iterator[Path]:
        yield from (*self._listed("PATH", *_SEARCH_PATHS), *self._folders)
        yield from (prefix / name for prefix in self._prefixes for name in _BESIDE_PROGRAMS)
        yield from (path for path in self.editable_sources() if _holds(path, _SIGNS_OF_PYTHON))
        yield from (Path(self._env["HOME"], store) for store in _PACKAGE_STORES)

    def site_packages(self) -> list[Path]:
        readable = (prefix for prefix in self._prefixes if os.access(prefix, os.R_OK | os.X_OK))
        return [site for prefix in readable for site in prefix.glob("lib/python3*/site-packages")]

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
                script = re.match(rb"#! *(/\S+)", file.readline(1024))
                if script and (interpreter := shutil.which(os.fsdecode(script[1]))):
                    yield from _links_from(Path(interpreter))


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


def _holds(folder: Path, patterns: Sequence[str]) -> bool:
    with suppress(OSError):
        return any(any(folder.glob(pattern)) for pattern in patterns)
    return False


def _text(file: Path) -> str:
    with suppress(OSError):
        return file.read_text(errors="replace")
    return ""
