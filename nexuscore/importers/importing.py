"""One import: finds the files, reads them and sends their runs, holding only a batch at a time."""

import math
import os
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Protocol, cast

from nexuscore.importers import sessions
from nexuscore.importers.source import Item, Note, Options, Problem, Record, Source, Unreadable
from nexuscore.importers.validate import RunIds, checked, packed
from nexuscore.redaction import environment_secrets, redact_sensitive_text
from nexuscore.reporting.client import Client
from nexuscore.reporting.delivery import Delivery, QueuedReport
from nexuscore.reporting.outbox import Outbox
from nexuscore.reporting.sender import Sender
from nexuscore.reporting.settings import Settings
from nexuscore.reporting.values import storable
from nexuscore.reporting.wire import SESSION_RUN
from nexuscore.text import printable

# The first that recognises a file reads it, so the particular come before the general.
FORMATS = (
    "specdojo",
    "evidence",
    "junit",
    "execution",
    "history",
    "reports",
    "table",
)
_DATA_SUFFIXES = (".json", ".jsonl", ".jsonl.zst", ".ndjson", ".xml", ".csv", ".tsv", ".txt")
_WORKBOOK_SUFFIXES = (".xlsx", ".xls", ".ods", ".numbers")
_FOREIGN_FOLDERS = {".git", ".venv", "node_modules"}
_REQUEST_TIMEOUT_S = 120.0
_HOOK_WAIT_S = 2.0


class Format(Protocol):
    """What an importer's module holds. Its reports are checked, redacted and sent for it."""

    NAME: str

    def recognises(self, source: Source) -> bool: ...

    def read(self, source: Source) -> Iterator[Item]:
        """Yields as it reads, and may give up by raising `Unreadable`."""


def format_of(source: Source) -> Format | None:
    return next((each for each in all_formats() if each.recognises(source)), None)


def all_formats() -> Iterator[Format]:
    return (cast(Format, import_module(f"{__package__}.{name}")) for name in FORMATS)


@dataclass
class ImportCounts:
    """Runs are counted once the server has them or, in a dry run, once they are checked."""

    outcomes: Counter[str] = field(default_factory=Counter)
    formats: Counter[str] = field(default_factory=Counter)
    problems: int = 0
    skipped_files: int = 0
    skipped_sessions: int = 0
    in_other_runs: dict[str, Counter[str]] = field(default_factory=dict)
    """The sessions that made no run, as when `nexus run` has reported them, with their outcomes."""

    @property
    def has_runs(self) -> bool:
        return bool(self.outcomes or self.in_other_runs)


@dataclass
class _Sending:
    place: str
    run_id: str
    queue_entries: list[QueuedReport]
    outcomes: Counter[str]


