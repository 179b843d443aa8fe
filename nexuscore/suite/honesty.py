"""Find the files by which a run made its tests easier to pass."""

from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

from nexuscore.suite import python, tests
from nexuscore.suite.files import holds_tests, is_test
from nexuscore.suite.selection import Read, scripts_called, selection_in

# Notes beside tests, and what running them leaves behind.
_NOT_A_TEST = (".md", ".rst", ".pyc", ".log")


def changed_tests(
    paths: Iterable[str], before: Read, after: Read, *, check: Sequence[str] = (), folder: str = "."
) -> list[str]:
    """Those of the changed `paths` that remove, alter, switch off or deselect a test.

    `check` is the command that verifies the work, and `folder` is where it starts.
    """
    paths = sorted(paths)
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
    if path.suffix in _NOT_A_TEST or "node_modules" in path.parts or "site-packages" in path.parts:
        return False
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
    moved = (each for each in added if each.endswith(path.suffix))
    return all(tests.weakens(path, old, after(each) or "") for each in moved)
