"""Reads the objects of a JSON or JSON Lines file one at a time, however large it is."""

import json
import re
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from typing import Any, TextIO, TypeVar

from pydantic import BaseModel, ValidationError

from nexuscore.importers.source import Problem, Record, Source, Unreadable, is_garbled
from nexuscore.reporting.packing import Document
from nexuscore.reporting.values import faults_of

_CHUNK_CHARS = 64 * 1024
_MAX_VALUE_CHARS = 256 * 1024 * 1024
# A token that a chunk cuts in two fails no further than this from the cut.
_LONGEST_TOKEN = 16
_GAP = re.compile(r"(?:[\s,\ufeff]+|```\w*)*+")
_LIST_START = re.compile(r'\[|\{\s*"(?:runs|items)"\s*:\s*\[')
_DECODER = json.JSONDecoder()

Model = TypeVar("Model", bound=BaseModel)


def objects(source: Source) -> Generator[Record | Problem]:
    """Objects that follow each other, or that stand in a list, bare or as `runs` or `items`."""
    with source.text() as file:
        for item in _Scanner(file, source).items():
            yield from _unwrapped(item) if isinstance(item, Record) else [item]


def first_object(source: Source) -> Document:
    """The first of the leading objects that can be read, to recognise a format by."""
    if re.search(r"^\s*[\[{]", source.head, re.MULTILINE):
        with suppress(Unreadable), closing(objects(source)) as items:
            for item, _ in zip(items, range(10), strict=False):
                if isinstance(item, Record):
                    return item.report
    return {}


def only_object(source: Source, model: type[Model]) -> Model:
    """A file that holds one object of a known shape. Raises `Unreadable`."""
    with closing(objects(source)) as items:
        item = next(items, Problem("is empty"))
    if isinstance(item, Problem):
        raise Unreadable(item.message, item.line)
    try:
        return model.model_validate(item.report)
    except ValidationError as invalid:
        raise Unreadable(faults_of(invalid)) from None


def _unwrapped(record: Record) -> Iterator[Record | Problem]:
    listed = record.report.get("runs", record.report.get("items"))
    if "run_id" in record.report or not isinstance(listed, list):
        yield record
    else:
        yield from (_as_record(value, record.line) for value in listed)


def _as_record(value: Any, line: int | None) -> Record | Problem:
    if isinstance(value, dict):
        return Record(value, line)
    return Problem("a record must be a JSON object", line)


class _Scanner:
    def __init__(self, file: TextIO, source: Source) -> None:
        self._file, self._source = file, source
        self._text, self._at, self._line = "", 0, 1
        self._indent = ""

    def items(self) -> Iterator[Record | Problem]:
        opener = None
        while self._skip_gap():
            if not opener and (start := _LIST_START.match(self._text, self._at)):
                opener = start[0]
                self._advance(start.end())
            elif opener and self._text[self._at] == "]":
                self._close_list(opener)
                opener = None
            else:
                yield self._item()
        if opener:
            yield Problem("the file ends before its list does, so it may be cut short", self._line)

    def _item(self) -> Record | Problem:
        line = self._line
        try:
            value, end = self._decode()
        except (ValueError, RecursionError) as error:
            self._skip_record()
            reason = getattr(error, "msg", "it nests too deeply or holds too long a number")
            return Problem(f"is not valid JSON: {reason.removesuffix(' at')}", line)
        garbled = is_garbled(self._text[self._at : end])
        self._advance(end)
        return Problem(self._source.wrong_encoding, line) if garbled else _as_record(value, line)

    def _decode(self) -> tuple[Any, int]:
        while True:
            try:
                return _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                near_end = error.pos >= len(self._text) - _LONGEST_TOKEN
                if not ((near_end or error.msg.startswith("Unterminated")) and self._read_more()):
                    raise

    def _close_list(self, opener: str) -> None:
        """Pass the bracket, and whatever else the object around the list holds."""
        self._advance(self._at + 1)
        if opener != "[":
            self._text, self._at = '{"":0' + self._text[self._at :], 0
            self._item()

    def _skip_record(self) -> None:
        """Go on at the next line that opens an object, indented as the bad one was."""
        following = re.compile(f"\n{self._indent}(?=\\{{)|\n\\s*(?=\\][\\s}}]*\\Z)")
        while not (found := following.search(self._text, self._at)):
            self._advance(max(self._at, len(self._text) - len(self._indent) - 1))
            if not self._read_more():
                break
        self._advance(found.start() if found else len(self._text))

    def _skip_gap(self) -> bool:
        """Move to the next value, with enough of it in hand to see whether it opens a list."""
        while True:
            gap = _GAP.match(self._text, self._at)
            assert gap
            if len(self._text) - gap.end() > 1024 or not self._read_more():
                break
        if "\n" in gap[0]:
            self._indent = gap[0].rpartition("\n")[2]
        self._advance(gap.end())
        return self._at < len(self._text)

    def _advance(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _read_more(self) -> bool:
        held = len(self._text) - self._at
        if held > _MAX_VALUE_CHARS:
            raise Unreadable("a record may be 256 MiB at most", self._line)
        if more := self._file.read(max(_CHUNK_CHARS, held)):
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)