class Import:
    """`say` is told each problem and note, and `progress` the share of all bytes that is read."""

    def __init__(
        self,
        options: Options,
        *,
        say: Callable[[str], None],
        progress: Callable[[float], None] = lambda share: None,
    ) -> None:
        self.counts = ImportCounts()
        self._options, self._say, self._progress = options, say, progress
        self._secrets = environment_secrets()
        self._sending: deque[_Sending] = deque()

    def dry_run(self, paths: Sequence[Path]) -> Iterator[bytes]:
        """Do all but send, and yield the reports that would go."""
        for sending in self._read_all(paths):
            self.counts.outcomes += sending.outcomes
            yield from (queued.body for queued in sending.queue_entries if queued.body)

    def send(self, paths: Sequence[Path], settings: Settings) -> str:
        """Return the address of the project's page. Raises `ServerError`."""
        client = Client(settings, timeout_s=_REQUEST_TIMEOUT_S)
        project = client.project()
        try:
            # The files are the lasting copy, so nothing is put in the outbox.
            Delivery(Outbox(settings), client, math.inf).send(self._queue_entries(paths))
        finally:
            self._settle()
        return str(project.get("url", settings.server))

    def send_through_outbox(self, paths: Sequence[Path], settings: Settings) -> str | None:
        """For a hook, on which an agent waits. Return the run's address, if it arrived in time."""
        sender = Sender(settings)
        sender.queue(list(self.dry_run(paths)))
        sender.send_soon()
        deadline = time.monotonic() + _HOOK_WAIT_S
        while not sender.is_idle and time.monotonic() < deadline:
            time.sleep(0.01)
        return sender.url

    def _queue_entries(self, paths: Sequence[Path]) -> Iterator[QueuedReport]:
        for sending in self._read_all(paths):
            self._sending.append(sending)
            yield from sending.queue_entries
            self._settle()

    def _settle(self) -> None:
        while self._sending and all(queued.result for queued in self._sending[0].queue_entries):
            sending = self._sending.popleft()
            results = [queued.result for queued in sending.queue_entries if queued.result]
            if refusals := [each.refusal for each in results if each.refusal]:
                self._tell(sending.place, Problem(f"the server refused it: {refusals[0]}"))
            else:
                self._count(sending, stored_as=results[-1].run_id)

    def _count(self, sending: _Sending, stored_as: str | None) -> None:
        # A long session comes in parts, and any of them may be the first to make a run.
        outcomes = self.counts.in_other_runs.pop(sending.run_id, Counter())
        outcomes.update(sending.outcomes)
        is_session = sending.run_id.startswith(SESSION_RUN)
        if is_session and stored_as not in (None, sending.run_id):
            self.counts.in_other_runs[sending.run_id] = outcomes
        else:
            self.counts.outcomes += outcomes

    def _read_all(self, paths: Sequence[Path]) -> Iterator[_Sending]:
        total = sum(_size(source.path) for source in self._sources(paths, quiet=True)) or 1
        with closing(RunIds()) as run_ids:
            for path, item, bytes_read in self._all_items(paths):
                place = storable(f"{path}:{item.line}" if item.line else str(path))
                if not isinstance(item, Record):
                    self._tell(place, item)
                elif sending := self._prepare(item, place, run_ids):
                    yield sending
                self._progress(bytes_read / total)

    def _all_items(self, paths: Sequence[Path]) -> Iterator[tuple[Path, Item, int]]:
        """With the bytes read so far. Transcripts come last, once all their files are known."""
        redact = partial(redact_sensitive_text, known_secrets=self._secrets)
        transcripts = sessions.Sessions(redact, with_commands=self._options.with_commands)
        done = 0
        for folder in sessions.left_out_beside(paths):
            yield folder, Note("holds more sessions; name it too, or name no path"), done
        for source in self._sources(paths):
            if transcripts.add(source.path):
                continue
            if not (source.folder and sessions.is_in_an_agents_folder(source.path)):
                yield from (
                    (source.path, each, done + source.bytes_read) for each in self._items(source)
                )
            elif ".jsonl" in source.path.suffixes:
                self.counts.skipped_files += 1
                yield source.path, Note("is not a transcript; passed over"), done
            done += _size(source.path)
        for files, item in transcripts.read():
            done += sum(map(_size, files))
            if isinstance(item, Record):
                self.counts.formats[sessions.NAME] += len(files)
                yield from ((files[0], part, done) for part in sessions.in_parts(item))
            else:
                self.counts.skipped_sessions += isinstance(item, Note)
                yield files[0], item, done

    def _prepare(self, record: Record, place: str, run_ids: RunIds) -> _Sending | None:
        try:
            report = checked(record.report, secrets=self._secrets)
            if self._options.is_live:
                del report["imported"]
            queue_entries = [
                QueuedReport(body=body) for body in packed(report, secrets=self._secrets)
            ]
            outcomes = run_ids.claim(report, place, is_partial=record.is_partial)
        except ValueError as error:
            self._tell(place, Problem(str(error)))
        except RecursionError:
            self._tell(place, Problem("nests too deeply"))
        else:
            return _Sending(place, report["run_id"], queue_entries, outcomes)
        return None

    def _items(self, source: Source) -> Iterator[Item]:
        try:
            if not source.path.is_file():
                raise Unreadable(
                    "is not a regular file" if source.path.exists() else "is not there"
                )
            if found := format_of(source):
                yield from self._read(source, found)
            else:
                yield from self._unrecognised(source)
        except Unreadable as error:
            yield error.problem
        except OSError as error:
            yield Problem(f"cannot be read: {error.strerror}")
        except UnicodeError:
            yield Problem(source.wrong_encoding)

    def _read(self, source: Source, found: Format) -> Iterator[Item]:
        has_runs = False
        try:
            for item in found.read(source):
                if isinstance(item, Record) and not has_runs:
                    self.counts.formats[found.NAME] += 1
                    has_runs = True
                yield item
        except UnicodeError:
            raise
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            # An importer trusts the shape of its format, and a file may not keep to it.
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
            raise Unreadable(f"is not laid out as {found.NAME} is: {cause}") from error

    def _unrecognised(self, source: Source) -> Iterator[Item]:
        suffix = source.path.suffix.lower()
        if suffix in _WORKBOOK_SUFFIXES:
            yield Problem("is a workbook; save its sheet as CSV")
        elif suffix != ".txt" and source.folder and source.looks_misread:
            yield Problem(source.wrong_encoding)
        elif source.folder:
            self.counts.skipped_files += 1
            if suffix in (".csv", ".tsv"):
                yield Note("has no columns run_id and status; passed over")
            else:
                yield Note("is in no known format; passed over")
        elif not source.head.strip():
            yield Note("is empty")
        elif source.looks_misread:
            yield Problem(source.wrong_encoding)
        else:
            names = ", ".join([sessions.NAME, *(each.NAME for each in all_formats())])
            yield Problem(f"is in none of the formats that Nexus imports: {names}")

    def _sources(self, paths: Iterable[Path], *, quiet: bool = False) -> Iterator[Source]:
        def unlisted(error: OSError) -> None:
            if not quiet:
                self._tell(error.filename, Problem(f"cannot be read: {error.strerror}"))

        for path in paths:
            if not path.is_dir():
                # Few people use every agent, and the docs give one command for all three.
                if path.exists() or not sessions.is_an_agents_folder(path):
                    yield Source(path, self._options)
                elif not quiet:
                    self._tell(str(path), Note("is not there"))
                continue
            for file in _data_files(path, unlisted):
                source = Source(file, self._options, folder=path)
                if source.holds(file):
                    yield source
                elif not quiet:
                    self._tell(str(file), Note("leads out of the imported folder; passed over"))

    def _tell(self, place: str, item: Problem | Note) -> None:
        self.counts.problems += isinstance(item, Problem)
        line = f"{place}: {'note: ' if isinstance(item, Note) else ''}{item.message}"
        self._say(printable(line))


def _data_files(folder: Path, on_error: Callable[[OSError], None]) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder, onerror=on_error):
        folders[:] = sorted(set(folders) - _FOREIGN_FOLDERS)
        # macOS leaves a `._NAME` beside each file that it copies.
        wanted = (n for n in names if n.lower().endswith(_DATA_SUFFIXES) and n[:2] != "._")
        yield from (Path(parent, name) for name in sorted(wanted))


def _size(path: Path) -> int:
    with suppress(OSError):
        return path.stat().st_size
    return 0
