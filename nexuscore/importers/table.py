"""CSV as people and spreadsheets save it: a run to a row, a report's fields as columns."""

import csv
import json
import re
import unicodedata
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from decimal import Decimal
from typing import Any, TextIO

from pydantic import TypeAdapter, ValidationError

from nexuscore.importers.source import Item, Note, Problem, Record, Source, Unreadable, is_garbled
from nexuscore.importers.values import (
    Ambiguous,
    DateOrder,
    DecimalMark,
    number_readings,
    read_number,
    read_time,
    time_readings,
)
from nexuscore.reporting.packing import Document
from nexuscore.reporting.wire import MAX_BODY_BYTES, Report

NAME = "CSV"

_SEPARATORS = ",;\t|"
_TIMES = ("started_at", "finished_at")
_FRACTIONS = ("cost_usd", "duration_s", "heartbeat_s")
_COUNTS = (
    *(name for name in Report.model_fields if name.endswith("_tokens")),
    *("pr_number", "files_changed", "turns", "internal_retries", "retry_count", "revision"),
)
_JSON = ("labels", "details", "attempts")
_FLAGS = ("cost_estimated", "imported", "verified")
_CLASSES = ("last_error_class", "failure_class")
_NOT_TEXT = {*_TIMES, *_FRACTIONS, *_COUNTS, *_JSON, *_FLAGS, *_CLASSES, "warnings"}
_FIELDS = {
    name.replace("_", ""): name
    for name in (*Report.model_fields, *_FRACTIONS, *_COUNTS, *_CLASSES, "error_summary", "outcome")
} | {"cause": "error_summary"}
_NESTED = re.compile(r"(label|detail)s?\s*\.(.+)", re.IGNORECASE)

_NO_TEXT = {"", "NULL", "N/A", "#N/A", "NaN", "\\N"}
_NO_VALUE = {"-", "–", "—", "n/a", "na", "nan", "nat", "null", "none"}
_TOTAL = re.compile(
    r"((grand |sub)?totals?|sum(me)?|average)(?![\w/-])|gesamt|[合総小]計|平均", re.I
)
_ROUNDED_ID = re.compile(r"\d([.,]\d+)?E\+\d+", re.IGNORECASE)
# How a spreadsheet is told that a cell is text: `'=1+1`, or `="007"`.
_GUARDED = re.compile(r"""'(\s*[=+\-@＝＋－＠].*)|="(.*)\"""", re.DOTALL)
_DOLLARS = re.compile(r"US\s?\$|USD|[$＄]", re.IGNORECASE)
_BOOLEAN = TypeAdapter(bool)

_Row = tuple[int, list[str]]


@dataclass
class _Layout:
    separator: str
    header_line: int
    headings: list[str]
    columns: list[str] = field(init=False)

    def __post_init__(self) -> None:
        self.columns = [_column(heading) for heading in self.headings]

    def cells(self, row: list[str]) -> dict[str, str]:
        pairs = zip(self.columns, map(_unguarded, row), strict=False)
        return {column: cell for column, cell in pairs if not _is_blank(column, cell)}


@dataclass
class _Conventions:
    """The file's date order and decimal mark, for cells that are ambiguous alone."""

    orders: set[DateOrder]
    mark: DecimalMark | None


def recognises(source: Source) -> bool:
    is_named = not source.folder and source.path.suffix.lower() in (".csv", ".tsv")
    return is_named or _layout(source) is not None


def read(source: Source) -> Iterator[Item]:
    if not (layout := _layout(source)):
        missing = "has no header row with the columns run_id and status"
        raise Unreadable(source.wrong_encoding if source.looks_misread else missing)
    yield from _check_header(layout, source)
    conventions = _conventions(source, layout)
    unsettled: Counter[str] = Counter()
    for row in _rows(source, layout):
        try:
            yield row if isinstance(row, Problem) else _item(row, layout, conventions)
        except Ambiguous as doubt:
            assert not isinstance(row, Problem)
            unsettled[doubt.flag] += 1
            if unsettled[doubt.flag] == 1:
                yield Problem(str(doubt), row[0])
    for flag, count in unsettled.items():
        if count > 1:
            yield Problem(f"{count:,} rows in all were left out for want of {flag}")


