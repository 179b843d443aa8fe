"""Turns a model's answer into changes, without writing to any file."""

from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any

from nexuscore.core.errors import PatchApplyError
from nexuscore.pipeline.healing.change import FileChange
from nexuscore.pipeline.healing.snapshot import Snapshot
from nexuscore.pipeline.healing.unified_diff import FileDiff, apply_hunks, parse_diff
from nexuscore.redaction import MARKER

_EDIT_KEYS = ("path", "old", "new")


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
