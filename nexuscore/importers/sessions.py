"""Agents' transcripts. A session is one run, however many files it and its subagents have."""

import os
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePath
from typing import NamedTuple

from nexuscore import git
from nexuscore.agents.listener import readers
from nexuscore.agents.report import Redact, session_report
from nexuscore.agents.session import with_totals
from nexuscore.agents.steps import Steps
from nexuscore.agents.transcript import Transcript
from nexuscore.importers.source import Item, Note, Record
from nexuscore.reporting.packing import Document

NAME = "agent transcripts"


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
        self._counted: set[int] = set()

    def add(self, path: Path) -> bool:
        """Take the file if it is a transcript."""
        is_named_so = path.suffix.lower() == ".jsonl" or path.match("session-*.json")
        for agent, kind in _kinds().items() if is_named_so and path.is_file() else ():
            if (start := kind(path)).identify():
                if own_id := start.summary.session_id:
                    file = SessionFile(
                        path.stat().st_mtime, path, agent, kind, bool(start.parent_id)
                    )
                    self._files[own_id].append(file)
                    if start.parent_id not in (None, own_id):
                        self._parents[own_id] = str(start.parent_id)
                return True
        return False

    def read(self) -> Iterator[tuple[list[Path], Item | None]]:
        """Each session's files, with its report. One in which no model was called has none."""
        families: dict[str, list[SessionFile]] = defaultdict(list)
        for session_id, files in self._files.items():
            families[self._root(session_id)] += files
        # A session's newest file of its own comes first.
        ordered = (
            sorted(f, key=lambda e: (e.is_subagent, -e.changed_at)) for f in families.values()
        )
        for files in sorted(ordered, key=lambda files: files[0].changed_at):
            paths = [file.path for file in files]
            if files[0].is_subagent:
                yield paths, Note("is a subagent's, and its session is not here; passed over")
            else:
                report = self._report(files)
                yield paths, Record(report, is_partial=True) if report else None

    def _root(self, session_id: str) -> str:
        seen = {session_id}
        while (parent := self._parents.get(session_id)) and parent not in seen:
            seen.add(session_id := parent)
        return session_id

    def _report(self, files: list[SessionFile]) -> Document | None:
        main = files[0].kind(files[0].path)
        main.refresh()
        summary, already_read = main.summary, set(main.files())
        for other in (file.kind(file.path) for file in files if file.path not in already_read):
            other.refresh()
            summary.steps.by_key = other.summary.steps.by_key | summary.steps.by_key
        carried_over = self._drop_counted(summary.steps)
        if not (summary.steps or summary.error):
            return None
        if not self._with_commands:
            summary.steps.forget_summaries()
        retries = sum(step.will_retry for step in summary.steps)
        summary.internal_retries = retries if main.shows_retries else None
        summary = with_totals(summary)
        times = [at for s in summary.steps for at in (s.started_at, s.finished_at) if at]
        began = min(times, default=None) if carried_over else main.first_at
        span = began, max([*times, main.last_at or 0]) or None
        report = session_report(files[0].agent, summary, span, self._redact)
        if main.is_interactive:
            # A person who declines a tool has seen what came of it.
            report["warnings"] = []
        return report | _place(main) | {"labels": {"interactive": str(main.is_interactive).lower()}}

    def _drop_counted(self, steps: Steps) -> bool:
        """A resumed or forked session can begin with copies of another's messages."""
        marks = {key: hash(key) for key in steps.by_key if isinstance(key, str) and len(key) > 15}
        copies = [key for key, mark in marks.items() if mark in self._counted]
        for key in copies:
            del steps.by_key[key]
        self._counted.update(marks.values())
        return bool(copies)


def is_an_agents_folder(path: Path) -> bool:
    return any(path.match(kind.folder) for kind in _kinds().values())


def is_in_an_agents_folder(path: Path) -> bool:
    """Beside its transcripts an agent keeps prompts and tools' output, which are never sent."""
    whole = Path(os.path.abspath(path)).as_posix()  # noqa: PTH100
    folders = (*(kind.folder for kind in _kinds().values()), "tool-results", "tool-outputs")
    return any(f"/{folder}/" in whole for folder in folders)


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
