"""One stream of output, read as statements: an error with the lines that belong to it."""

import re
from bisect import bisect
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, compress, islice

from nexuscore.core.diagnosis import marks
from nexuscore.core.diagnosis.patterns import Pattern
from nexuscore.core.diagnosis.rule import recognise
from nexuscore.core.taxonomy import Stream

_PIECE_CHARS = 3000
_MAX_PIECES = 200
_LAST_LINES = 6
_MAX_STATEMENT_CHARS = 12_000
_MAX_STATEMENT_LINES = 300
_MAX_WRAPPED_LINES = 6

_COLOUR = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*\x07?|[(\\]B?)")
# What CI systems, Compose, exception groups and boxes put before every line.
_GUTTER = r"^(?:\d{4}-\d\d-\d\dT[\d:.]+Z |[\w.-]+[-_]\d+ +\| | *[|│┃](?: |$)| +\+ )"
_HAS_GUTTER = Pattern(_GUTTER)
_GUTTERS = re.compile(f"(?:{_GUTTER[1:]}){{1,3}}")

_APART = (marks.ERROR, marks.PROSE, marks.QUOTATION, marks.RETRYING, marks.RECOVERED)

Line = tuple[int, str]


@dataclass
class Statement:
    """An error's lines with their indexes, stack frames left out, and what it was raised from."""

    lines: list[Line]
    causes: list[list[Line]] = field(default_factory=list)
    last: int = 0


def text_of(lines: list[Line]) -> str:
    return "\n".join([line for _, line in lines])[:_MAX_STATEMENT_CHARS]


def plain(text: str) -> str:
    """`text` without colour codes, or lone surrogates, which no pattern can read."""
    if not text.isascii():
        text = text.encode(errors="replace").decode().removeprefix("\ufeff")
    return _COLOUR.sub("", text) if "\x1b" in text else text


def abridge(line: str) -> str:
    """A huge line's two ends, and the last piece between them that names a known error."""
    if len(line) <= 3 * _PIECE_CHARS:
        return line
    starts = range(len(line) - 2 * _PIECE_CHARS, 0, -_PIECE_CHARS * 9 // 10)
    pieces = (line[start : start + _PIECE_CHARS] for start in starts)
    suspects = islice(filter(marks.ERROR.found_in, pieces), _MAX_PIECES)
    middle = next(filter(recognise, suspects), "")
    return " … ".join((line[:_PIECE_CHARS], middle, line[-_PIECE_CHARS:]))


class Log:
    def __init__(self, text: str, stream: Stream | None) -> None:
        self.stream = stream
        self.text = plain(text).rstrip()
        self.raw = self.text.split("\n")
        self._cleaned: dict[int, str] = {}

    def __len__(self) -> int:
        return len(self.raw)

    def __getitem__(self, index: int) -> str:
        """A line as a terminal would leave it, without its gutter. Past either end, nothing."""
        line = self._cleaned.get(index)
        if line is None:
            line = self._cleaned[index] = abridge(self.whole_line(index))
        return line

    def whole_line(self, index: int) -> str:
        if not 0 <= index < len(self.raw):
            return ""
        line = self.raw[index].rstrip()
        if "\r" in line:
            parts = line.split("\r")
            line = next(filter(marks.ERROR.found_in, reversed(parts)), parts[-1])
        if _HAS_GUTTER.found_in(line):
            line = _GUTTERS.sub("", line, count=1) if _GUTTERS.match(line) else line
            line = line.rstrip(" │┃")
        return line

    def suspects(self) -> Iterator[int]:
        """The lines that deserve a closer look, last first."""
        indexes = range(len(self) - 1, -1, -1)
        sieved = map(marks.SUSPECT.found_in, islice(reversed(self.raw), _LAST_LINES, None))
        return chain(indexes[:_LAST_LINES], compress(indexes[_LAST_LINES:], sieved))

    def in_code_fence(self, index: int) -> bool:
        position = bisect(self._fences, index)
        return position % 2 == 1 and position < len(self._fences)

    @cached_property
    def _fences(self) -> list[int]:
        lines = self.raw if "```" in self.text else ()
        return [index for index, line in enumerate(lines) if line.lstrip().startswith("```")]

    def margin_above(self, index: int) -> int:
        """The nearest line, from `index` up, that is not the body of another."""
        for above in range(index, max(index - _MAX_STATEMENT_LINES, -1), -1):
            line = self[above]
            if line in ("{", "[") or (line and not marks.BODY.found_in(line)):
                return above
        return index

    def head_of(self, index: int) -> int:
        """The error that this line continues, or the line itself."""
        margin = self.margin_above(index)
        near_margin = range(margin, max(margin - _MAX_WRAPPED_LINES, -1), -1)
        # A terminal interface indents the error too, and what it wraps further still.
        indent = _indent(self[index])
        outer = range(index - 1, max(index - _MAX_WRAPPED_LINES, -1), -1)
        for heads in (
            (above for above in near_margin if not marks.BODY.found_in(self[above])),
            (above for above in outer if _indent(self[above]) < indent),
        ):
            head = next((above for above in heads if marks.ERROR.found_in(self[above])), None)
            if head == index:
                break
            if head is None or marks.MINOR.found_in(self[head]):
                continue
            if self.statement(head).last >= index:
                return head
        return index

    def statement(self, head: int) -> Statement:
        parts: list[list[Line]] = [[(head, self[head])]]
        last, wrapped, indent = head, 0, _indent(self[head])
        for index in range(head + 1, min(head + _MAX_STATEMENT_LINES, len(self))):
            line = self[index]
            if not line:
                continue
            if marks.FRAME.found_in(line):
                last, wrapped = index, _MAX_WRAPPED_LINES
                continue
            if line[0].isspace() and _indent(line) <= indent and marks.ERROR.found_in(line):
                break
            if not marks.BODY.found_in(line):
                wrapped += 1
                if wrapped > _MAX_WRAPPED_LINES or not self._wraps(last, index):
                    break
            elif marks.CAUSED_BY.found_in(line):
                parts.append([])
            last = index
            if not marks.SOURCE.found_in(line):
                parts[-1].append((index, line))
        return Statement(parts[0], [part for part in parts[1:] if part], last)

    def _wraps(self, previous: int, index: int) -> bool:
        """Whether an unindented line carries on the message above it."""
        line, before = self[index], self[previous]
        if marks.NEW_RECORD.found_in(line):
            return False
        if before.endswith(":"):
            return True
        if previous < index - 1:
            return before.startswith("Parameter: ")  # .NET leaves a gap before the message.
        return not any(mark.found_in(line) for mark in _APART)

    def raised_from(self, head: int) -> Iterator[list[Line]]:
        """The exceptions that led to a Python one, nearest first."""
        for _ in range(8):
            top = self.margin_above(head - 1)
            link = self[top - 2] or self[top - 1]
            if not link.startswith(("The above exception", "During handling")):
                return
            end = self.margin_above(top - 3)
            above = range(end, max(end - 4 * _MAX_WRAPPED_LINES, -1), -1)
            head = next((i for i in above if marks.EXCEPTION.found_in(self[i])), end)
            yield self.statement(head).lines

    def exception_under(self, traceback: int) -> int:
        """The line that ends a Python traceback."""
        below = range(traceback + 1, min(traceback + _MAX_STATEMENT_LINES, len(self)))
        return next((i for i in below if self[i][:1].isalpha()), traceback)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
