"""One stream of output, read as statements: an error with the lines that belong to it."""

from bisect import bisect
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, compress, islice

from nexuscore.diagnosis import line_types
from nexuscore.diagnosis.patterns import Pattern, any_case
from nexuscore.diagnosis.rule import recognise
from nexuscore.lazy import regex
from nexuscore.taxonomy import Stream
from nexuscore.text import without_escapes

_PIECE_CHARS = 3000
_MAX_PIECES = 200
_LAST_LINES = 6
_MAX_STATEMENT_CHARS = 12_000
_MAX_STATEMENT_LINES = 3000  # Node prints an HTTP error with its whole socket.
_DUMP_LINES = 100
_SHORT_LINES = 60
_MAX_WRAPPED_LINES = 6
_NARROWEST_TERMINAL = 40
_USUAL_TERMINAL = 70
_ENDINGS = tuple(".!?'\")]}")
_NEW_SENTENCE = Pattern(r"^[A-Z][a-z]+\b")

# What stands before every line, and is not the program's own.
_GUTTER = "|".join(
    (
        # GitHub Actions (with the job and step, from gh), then Kubernetes and GitLab.
        r"(?:[^\t]+\t[^\t]+\t)?\d{4}-\d\d-\d\dT[\d:.]+Z(?: std(?:out|err) [FP]| \d\d[OE])?(?: |$)",
        r"(?:\[\d{4}-\d\d-\d\dT[\d:.]+Z\]|#\d+ \d+\.\d+)(?: |$)",  # Jenkins, BuildKit
        r"(?:[\w.-]+[-_]\d+ +|\d+\|[\w.-]+ *)\|(?: |$)",  # Compose, pm2
        r"\[(?:pod/[\w./-]+|\d)\](?: |$)",  # kubectl, concurrently
        r"[a-z@][\w@/-]*:[a-z][\w-]*:(?: |$)",  # Turborepo
        r"\w{3} [ \d]\d [\d:]{8} \S+ [\w.-]+\[\d+\]:(?: |$)",  # The journal
        r" *[|│┃](?: |$)| +\+ ",  # Boxes and exception groups
        r"<ref \*\d+> ",  # Node, before an error that refers to itself
    )
)
_HAS_GUTTER = Pattern(f"^(?:{_GUTTER})")
_GUTTERS = regex(f"(?:{_GUTTER}){{1,3}}")
# In a dump of a whole client or response, the fields that describe the error.
_TELLING_FIELD = any_case(
    r"^\W*(message|code|type|status\w*|reason|detail|error|\w*body|retry.?after\S*)\W"
)

_APART = (
    line_types.ERROR,
    line_types.PROSE,
    line_types.QUOTATION,
    line_types.RETRYING,
    line_types.RECOVERED,
)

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
    return without_escapes(text)


