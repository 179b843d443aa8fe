"""Turn a model's edits or unified diff into changes. Its line numbers may be wrong."""

import codecs
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice, pairwise
from operator import itemgetter
from pathlib import Path, PurePosixPath
from typing import Any

from nexuscore import git
from nexuscore.core.errors import GitError, PatchApplyError, SandboxSecurityError
from nexuscore.pipeline.healing.change import FileChange, lines_of, to_bytes
from nexuscore.pipeline.healing.snapshot import Snapshot
from nexuscore.redaction import MARKER

_NOTHING = "/dev/null"
_HUNK_START = re.compile(r"@@(?: *-(\d{1,9}))?")
_SPECIAL_FILE = re.compile(r"(new|old|new file) mode (120000|160000)")
_UNSUPPORTED = ("rename from ", "copy from ", "GIT binary patch", "Binary files ", "old mode ")
_EDIT_KEYS = ("path", "old", "new")
# The user's own settings, or a repository around the copy, could change line ends and spaces.
_NO_SETTINGS = dict.fromkeys(("GIT_DIR", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM"), os.devnull)


@dataclass
class Hunk:
    start: int | None
    lines: list[str] = field(default_factory=list)
    """Each begins with a space, `+`, `-` or a backslash, and has no line end."""

    @property
    def body(self) -> list[str]:
        """An empty line within a hunk is context that lost its space. At the end it is a gap."""
        end = max((place for place, line in enumerate(self.lines, 1) if line), default=0)
        return [line or " " for line in self.lines[:end]]


@dataclass
class FileDiff:
    old: str | None
    new: str | None
    hunks: list[Hunk] = field(default_factory=list)


def parse_diff(text: str) -> list[FileDiff]:
    diffs: list[FileDiff] = []
    hunk: Hunk | None = None
    lines = re.split(r"\r?\n", text.rstrip("\r\n"))
    places = iter(enumerate(lines))
    for place, line in places:
        if line.startswith("--- ") and "".join(lines[place + 1 : place + 2]).startswith("+++ "):
            diffs.append(FileDiff(_name(line, "a/"), _name(next(places)[1], "b/")))
            hunk = None
        elif diffs and (start := _HUNK_START.match(line)):
            diffs[-1].hunks.append(hunk := Hunk(int(start[1]) if start[1] else None))
        elif hunk and line[:1] in " +-\\":
            hunk.lines.append(line)
        else:
            _check_header(line, is_amid_hunk=hunk is not None)
            hunk = None
    if not diffs or not all(diff.hunks for diff in diffs):
        raise PatchApplyError("the patch is not a unified diff, with ---, +++ and @@ lines")
    return diffs


def apply_hunks(text: str, hunks: list[Hunk], name: str) -> str:
    """Git gets a copy under a name of ours, so no path of the model's ever reaches it."""
    mark = "\ufeff" if text.startswith("\ufeff") else ""
    text, newline = text.removeprefix(mark), "\r\n" if "\r\n" in text else "\n"
    # Models seldom note that a file lacks its last line end.
    is_noted = any(line.startswith("\\") for hunk in hunks for line in hunk.lines)
    added_end = "" if is_noted or not text or text.endswith("\n") else newline
    patch = "".join(_for_git(hunks, text, newline, name))
    # These forgive wrong counts, short or shared context, and mixed line ends.
    options = ["--recount", "--unidiff-zero", "--allow-overlap", "--ignore-whitespace"]
    with tempfile.TemporaryDirectory(prefix="nexus-patch-") as folder:
        (file := Path(folder, "file")).write_bytes(to_bytes(text + added_end))
        try:
            git.run("apply", *options, cwd=file.parent, input=to_bytes(patch), env=_NO_SETTINGS)
        except GitError as error:
            raise PatchApplyError(
                f"the patch of {name} does not match the file. {error}"
            ) from error
        return mark + file.read_bytes().decode(errors="surrogateescape").removesuffix(added_end)


def _for_git(hunks: list[Hunk], text: str, newline: str, name: str) -> Iterator[str]:
    """The last hunk goes first, so that none moves the lines of another."""
    yield "--- a/file\n+++ b/file\n"
    lines = [line.rstrip("\r\n") for line in lines_of(text)]
    starts = [_start(lines, hunk, f"hunk {n} of {name}") for n, hunk in enumerate(hunks, 1)]
    for start, hunk in sorted(zip(starts, hunks, strict=True), key=itemgetter(0))[::-1]:
        if all(line[0] == " " for line in hunk.body):
            continue  # Git refuses a hunk that changes nothing.
        yield f"@@ -{start} +{start} @@\n"
        # The file's own lines, since models drop the spaces at their ends.
        own = islice(lines, start - 1, None)
        for line, following in pairwise([*hunk.body, " "]):
            yield line[0] + next(own) if line[0] in " -" else line
            yield "\n" if "\\" in (line[0], following[0]) else newline


def _name(header: str, prefix: str) -> str | None:
    name = header[4:].partition("\t")[0].strip()
    if name.startswith('"'):
        unescaped = codecs.decode(name.strip('"').encode(), "unicode_escape", "replace")
        name = unescaped.encode("latin-1", "replace").decode(errors="replace")
    return None if name == _NOTHING else name.removeprefix(prefix)


def _check_header(line: str, *, is_amid_hunk: bool) -> None:
    if _SPECIAL_FILE.match(line):
        raise SandboxSecurityError("the patch makes a link, which could lead out of the repository")
    if line.startswith(_UNSUPPORTED):
        raise PatchApplyError(f"only the text of files can be changed, but the patch has: {line}")
    if is_amid_hunk and not line.startswith(("diff ", "index ", "```")):
        raise PatchApplyError(f"a line of the patch starts with no space, + or -: {line[:80]}")


def _start(lines: list[str], hunk: Hunk, what: str) -> int:
    """The hunk's first line. Where several places fit, Git would take the nearest."""
    old = [line[1:].rstrip() for line in hunk.body if line[0] in " -"]
    bare = [line.rstrip() for line in lines]
    fits = [at + 1 for at in range(len(bare) - len(old) + 1) if bare[at : at + len(old)] == old]
    # A hunk that only adds lines states the one before them.
    if hunk.start is not None and (start := hunk.start + (not old)) in fits:
        return start
    if len(fits) != 1:
        fault = f"fits in {len(fits)} places" if fits else "does not match the file"
        raise PatchApplyError(f"{what} {fault}")
    return fits[0]


def check_shape(answer: Any) -> None:
    """Raise `ValueError` unless parsed JSON is one patch or one list of edits."""
    given = [key for key in ("patch", "edits") if isinstance(answer, dict) and answer.get(key)]
    if len(given) != 1:
        raise ValueError('it must be an object with either "patch" or "edits"')
    if given == ["patch"]:
        texts = [answer["patch"]]
    elif isinstance(edits := answer["edits"], list) and all(isinstance(e, dict) for e in edits):
        texts = [edit.get(key) for edit in edits for key in _EDIT_KEYS]
    else:
        texts = [None]
    if not all(isinstance(text, str) for text in texts):
        raise ValueError(
            '"patch" must be text, and each edit needs "path", "old" and "new" as text'
        )
    # JSON can spell half a character, which no file can hold.
    "".join(texts).encode()


def changes_in(
    answer: dict[str, Any], snapshot: Snapshot, admit: Callable[[str], PurePosixPath]
) -> list[FileChange]:
    """`admit` checks every name before any file is read, so a bad edit cannot hide a violation."""
    diffs = parse_diff(answer["patch"]) if answer.get("patch") else []
    edits = answer.get("edits") or []
    names = [name for diff in diffs for name in (diff.old, diff.new) if name is not None]
    paths = {name: admit(name) for name in [*names, *(edit["path"] for edit in edits)]}
    texts = {path: snapshot.text(path) for path in paths.values()}
    for diff in diffs:
        _apply_diff(diff, paths, texts)
    for edit in edits:
        path = paths[edit["path"]]
        texts[path] = _edited(texts[path], edit["old"], edit["new"], path)
    changes = [FileChange(path, snapshot.text(path), text) for path, text in sorted(texts.items())]
    changes = [change for change in changes if change.before != change.after]
    _check_usable(changes, snapshot)
    return changes


def _apply_diff(
    diff: FileDiff, paths: dict[str, PurePosixPath], texts: dict[PurePosixPath, str | None]
) -> None:
    old, new = (None if name is None else paths[name] for name in (diff.old, diff.new))
    if old and texts[old] is None:
        raise PatchApplyError(f"there is no file {old}")
    if new and new != old and texts[new] is not None:
        raise PatchApplyError(f"{new} exists already")
    text = apply_hunks((old and texts[old]) or "", diff.hunks, str(new or old))
    if old:
        texts[old] = None
    if new:
        texts[new] = text


def _edited(text: str | None, old: str, new: str, path: PurePosixPath) -> str:
    if not text and not old:
        return new
    if text is None:
        raise PatchApplyError(f"there is no file {path}")
    if not old:
        raise PatchApplyError(f'"old" is empty, but {path} exists already')
    if "\r\n" in text and (old not in text or "\n" not in old):
        old, new = (part.replace("\r\n", "\n").replace("\n", "\r\n") for part in (old, new))
    if (count := text.count(old)) != 1:
        fault = f"is in {path} {count} times" if count else f"is not in {path}"
        raise PatchApplyError(f"the text to replace {fault}: {old[:80]!r}")
    return text.replace(old, new)


def _check_usable(changes: list[FileChange], snapshot: Snapshot) -> None:
    if not changes:
        raise PatchApplyError("the patch changes nothing")
    files = snapshot.files | {change.path for change in changes}
    for change in changes:
        if (snapshot.folder / change.path).is_dir() or not files.isdisjoint(change.path.parents):
            raise PatchApplyError(f"{change.path} cannot be a file")
        if len(MARKER.findall(change.after or "")) > len(MARKER.findall(change.before or "")):
            raise PatchApplyError(f"the patch writes a [REDACTED] marker into {change.path}")