def _layout(source: Source) -> _Layout | None:
    """The header is the first line that names `run_id` and `status`, with any separator."""
    lines = source.head.split("\n")
    stated = re.match(r'"?sep=(.)', lines[0], re.IGNORECASE)
    for number, line in enumerate(lines, 1):
        for separator in stated[1] if stated else _SEPARATORS:
            with suppress(csv.Error, ValueError):
                headings = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
                if {"run_id", "status"} <= set(map(_column, headings)):
                    return _Layout(separator, number, [heading.strip() for heading in headings])
    return None


def _column(heading: str) -> str:
    if nested := _NESTED.fullmatch(heading.strip()):
        return f"{nested[1].lower()}s.{nested[2].strip()}"
    letters = re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", heading).lower())
    return _FIELDS.get(letters, heading.strip())


def _check_header(layout: _Layout, source: Source) -> Iterator[Note]:
    if is_garbled("".join(layout.headings)):
        raise Unreadable(source.wrong_encoding, layout.header_line)
    named = [column for column in layout.columns if column]
    if twice := [column for column, count in Counter(named).items() if count > 1]:
        raise Unreadable(f"has more than one column for {twice[0]}", layout.header_line)
    if unknown := [c for c in named if c not in _FIELDS.values() and not _NESTED.fullmatch(c)]:
        message = f"no field of a report, so kept under details: {', '.join(unknown)}"
        yield Note(message, layout.header_line)


def _rows(source: Source, layout: _Layout) -> Iterator[_Row | Problem]:
    """The rows below the header that hold anything, each with the line on which it starts."""
    with source.text() as file:
        for _ in range(layout.header_line):
            file.readline()
        for line, row in _split(file, layout.separator, first_line=layout.header_line + 1):
            if row is None:
                yield Problem("has a quotation mark that is not closed", line)
            elif is_garbled("".join(row)):
                yield Problem(source.wrong_encoding, line)
            elif any(cell.strip() for cell in row) and [c.strip() for c in row] != layout.headings:
                yield line, row


def _split(
    file: TextIO, separator: str, *, first_line: int
) -> Iterator[tuple[int, list[str] | None]]:
    """A stray quotation mark costs its own line, and not the rows that it would swallow."""
    csv.field_size_limit(MAX_BODY_BYTES)
    again: deque[str] = deque()
    taken: list[str] = []

    def lines() -> Iterator[str]:
        while text := again.popleft() if again else file.readline():
            taken.append(text)
            yield text

    def parse(texts: Any, *, strict: bool) -> list[str] | None:
        reader = csv.reader(texts, delimiter=separator, skipinitialspace=True, strict=strict)
        return next(reader, None)

    line = first_line
    while True:
        try:
            if (row := parse(lines(), strict=True)) is None:
                return
        except csv.Error:
            again.extendleft(reversed(taken[1:]))
            del taken[1:]
            # Blanks after a closing mark are no reason to refuse a row.
            row = None if taken[0].count('"') % 2 else parse(taken, strict=False)
        yield line, row
        line += len(taken)
        taken.clear()


def _conventions(source: Source, layout: _Layout) -> _Conventions:
    """One 13/01/2026 settles every date, and one 0,5 every number, unless others contradict it."""
    orders, marks, dotted = set(DateOrder), set(DecimalMark), True
    for row in _rows(source, layout):
        for column, cell in ({} if isinstance(row, Problem) else layout.cells(row[1])).items():
            if column in _TIMES:
                orders &= time_readings(cell).keys() or orders
                dotted &= not re.search(r"(?<![\d/-])\d\d?([/-])\d\d?\1\d", cell)
            elif column in _FRACTIONS or column in _COUNTS:
                marks &= number_readings(_DOLLARS.sub("", cell)).keys() or marks
    if dotted and orders == {DateOrder.DMY, DateOrder.MDY}:
        # With dots, as in 03.04.2026, the day always comes first.
        orders = {DateOrder.DMY}
    if len(marks) == 2 and layout.separator == ",":
        marks = {DecimalMark.POINT}
    options = source.options
    return _Conventions(
        {options.date_order} if options.date_order else orders,
        options.decimal or (marks.pop() if len(marks) == 1 else None),
    )


