"""Patch ids, by which a change is recognised after a rebase, a squash or a revert.

A patch's id is the sum of a hash of each line that it adds, less that of each line that it removes.
So it depends neither on line numbers nor on the lines around. The id of a squash is the sum of its
commits' ids, and that of a revert is the negative. `git patch-id` has none of these properties.
"""

import codecs
import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from nexuscore import git
from nexuscore.lazy import regex

_BYTES = 16
_MODULUS = 1 << 8 * _BYTES
# Settings are stated, so that any two clones see the same patch.
_SETTINGS = ("-c", "core.quotePath=false", "-c", "core.bigFileThreshold=4m")
_OPTIONS = ("-r", "-p", "-U0", "--no-prefix", "--no-renames", "--full-index", "--no-textconv")
_HEADER = b"diff --git "
_COMMIT = regex(rb"[0-9a-f]{40,64}\n")


@dataclass
class Patch:
    ids: dict[str, int] = field(default_factory=dict)
    """By path."""
    added: int = 0
    removed: int = 0

    def id(self, paths: Iterable[str] | None = None) -> int:
        """Of the whole patch, or of what it does to these paths."""
        return total(self.ids.values() if paths is None else (self.ids.get(p, 0) for p in paths))

    def __add__(self, other: "Patch") -> "Patch":
        paths = self.ids.keys() | other.ids.keys()
        ids = {path: total([self.ids.get(path, 0), other.ids.get(path, 0)]) for path in paths}
        kept = {path: each for path, each in ids.items() if each}
        return Patch(kept, self.added + other.added, self.removed + other.removed)


def total(ids: Iterable[int]) -> int:
    return sum(ids) % _MODULUS


def as_text(patch_id: int) -> str | None:
    """An empty patch has no id."""
    return patch_id.to_bytes(_BYTES).hex() if patch_id else None


def patches_between(
    pairs: Iterable[tuple[str, str | None]], cwd: Path, env: Mapping[str, str] | None = None
) -> Iterator[tuple[str, Patch]]:
    """Each commit with its patch against the other, or else against its own parent."""
    asked = "".join(f"{commit} {base or ''}".rstrip() + "\n" for commit, base in pairs).encode()
    arguments = (*_SETTINGS, "diff-tree", "--stdin", "--root", "--always", *_OPTIONS)
    return _read(git.lines(*arguments, cwd=cwd, input=asked, env=env))


def uncommitted_patch(paths: Iterable[str], base: str | None, cwd: Path) -> Patch:
    """From `base` to HEAD with these files as they are now. The real index is not touched."""
    with git.scratch(cwd) as env:
        # A split index, or a hook, would write to the repository.
        quiet = (*_SETTINGS, "-c", "core.splitIndex=false", "-c", f"core.hooksPath={os.devnull}")
        head = git.ask("rev-parse", "--verify", "HEAD", cwd=cwd)
        git.run(*quiet, "read-tree", head or "--empty", cwd=cwd, env=env)
        # A file that became a folder has to go before the files in it can come.
        listed = b"".join(os.fsencode(path) + b"\0" for path in sorted(paths))
        update = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
        git.run(*quiet, *update, cwd=cwd, env=env, input=listed)
        base = base or git.run("hash-object", "-w", "-t", "tree", "--stdin", cwd=cwd, env=env)
        arguments = (*_SETTINGS, "diff-index", "--cached", *_OPTIONS, base, "--")
        found = _read(git.lines(*arguments, cwd=cwd, env=env))
        return sum((patch for _, patch in found), Patch())


def unquoted(path: bytes) -> str:
    """Git writes an odd name as C would."""
    return os.fsdecode(codecs.escape_decode(path[1:-1])[0] if path.startswith(b'"') else path)


def _read(lines: Iterable[bytes]) -> Iterator[tuple[str, Patch]]:
    commit, patch, file = "", Patch(), None
    for line in lines:
        if file and not (line.startswith(_HEADER) or _COMMIT.fullmatch(line)):
            file.read(line)
            continue
        if file:
            patch = file.added_to(patch)
        file = _FileDiff(line) if line.startswith(_HEADER) else None
        if _COMMIT.fullmatch(line):
            if commit:
                yield commit, patch
            commit, patch = line.decode().strip(), Patch()
    if commit or file:
        yield commit, file.added_to(patch) if file else patch


class _FileDiff:
    def __init__(self, header: bytes) -> None:
        names = header[len(_HEADER) : -1]
        self._path = unquoted(names[: len(names) // 2])
        self._seed = os.fsencode(self._path) + b"\0"
        self._of_lines = self._of_header = self._added = self._removed = 0
        self._in_hunks = False

    def read(self, line: bytes) -> None:
        if not self._in_hunks:
            self._in_hunks = line.startswith(b"@@")
            self._read_header(line.split())
        elif line.startswith(b"+"):
            self._added += 1
            self._of_lines += self._hash(line[1:].rstrip(b"\r\n"))
        elif line.startswith(b"-"):
            self._removed += 1
            self._of_lines -= self._hash(line[1:].rstrip(b"\r\n"))

    def _read_header(self, words: list[bytes]) -> None:
        match words:
            case [b"index", blobs, *_]:
                old, _, new = blobs.partition(b"..")
                self._of_header += self._hash(new) - self._hash(old)
            case [b"old" | b"new" as side, b"mode", mode]:
                self._of_header += self._hash(mode) * (1 if side == b"new" else -1)

    def added_to(self, patch: Patch) -> Patch:
        """A binary file, or one whose lines only moved, is known by its contents as a whole."""
        own = total([self._of_lines]) or self._of_header
        patch.ids[self._path] = total([patch.ids.get(self._path, 0), own])
        patch.added += self._added
        patch.removed += self._removed
        return patch

    def _hash(self, data: bytes) -> int:
        return int.from_bytes(hashlib.blake2b(self._seed + data, digest_size=_BYTES).digest())
