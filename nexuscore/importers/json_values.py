"""Reads the objects of a JSON or JSON Lines file one at a time, however large it is."""

import json
import re
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from typing import Any, TextIO, TypeVar

import ijson  # type: ignore[import-untyped]
from pydantic import BaseModel, ValidationError

from nexuscore.importers.source import Problem, Record, Source, Unreadable, is_garbled
from nexuscore.reporting.packing import Document
from nexuscore.reporting.values import faults_of

_PIECE_CHARS = 64 * 1024
_MAX_LINE_CHARS = 256 * 1024 * 1024
_FENCE = re.compile(r"```\w*\s*")
_START = re.compile(
    r'^[ \t]*(?=[\[{])(?P<list>\[|\{\s*"(?P<key>runs|items)"\s*:\s*\[)?', re.MULTILINE
)
_WHOLE_LINE = re.compile(r'^\{ *".*\}[ ,]*\n', re.MULTILINE)
_OBJECT_START = re.compile(r"\s*\{")

Model = TypeVar("Model", bound=BaseModel)


def objects(source: Source) -> Generator[Record | Problem]:
    """Objects that follow each other, or that stand in a list, bare or as `runs` or `items`."""
    start = _START.search(source.head)
    with source.text() as file:
        if start and not _is_json_lines(source, start):
            items = _documents(file, start, source)
        else:
            items = _json_lines(file, source)
        for item in items:
            yield from _unwrapped(item) if isinstance(item, Record) else [item]


def first_object(source: Source) -> Document:
    """The first of the leading objects that can be read, to recognise a format by."""
    if _START.search(source.head):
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


def _is_json_lines(source: Source, start: re.Match[str]) -> bool:
    """A list may hold an object to a line too, so of a list only the first line counts."""
    head = source.head
    if "\n" not in head:
        return source.path.suffix.lower() in (".jsonl", ".ndjson")
    if start["list"]:
        return bool(_WHOLE_LINE.match(head, start.start()))
    return bool(_WHOLE_LINE.search(head))


def _json_lines(file: TextIO, source: Source) -> Iterator[Record | Problem]:
    for line, text in _lines(file, _MAX_LINE_CHARS):
        if len(text) == _MAX_LINE_CHARS:
            raise Unreadable("a record may be 256 MiB at most", line)
        if is_garbled(text):
            yield Problem(source.wrong_encoding, line)
        elif text := text.strip("\ufeff, \t\n"):
            try:
                yield _as_record(json.loads(text), line)
            except (ValueError, RecursionError) as error:
                reason = getattr(error, "msg", "it nests too deeply or holds too long a number")
                yield Problem(f"is not valid JSON: {reason.removesuffix(' at')}", line)


def _documents(file: TextIO, start: re.Match[str], source: Source) -> Iterator[Record | Problem]:
    """After a bad record, reading goes on at the next object that is indented as it was."""
    if _FENCE.sub("", source.head[: start.start()]).strip():
        yield Problem("is not valid JSON: text stands before the first bracket", 1)
    found = ijson.sendable_list()
    parser = _parser(found, start)
    first_line = 1 + file.read(start.end()).count("\n")
    line, record_line, opening = first_line, None, "{"
    for line, text in _lines(file, _PIECE_CHARS, first_line):
        if parser is None and not text.startswith(opening):
            continue
        parser, fault = parser or _parser(found, start), None
        if not record_line and (opens := _OBJECT_START.match(text)):
            record_line, opening = line, opens[0]
        try:
            parser.send(text.encode(errors="surrogateescape"))
        except (ijson.JSONError, UnicodeError) as error:
            parser, fault = None, source.wrong_encoding if is_garbled(text) else _fault(error)
        while found:
            yield _as_record(found.pop(0), record_line or line)
            record_line = None
        # Between records, a comma before the closing bracket costs nothing.
        if fault and (record_line or text.strip(",]} \t\n")):
            yield Problem(fault, record_line or line)
            record_line = None
    try:
        if parser:
            parser.close()
    except ijson.JSONError:
        yield Problem("is not valid JSON: it ends too soon, so it may be cut short", line)
    else:
        if record_line:
            yield Problem("an object stands outside the file's list of runs", record_line)


def _parser(found: list[Any], start: re.Match[str]) -> Any:
    """One that has read up to the first record, and adds each record to `found`."""
    prefix = ".".join(filter(None, [start["key"], start["list"] and "item"]))
    parser = ijson.items_coro(found, prefix, multiple_values=True, use_float=True)
    # An empty piece would end the input.
    parser.send(f" {start[0]}".encode())
    return parser


def _fault(error: Exception) -> str:
    """The parser's later lines quote the file, which may hold a secret."""
    reason = str(error).splitlines()[0].rpartition("error: ")[2]
    return f"is not valid JSON: {reason.rstrip('.')}"


def _lines(file: TextIO, most_chars: int, line: int = 1) -> Iterator[tuple[int, str]]:
    """Numbered, and without Markdown's fences. A longer line comes in pieces."""
    while text := file.readline(most_chars):
        if not _FENCE.fullmatch(text):
            yield line, text
        line += text.endswith("\n")