def abridge(line: str) -> str:
    """A huge line's two ends, and the last piece between them that names a known error."""
    if len(line) <= 3 * _PIECE_CHARS:
        return line
    starts = range(len(line) - 2 * _PIECE_CHARS, 0, -_PIECE_CHARS * 9 // 10)
    pieces = (line[start : start + _PIECE_CHARS] for start in starts)
    suspects = islice(filter(line_types.ERROR.found_in, pieces), _MAX_PIECES)
    middle = next(filter(recognise, suspects), "")
    return " … ".join((line[:_PIECE_CHARS], middle, line[-_PIECE_CHARS:]))


class Log:
    def __init__(self, text: str, stream: Stream | None) -> None:
        self.stream = stream
        self.text = plain(text).rstrip()
        self.raw = self.text.split("\n")
        self._cleaned: dict[int, str] = {}
        self._margins: dict[int, int] = {}

    def __len__(self) -> int:
        return len(self.raw)

    def __getitem__(self, index: int) -> str:
        """A line as a terminal would leave it, without its gutter. Past either end, nothing."""
        line = self._cleaned.get(index)
        if line is None:
            line = self._cleaned[index] = abridge(self.whole_line(index))
        return line

    def between(self, start: int, end: int) -> list[str]:
        return [self[index] for index in range(max(start, 0), min(end, len(self)))]

    def whole_line(self, index: int) -> str:
        if not 0 <= index < len(self.raw):
            return ""
        line = self.raw[index].rstrip()
        if "\r" in line:
            parts = line.split("\r")
            line = next(filter(line_types.ERROR.found_in, reversed(parts)), parts[-1])
        if _HAS_GUTTER.found_in(line):
            line = _GUTTERS.sub("", line, count=1) if _GUTTERS.match(line) else line
            line = line.rstrip(" │┃")
        return line.removeprefix("data: ") if line.startswith('data: {"') else line

    def suspects(self) -> Iterator[int]:
        """The lines that deserve a closer look, last first."""
        indexes = range(len(self) - 1, -1, -1)
        sieved = map(line_types.SUSPECT.found_in, islice(reversed(self.raw), _LAST_LINES, None))
        return chain(indexes[:_LAST_LINES], compress(indexes[_LAST_LINES:], sieved))

    def is_quoted(self, index: int) -> bool:
        """Whether a line is inside a code fence, or is a change in a diff."""
        position = bisect(self._fences, index)
        if position % 2 == 1 and position < len(self._fences):
            return True
        above = (self[i] for i in range(index, max(index - _DUMP_LINES, -1), -1))
        headers = (line for line in above if line[:1] not in " +-")
        return self[index].startswith(("+", "-")) and next(headers, "").startswith("@@ ")

    @cached_property
    def _fences(self) -> list[int]:
        lines = self.raw if "```" in self.text else ()
        marked = (index for index, line in enumerate(lines) if "```" in line)
        return [index for index in marked if self[index].lstrip().startswith("```")]

    def margin_above(self, index: int) -> int:
        """The nearest line, from `index` up, that is not the body of another."""
        if index not in self._margins:
            above = range(index, max(index - _MAX_STATEMENT_LINES, -1), -1)
            margin = next(filter(self._is_margin, above), None)
            for each in above if margin is None else range(margin, index + 1):
                self._margins[each] = each if margin is None else margin
        return self._margins.get(index, index)

    def _is_margin(self, index: int) -> bool:
        line = self[index]
        return line in ("{", "[") or bool(line and not line_types.BODY.found_in(line))

    def leading_to(self, head: int) -> str:
        """The traceback that ends in this line, or else the few lines before it."""
        first = max(min(self.margin_above(head - 1), head - 3), head - _SHORT_LINES)
        return "\n".join([line[:200] for line in self.between(first, head)])

    def head_of(self, index: int) -> int:
        """The error that this line continues, or the line itself."""
        margin = self.margin_above(index)
        near_margin = range(margin, max(margin - _MAX_WRAPPED_LINES, -1), -1)
        # A terminal interface indents the error too, and what it wraps further still.
        indent = _indent(self[index])
        outer = range(index - 1, max(index - _MAX_WRAPPED_LINES, -1), -1)
        for heads in (
            (above for above in near_margin if not line_types.BODY.found_in(self[above])),
            (above for above in outer if _indent(self[above]) < indent),
        ):
            head = next((above for above in heads if line_types.ERROR.found_in(self[above])), None)
            if head == index:
                break
            if head is None or line_types.MINOR.found_in(self[head]):
                continue
            if self.statement(head).last >= index:
                return head
        return index

    def statement(self, head: int) -> Statement:
        parts: list[list[Line]] = [[(head, self[head])]]
        last, wrapped, indent = head, 0, _indent(self[head])
        # Only an error brings a dump. Reading far below every line would take quadratic time.
        most = (
            _MAX_STATEMENT_LINES
            if not indent and line_types.ERROR.found_in(self[head])
            else _SHORT_LINES
        )
        for index in range(head + 1, min(head + most, len(self))):
            line = self[index]
            if not line:
                continue
            if line_types.FRAME.found_in(line):
                last, wrapped = index, _MAX_WRAPPED_LINES
                continue
            if line[0].isspace() and _indent(line) <= indent and line_types.ERROR.found_in(line):
                break
            if not line_types.BODY.found_in(line):
                wrapped += 1
                if wrapped > _MAX_WRAPPED_LINES or not self._wraps(head, last, index):
                    break
            elif line_types.CAUSED_BY.found_in(line):
                parts.append([])
            last = index
            dumped = index - head > _DUMP_LINES and parts[-1] and not _TELLING_FIELD.found_in(line)
            if not (
                dumped or line_types.SOURCE.found_in(line) or line_types.REQUEST.found_in(line)
            ):
                parts[-1].append((index, line))
        return Statement(parts[0], [part for part in parts[1:] if part], last)

    def _wraps(self, head: int, previous: int, index: int) -> bool:
        """Whether an unindented line carries on the message above it."""
        line, before = self[index], self[previous]
        if line_types.NEW_RECORD.found_in(line):
            return False
        if before.endswith(":"):
            return True
        if previous < index - 1:
            return before.startswith("Parameter: ")  # .NET leaves a gap before the message.
        if len(before) < _NARROWEST_TERMINAL and not line_types.EXCEPTION.found_in(self[head]):
            return False
        if any(mark.found_in(line) for mark in _APART):
            return False
        # A new sentence belongs to the message only if something shows that more was to come.
        is_open = self.raw[previous].endswith((" ", ",")) or _has_open_bracket(self[head])
        is_wide = len(before) >= _USUAL_TERMINAL and not before.endswith(_ENDINGS)
        is_heading = line.endswith(":") or self[index + 1].startswith(" ")
        return not _NEW_SENTENCE.found_in(line) or is_open or is_wide or is_heading

    def raised_from(self, head: int, *, directly: bool = False) -> Iterator[list[Line]]:
        """The exceptions that led to a Python one, nearest first. `directly` means by `from`."""
        links = ("The above exception",) if directly else ("The above exception", "During handling")
        for _ in range(8):
            top = self.margin_above(head - 1)
            link = self[top - 2] or self[top - 1]
            if not link.startswith(links):
                return
            end = self.margin_above(top - 3)
            above = range(end, max(end - 4 * _MAX_WRAPPED_LINES, -1), -1)
            head = next((i for i in above if line_types.EXCEPTION.found_in(self[i])), end)
            yield self.statement(head).lines

    def exception_under(self, traceback: int) -> int:
        """The line that ends a Python traceback."""
        below = range(traceback + 1, min(traceback + _MAX_STATEMENT_LINES, len(self)))
        return next((i for i in below if self[i][:1].isalpha()), traceback)


def _has_open_bracket(line: str) -> bool:
    return sum(map(line.count, "([{")) > sum(map(line.count, ")]}"))


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
