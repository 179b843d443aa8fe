"""Cuts a redacted log down to its head, its tail and the lines around the cause."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple, Self

from nexuscore.lazy import regex
from nexuscore.redaction import MARKER, Redactor, redact_sensitive_text
from nexuscore.text import plain_text

MAX_LOG_BYTES = 64 * 1024
CUT_MARKER = regex(r"^\[… ([\d,]+) bytes? cut …\]$", re.MULTILINE)

_REDACTION = regex(MARKER.pattern.encode())
_LONGEST_REDACTION = 64

Span = tuple[int, int]
# Room for the markers' numbers to grow.
_SPARE_BYTES = 32
_LONG_LINE_CHARS = 4096


class Excerpt(NamedTuple):
    text: str
    truncated: bool
    line: int | None
    """Where the kept line now is, counted from 1."""


def cut_marker(omitted_bytes: int) -> str:
    """The line, without its line end, that stands for what was cut."""
    return f"[… {omitted_bytes:,} {'byte' if omitted_bytes == 1 else 'bytes'} cut …]"


def cut(text: str, *, max_bytes: int = MAX_LOG_BYTES, keep_line: int | None = None) -> Excerpt:
    """At most `max_bytes` of already redacted `text`, markers included."""
    data = _encode(text)
    if keep_line is not None and not 1 <= keep_line <= data.count(b"\n") + 1:
        keep_line = None
    if len(data) <= max_bytes:
        return Excerpt(text, False, keep_line)

    kept = None if keep_line is None else _line_span(data, keep_line)
    markers_bytes = len(_encode(f"\n{cut_marker(len(data))}\n")) * (2 if kept else 1)
    if max_bytes < markers_bytes:
        raise ValueError(f"max_bytes is {max_bytes}, and marking the cut takes {markers_bytes}")
    budget = max_bytes - markers_bytes
    while True:
        excerpt = _join(data, _choose_spans(data, budget, kept), kept)
        excess = len(_encode(excerpt.text)) - max_bytes
        if excess <= 0:
            return excerpt
        budget = max(0, budget - excess)


def _choose_spans(data: bytes, budget: int, kept: Span | None) -> list[Span]:
    """The parts to keep, in order. The tail gets most, since that is where programs fail."""
    head = budget // 4
    if kept is None:
        spans = [(0, _end_before(data, head, 0))]
    else:
        start, end = _around(data, kept, budget // 4, budget // 2)
        spans = [(0, end)] if start <= head else [(0, _end_before(data, head, 0)), (start, end)]
    left = budget - sum(end - start for start, end in spans)
    if len(data) - left <= spans[-1][1]:
        # The tail reaches the kept lines, so it takes over their share.
        left += spans[-1][1] - spans[-1][0]
        floor = spans.pop()[0]
        return [*spans, (min(floor, _start_after(data, len(data) - left, len(data))), len(data))]
    return [*spans, (_start_after(data, len(data) - left, len(data)), len(data))]


def _around(data: bytes, line: Span, usual: int, most: int) -> Span:
    """A line with as much of its neighbours as `usual` allows, or its first `most` bytes."""
    start, end = line
    if end - start > most:
        return start, _end_before(data, start + most, start)
    margin = max(0, usual - (end - start)) // 2
    before = data.find(b"\n", max(0, start - margin - 1), start)
    after = data.rfind(b"\n", end, end + margin)
    return (start if before < 0 else before + 1), (end if after < 0 else after + 1)


def _line_span(data: bytes, number: int) -> Span:
    start = len(data) - len(data.split(b"\n", number - 1)[-1])
    return start, data.find(b"\n", start) + 1 or len(data)


def _end_before(data: bytes, limit: int, start: int) -> int:
    """Where a part should end: at a line end, unless that would waste half of its share."""
    return data.rfind(b"\n", (start + limit) // 2, limit) + 1 or _unbroken(data, limit)[0]


def _start_after(data: bytes, limit: int, end: int) -> int:
    return data.find(b"\n", limit - 1, (limit + end) // 2) + 1 or _unbroken(data, limit)[1]


def _unbroken(data: bytes, at: int) -> Span:
    """The redaction marker or character that a cut at `at` would break, else an empty span."""
    for match in _REDACTION.finditer(
        data, max(0, at - _LONGEST_REDACTION), at + _LONGEST_REDACTION
    ):
        if match.start() < at < match.end():
            return match.span()
    start = end = at
    while start < len(data) and data[start] & 0xC0 == 0x80:
        start -= 1
    while end < len(data) and data[end] & 0xC0 == 0x80:
        end += 1
    return start, end


def _join(data: bytes, spans: list[Span], kept: Span | None) -> Excerpt:
    text, line, position = "", None, 0
    for start, end in spans:
        if start > position:
            text += "\n" if text and not text.endswith("\n") else ""
            text += cut_marker(start - position) + "\n"
        if kept and start <= kept[0] <= end:
            line = text.count("\n") + data.count(b"\n", start, kept[0]) + 1
        part = data[start:end].decode(errors="surrogatepass")
        text += part
        position = end
    # Half a line can look like a secret though the whole did not, as `token=get_to` does.
    return Excerpt(redact_sensitive_text(text), True, line)


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


@dataclass(frozen=True)
class Captured:
    """A stream as plain, redacted text, in which any gaps are marked."""

    text: str
    has_gaps: bool
    original_bytes: int

    @classmethod
    def of(cls, raw: str, redact: Redactor = Redactor()) -> Self:
        text = redact(plain_text(raw))
        return cls(text, False, len(raw.encode(errors="replace")))

    def excerpt(self, line: int | None = None, cause: str = "") -> Excerpt:
        """The text cut to size, keeping `line` and, if that is very long, the `cause` in it."""
        text = self.text
        if line and cause and len(text.encode()) > MAX_LOG_BYTES:
            text, line = _starting_a_line(text, line, cause)
        if not self.has_gaps:
            return cut(text, keep_line=line)
        short = cut(text, max_bytes=MAX_LOG_BYTES - _SPARE_BYTES, keep_line=line)
        halves = zip(_halves(text, line), _halves(short.text, short.line), strict=True)
        return Excerpt("".join(_counting_gaps(*pair) for pair in halves), True, short.line)


def _halves(text: str, line: int | None) -> tuple[str, str]:
    rest = text.split("\n", (line or 1) - 1)[-1]
    return text[: len(text) - len(rest)], rest


def _starting_a_line(text: str, line: int, cause: str) -> tuple[str, int]:
    """Break a long line before the cause, since only the start of such a line is kept."""
    before, rest = _halves(text, line)
    column = rest.partition("\n")[0].rfind(cause)
    if column < _LONG_LINE_CHARS:
        return text, line
    return f"{before}{rest[:column]}\n{rest[column:]}", line + 1


def _counting_gaps(whole: str, short: str) -> str:
    """Make the marker of a cut count the gaps that were cut out with it."""
    gaps, marks = Counter(CUT_MARKER.findall(whole)), Counter(CUT_MARKER.findall(short))
    hidden = sum(int(number.replace(",", "")) for number in (gaps - marks).elements())
    for number in marks - gaps:
        amount = int(number.replace(",", ""))
        return short.replace(cut_marker(amount), cut_marker(amount + hidden), 1)
    return short
