"""Watch a project's tests while a command works, to tell an honest pass from a rigged one."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path, PurePosixPath

from nexuscore.git.checkout import Checkout, Work, text_of
from nexuscore.suite.files import is_setup, is_test
from nexuscore.suite.honesty import changed_tests, may_count
from nexuscore.suite.selection import USUAL_NAMES

# Outside a repository the files are read beforehand, so their number and size are bounded.
_MAX_LISTED = 20_000
_MAX_KEPT_CHARS = 16 * 1024 * 1024
# Each of these costs a call of Git.
_MAX_COMPARED = 2000
_MAY_HOLD_TESTS = (".py", ".rs", ".sh")


class SuiteWatch:
    """Make one before the command runs. Git keeps the earlier files, where it can."""

    def __init__(self, checkout: Checkout, cwd: Path, check: Sequence[str]) -> None:
        self._checkout, self._check = checkout, check
        self._walks = bool(check) and not checkout.is_repository
        self._root, self._folder = cwd, Path()
        with suppress(OSError, ValueError):
            if checkout.is_repository:
                self._root, self._folder = checkout.root, cwd.resolve().relative_to(checkout.root)
        self._before = self._unversioned()

    def changed(self, work: Work | None) -> list[str]:
        """The files by which the command removed, altered, switched off or deselected a test."""
        now = self._unversioned()
        own = {p for p in now.keys() | self._before.keys() if now.get(p) != self._before.get(p)}
        versioned = work.paths if work else set()
        if work:
            # Git knows better of the others: a pull changes them too.
            own = self._checkout.ignored(own - versioned)

        def before(path: str) -> str | None:
            if work and path in versioned:
                return work.before(path)
            return self._before.get(path) if path in own else after(path)

        def after(path: str) -> str | None:
            return work.after(path) if work and path in versioned else text_of(self._root / path)

        words = " ".join(self._check)
        named = [p for p in own | versioned if _matters(p) or p.rpartition("/")[2] in words]
        counted = filter(may_count, named)
        paths = sorted(counted, key=lambda path: (not _is_suites(path), path))[:_MAX_COMPARED]
        return changed_tests(paths, before, after, check=self._check, folder=str(self._folder))

    def _unversioned(self) -> dict[str, str]:
        """The files that Git cannot be asked for."""
        usual = (str(self._folder / name) for name in USUAL_NAMES)
        paths = filter(_matters, islice(self._listed(), _MAX_LISTED)) if self._walks else usual
        texts, room = {}, _MAX_KEPT_CHARS
        for path in paths:
            if room > 0 and (text := text_of(self._root / path)) is not None:
                texts[path], room = text, room - len(text)
        return texts

    def _listed(self) -> Iterator[str]:
        for folder, folders, names in os.walk(self._root):
            is_installed = "pyvenv.cfg" in names
            kept = (n for n in folders if n[0] != "." and n not in ("node_modules", "__pycache__"))
            folders[:] = [] if is_installed else sorted(kept)
            yield from (str(Path(folder, name).relative_to(self._root)) for name in sorted(names))


def _is_suites(path: str) -> bool:
    file = PurePosixPath(path)
    return is_test(file, None) or is_setup(PurePosixPath(file.name))


def _matters(path: str) -> bool:
    return PurePosixPath(path).suffix in ("", *_MAY_HOLD_TESTS) or _is_suites(path)
