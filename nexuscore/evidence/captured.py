"""What was kept of a stream, and the excerpt of it that is stored."""

from collections import Counter
from dataclasses import dataclass

from nexuscore.evidence.truncate import CUT_MARKER, MAX_LOG_BYTES, Excerpt, cut, cut_marker

# Room for the markers' numbers to grow.
_SPARE_BYTES = 32
_LONG_LINE_CHARS = 4096


@dataclass(frozen=True)
class Captured:
    """A stream as plain, redacted text, in which any gaps are marked."""

    text: str
    has_gaps: bool
    original_bytes: int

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
