"""Agents' transcripts. A session is one run, however many files it and its subagents have."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path, PurePath
from typing import NamedTuple

from nexuscore import git
from nexuscore.agents.listener import readers
from nexuscore.agents.report import Redact, session_report
from nexuscore.agents.session import with_totals
from nexuscore.agents.transcript import Damaged, Launch, Transcript
from nexuscore.importers.source import Item, Note, Problem, Record
from nexuscore.reporting.packing import Document
from nexuscore.reporting.wire import MAX_SENT_STEPS, Usage

NAME = "agent transcripts"
_SUFFIXES = (".jsonl", ".jsonl.zst")
_NO_CALLS = Note("is a session in which no model was called; passed over")


class SessionFile(NamedTuple):
    changed_at: float
    path: Path
    agent: str
    kind: type[Transcript]
    is_subagent: bool


class Sessions:
    """Collects transcripts, and then reads them one session at a time, the oldest first."""

    def __init__(self, redact: Redact, *, with_commands: bool = False) -> None:
        self._redact, self._with_commands = redact, with_commands
        self._files: dict[str, list[SessionFile]] = defaultdict(list)
        self._parents: dict[str, str] = {}
        self._passed_over: list[tuple[list[Path], Item]] = []

    def add(self, path: Path) -> bool:
        """Take the file if it is a transcript."""
        is_named_so = path.name.lower().endswith(_SUFFIXES) or path.match("session-*.json")
        for agent, kind in _kinds().items() if is_named_so and path.is_file() else ():
            try:
                if not (start := kind(path)).identify():
                    continue
            except Damaged as error:
                self._passed_over.append(([path], _damaged(error)))
                return True
            if own_id := start.summary.session_id:
                file = SessionFile(path.stat().st_mtime, path, agent, kind, bool(start.parent_id))
                self._files[own_id].append(file)
                if start.parent_id not in (None, own_id):
                    self._parents[own_id] = str(start.parent_id)
            else:
                self._passed_over.append(([path], _NO_CALLS))
            return True
        return False

    def read(self) -> Iterator[tuple[list[Path], Item]]:
        """Each session's files, with its report or the reason why it has none."""
        yield from self._passed_over
        families: dict[str, list[SessionFile]] = defaultdict(list)
        for session_id, files in self._files.items():
            families[self._root(session_id)] += files
        # A session's newest file of its own comes first.
        ordered = (
            sorted(f, key=lambda e: (e.is_subagent, -e.changed_at)) for f in families.values()
        )
        for files in sorted(ordered, key=lambda files: files[0].changed_at):
            yield [file.path for file in files], self._item(files)

    def _item(self, files: list[SessionFile]) -> Item:
        if files[0].is_subagent:
            return Note("is a subagent's, and its session is not here; passed over")
        try:
            report = self._report(files)
        except Damaged as error:
            return _damaged(error)
        return Record(report, is_partial=True) if report else _NO_CALLS

    def _root(self, session_id: str) -> str:
        seen = {session_id}
        while (parent := self._parents.get(session_id)) and parent not in seen:
            seen.add(session_id := parent)
        return session_id

    def _report(self, files: list[SessionFile]) -> Document | None:
        main = files[0].kind(files[0].path)
        main.refresh()
        summary, already_read = main.summary, {*main.files(), *main.subagents}
        for other in (file.kind(file.path) for file in files if file.path not in already_read):
            other.refresh()
            main.include(other)
        if not (summary.steps or summary.error):
            return None
        if not self._with_commands:
            summary.steps.forget_summaries()
        retries = sum(step.will_retry for step in summary.steps)
        summary.internal_retries = retries if main.shows_retries else None
        summary = with_totals(summary)
        times = [at for s in summary.steps for at in (s.started_at, s.finished_at) if at]
        times += filter(None, (main.first_at, main.last_at))
        span = min(times, default=None), max(times, default=None)
        report = session_report(files[0].agent, summary, span, self._redact)
        if main.is_interactive:
            # A person who declines a tool has seen what came of it.
            report["warnings"] = []
        is_known = main.is_interactive is not None
        labels = {"interactive": str(main.is_interactive).lower()} if is_known else {}
        return report | _place(main) | {"labels": labels}


def _damaged(error: Damaged) -> Problem:
    return Problem(f"cannot be decompressed: {error}")


def in_parts(record: Record) -> Iterator[Record]:
    """A session with more steps than a report holds. The server adds up those of each part."""
    [attempt] = record.report["attempts"]
    if len(steps := attempt.get("steps") or []) <= MAX_SENT_STEPS:
        yield record
        return
    shared = {name: value for name, value in attempt.items() if name not in Usage.model_fields}
    for start in range(0, len(steps), MAX_SENT_STEPS):
        part = shared | {"steps": steps[start : start + MAX_SENT_STEPS]}
        yield Record(record.report | {"attempts": [part]}, is_partial=True)


def usual_folders() -> dict[str, list[Path]]:
    """By agent: where it keeps its transcripts for this user, whether or not they are there."""
    launch = Launch((), os.environ, Path.cwd(), 0)
    return {agent: kind.folders(launch) for agent, kind in _kinds().items()}


def left_out_beside(paths: Sequence[Path]) -> Iterator[Path]:
    """Codex moves the sessions that a person archives to a folder of their own."""
    for path in paths:
        archive = path.parent / "archived_sessions"
        is_named = any(archive.is_relative_to(each) for each in paths)
        if path.name == "sessions" and archive.is_dir() and not is_named:
            yield archive


def is_an_agents_folder(path: Path) -> bool:
    return any(path.match(kind.folder) for kind in _kinds().values())


def is_in_an_agents_folder(path: Path) -> bool:
    """Beside its transcripts an agent keeps prompts and tools' output, which are never sent."""
    whole = Path(os.path.abspath(path)).as_posix()  # noqa: PTH100
    folders = (*(kind.folder for kind in _kinds().values()), "tool-results", "tool-outputs")
    return any(f"/{folder}/" in whole for folder in folders) or whole.startswith(_usual_prefixes())


@cache
def _usual_prefixes() -> tuple[str, ...]:
    return tuple(f"{each.as_posix()}/" for some in usual_folders().values() for each in some)


@cache
def _kinds() -> dict[str, type[Transcript]]:
    kinds = {name: reader.transcript for name, reader in readers().items()}
    return {name: kind for name, kind in kinds.items() if kind and kind.folder}


def _place(transcript: Transcript) -> Document:
    """The task is the name of the folder that it worked in."""
    cwd, fields = transcript.cwd or "", dict(transcript.context)
    fields["repo"] = fields.get("repo") or (_repo_at(cwd) if cwd else None)
    fields["task"] = PurePath(cwd.replace("\\", "/")).name
    return {name: value for name, value in fields.items() if value and value != "HEAD"}


@cache
def _repo_at(folder: str) -> str | None:
    return git.checkout_fields(Path(folder)).get("repo") if os.path.isdir(folder) else None  # noqa: PTH112
