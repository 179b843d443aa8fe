"""A change to files, held as their whole texts before and after."""

import difflib
import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from nexuscore.core.errors import PatchApplyError

NO_NEWLINE = "\\ No newline at end of file"


@dataclass(frozen=True)
class FileChange:
    """None stands for a file that is not there."""

    path: PurePosixPath
    before: str | None
    after: str | None


def lines_of(text: str | None) -> list[str]:
    """With their ends. Unlike `splitlines`, this agrees with Git on what a line is."""
    return re.findall(r"[^\n]*\n|[^\n]+", text or "")


def to_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def as_patch(changes: Sequence[FileChange], *, context: int = 3) -> str:
    """A unified diff that `git apply` takes."""
    lines = (line for change in changes for line in _diff(change, context))
    return "".join(line if line.endswith("\n") else f"{line}\n{NO_NEWLINE}\n" for line in lines)


def write_changes(changes: Sequence[FileChange], root: Path) -> None:
    """Change all of the files, or none if one is no longer what the change was made for."""
    for change in changes:
        if not _is_as_before(change, root):
            raise PatchApplyError(f"{change.path} has changed since the tests were run")
    for change in changes:
        file = root / change.path
        if change.after is None:
            file.unlink()
        else:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(to_bytes(change.after))


def _is_as_before(change: FileChange, root: Path) -> bool:
    file = root / change.path
    if os.path.realpath(file) != str(file):
        return False
    if change.before is None:
        return not file.exists()
    return file.is_file() and file.read_bytes() == to_bytes(change.before)


def _diff(change: FileChange, context: int) -> Iterator[str]:
    old, new = _quoted(f"a/{change.path}"), _quoted(f"b/{change.path}")
    yield f"diff --git {old} {new}\n"
    if change.before is None:
        old = os.devnull
        yield "new file mode 100644\n"
    if change.after is None:
        new = os.devnull
        yield "deleted file mode 100644\n"
    before, after = lines_of(change.before), lines_of(change.after)
    yield from difflib.unified_diff(before, after, old, new, n=context)


def _quoted(name: str) -> str:
    return json.dumps(name, ensure_ascii=False) if re.search(r'[ "]', name) else name