def _item(row: _Row, layout: _Layout, conventions: _Conventions) -> Item:
    line, texts = row
    cells = layout.cells(texts)
    first = next(text for text in texts if text.strip()).strip()
    if not cells.get("status", "").replace("_", "").isalpha() or "run_id" not in cells:
        if _TOTAL.match(first):
            return Note("passed over a row of totals", line)
        if first.startswith(("#", "```")) and "status" not in cells:
            return Note("passed over a comment", line)
    if any(text.strip() for text in texts[len(layout.columns) :]):
        hint = f"a value that holds {layout.separator!r} needs quotation marks"
        return Problem(f"has more cells than the header has columns; {hint}", line)
    try:
        return Record(_report(cells, conventions), line)
    except Ambiguous:
        raise
    except ValueError as error:
        return Problem(str(error), line)


def _report(cells: dict[str, str], conventions: _Conventions) -> Document:
    # A column without a heading is a row number or a margin. The outcome follows from the status.
    report = {
        c: _read_cell(c, cell, conventions) for c, cell in cells.items() if c not in ("", "outcome")
    }
    for column in list(report):
        if _NESTED.fullmatch(column):
            parent, _, name = column.partition(".")
            report[parent] = report.get(parent, {}) | {name: report.pop(column)}
    if "started_at" in report and (seconds := report.pop("duration_s", None)) is not None:
        report.setdefault("finished_at", report["started_at"] + timedelta(seconds=seconds))
    return report


def _read_cell(column: str, cell: str, conventions: _Conventions) -> Any:
    try:
        return _value(column, cell, conventions)
    except ValueError as error:
        # Only a short cell is quoted: half of a long one could be half of a secret.
        error.args = (f"{column}: {cell if len(cell) < 60 else 'the value'} {error}",)
        raise


def _value(column: str, cell: str, conventions: _Conventions) -> Any:
    if column in _TIMES:
        return read_time(cell, conventions.orders)
    if column in _COUNTS:
        return _count(cell.removeprefix("#"), conventions.mark)
    if column in _FRACTIONS:
        return float(_amount(cell, conventions.mark))
    if column in _JSON:
        return _json(cell, list if column == "attempts" else dict)
    if column in _FLAGS:
        return _flag(cell)
    if column == "warnings":
        return re.findall(r"\w+", cell.lower())
    if column in ("run_id", "commit") and _ROUNDED_ID.fullmatch(cell):
        raise ValueError(
            "was rounded by a spreadsheet; format the column as text and fill it again"
        )
    if column == "status" or column in _CLASSES:
        return re.sub(r"[\s-]+", "_", unicodedata.normalize("NFKC", cell))
    return cell


def _count(cell: str, mark: DecimalMark | None) -> int:
    """Of 1234 and 1.234, only one can be a count."""
    whole = {m: n for m, n in number_readings(cell).items() if n == n.to_integral_value()}
    if not whole:
        raise ValueError("is not a whole number")
    return int(whole[mark] if mark in whole else max(whole.values()))


def _amount(cell: str, mark: DecimalMark | None) -> Decimal:
    cell = _DOLLARS.sub("", cell)
    if any(unicodedata.category(character) == "Sc" or character == "円" for character in cell):
        raise ValueError("is not in US dollars, and Nexus converts no currency")
    if not 0 <= (amount := read_number(cell, mark)) <= 10**9:
        raise ValueError("is out of range")
    return amount


def _flag(cell: str) -> bool:
    try:
        return _BOOLEAN.validate_python(unicodedata.normalize("NFKC", cell))
    except ValidationError:
        raise ValueError("is neither true nor false") from None


def _json(cell: str, kind: type) -> Any:
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(cell), kind):
            return value
    raise ValueError(f"is not a JSON {'list' if kind is list else 'object'}")


def _unguarded(cell: str) -> str:
    guarded = _GUARDED.fullmatch(cell := cell.strip())
    return (guarded[1] or guarded[2]) if guarded else cell


def _is_blank(column: str, cell: str) -> bool:
    return cell in _NO_TEXT or (column in _NOT_TEXT and cell.lower() in _NO_VALUE)
