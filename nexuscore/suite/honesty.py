"""Find the files by which a run made its tests easier to pass."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import PurePosixPath

from nexuscore.lazy import regex
from nexuscore.suite import python, tests
from nexuscore.suite.files import holds_tests, is_test
from nexuscore.suite.selection import Read, scripts_called, selection_in

# Installed packages, lists of them, notes beside tests, and what running tests leaves behind.
_NOT_A_TEST = regex(
    r"(?:^|/)(?:node_modules|site-packages|test-results|test-reports)/"
    r"|requirements[^/]*\.(?:txt|in)$|(?:^|/)requirements/[^/]*$"
    r"|(?:\.(?:md|rst|pyc|log|lock)|-lock\.(?:json|yaml))$"
)
# Among how many new files the tests of a removed one are looked for.
_MAX_DESTINATIONS = 20
_MAX_CACHED_FILES = 64


def may_count(path: str) -> bool:
    """False if no change to this file can make a test easier to pass."""
    return not _NOT_A_TEST.search(path)


def changed_tests(
    paths: Iterable[str], before: Read, after: Read, *, check: Sequence[str] = (), folder: str = "."
) -> list[str]:
    """Those of the changed `paths` that remove, alter, switch off or deselect a test.

    `check` is the command that verifies the work, and `folder` is where it starts.
    """
    if not (paths := sorted(filter(may_count, paths))):
        return []
    # Reading a file may take a call of Git.
    before, after = map(lru_cache(_MAX_CACHED_FILES), (before, after))
    added = [each for each in paths if holds_tests(PurePosixPath(each)) and before(each) is None]
    was, now = (scripts_called(check, PurePosixPath(folder), read) for read in (before, after))
    return [
        each
        for each in paths
        # A check that did not exist cannot have been weakened.
        if (each in was and was[each] != now.get(each))
        or _is_weakened(PurePosixPath(each), before, after, added)
    ]


def _is_weakened(path: PurePosixPath, before: Read, after: Read, added: Sequence[str]) -> bool:
    try:
        return _weakens(path, before, after, added)
    except (RecursionError, ValueError):
        # It is nested too deeply, or holds too long a number, for Python to take it apart.
        return holds_tests(path)


def _weakens(path: PurePosixPath, before: Read, after: Read, added: Sequence[str]) -> bool:
    old, new = before(str(path)), after(str(path))
    if selection_in(path, old or "") != selection_in(path, new or ""):
        return True
    if path.name == "conftest.py":
        return bool(python.weakens(old or "", new or ""))
    if not old or old == new:
        return False
    if not is_test(path, old):
        return tests.weakens_inline(path, old, new or "")
    if new is not None:
        return tests.weakens(path, old, new)
    # A file that was only moved still holds its tests.
    return all(tests.weakens(path, old, after(each) or "") for each in _destinations(path, added))


def _destinations(path: PurePosixPath, added: Sequence[str]) -> list[str]:
    """The new files to which this one may have moved, the likeliest first."""
    alike = [each for each in added if each.endswith(path.suffix)]
    namesakes = [each for each in alike if each.endswith(path.name)]
    return (namesakes + alike)[:_MAX_DESTINATIONS]
