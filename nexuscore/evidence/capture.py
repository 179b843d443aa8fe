"""Keep the head, the tail and the errors of a stream of any length, in bounded memory."""

import string
from bisect import bisect_left
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import groupby, islice

from nexuscore.diagnosis import Rule, diagnose
from nexuscore.diagnosis.patterns import any_case
from nexuscore.evidence.truncate import Captured, cut_marker
from nexuscore.lazy import regex
from nexuscore.redaction import Redactor
from nexuscore.taxonomy import LOCAL_CLASSES
from nexuscore.text import plain_text

BLOCK_BYTES = 16 * 1024
"""Output is kept in blocks of this size. A shorter secret cannot be cut by a gap."""

_HEAD_BLOCKS = 32
_TAIL_BLOCKS = 64
# On each side of a passage: one block of context, and one to be spent on redaction.
_NEIGHBOURS = 2
_PASSAGES_PER_KIND = 4
_LINES_PER_BLOCK = 8
_HALF_LINE_BYTES = 300
_MAX_SEEN_ERRORS = 50_000
_MAX_SEEN_LINES = 5000

_ERROR_WORDS = [b"error", b"fail", b"fatal", b"exception", b"panic", b"denied", b"refused"]
_ERROR_WORDS += [b"invalid", b"limit", b"quota", b"too many", b"overload", b"timed out"]
_ANY_ERROR_WORD = any_case(*(word.decode() for word in _ERROR_WORDS))
_ERROR_PATTERNS = {word: regex(word + rb"[^\n]{0,48}") for word in _ERROR_WORDS}
# Lines that differ only in their numbers count as the same error.
_FOLD = bytes.maketrans(
    (string.ascii_uppercase + string.digits).encode(), (string.ascii_lowercase + "0" * 10).encode()
)

_Blocks = dict[int, bytes]


class Capture:
    """Keeps the head and the tail of a stream, and the passages between them that hold errors.

    Redacting all of a gigabyte would hold the command up. So the bytes are kept raw, in memory
    only, and `finish` redacts the few that are left.
    """

    def __init__(self, *, rules: Sequence[Rule] = ()) -> None:
        self._rules = rules
        self._count = 0
        self._head: _Blocks = {}
        self._leaving: deque[tuple[int, bytes]] = deque(maxlen=_NEIGHBOURS)
        self._tail: deque[tuple[int, bytes]] = deque()
        self._partial = b""
        self._errors_seen: set[bytes] = set()
        self._lines_seen: set[bytes] = set()
        # Separate budgets, so that a flood of warnings cannot push out an error that a rule knows.
        self._first: list[_Blocks] = []
        self._last: deque[_Blocks] = deque(maxlen=_PASSAGES_PER_KIND)
        self._recognised: deque[_Blocks] = deque(maxlen=_PASSAGES_PER_KIND)

    def feed(self, chunk: bytes) -> None:
        data = self._partial + chunk
        whole = len(data) - len(data) % BLOCK_BYTES
        for start in range(0, whole, BLOCK_BYTES):
            self._add(data[start : start + BLOCK_BYTES])
        self._partial = data[whole:]

    def finish(self, redact: Redactor = Redactor()) -> Captured:
        text, kept_until = "", 0
        for first, blocks in self._consecutive_blocks():
            last = first + len(blocks) - 1
            if first:
                text += "" if text.endswith("\n") else "\n"
                text += cut_marker((first + 1 - kept_until) * BLOCK_BYTES) + "\n"
            text += _clean_between_gaps(blocks, first > 0, last < self._count, redact)
            kept_until = last
        return Captured(text, first > 0, self._count * BLOCK_BYTES + len(self._partial))

    def _add(self, block: bytes) -> None:
        if self._count < _HEAD_BLOCKS:
            self._head[self._count] = block
        self._tail.append((self._count, block))
        self._count += 1
        if len(self._tail) > _TAIL_BLOCKS:
            self._keep_if_error()
            self._leaving.append(self._tail.popleft())

    def _keep_if_error(self) -> None:
        """Check the tail's oldest block, with enough of the next to finish its last line."""
        lines = self._new_error_lines(self._tail[0][1] + self._tail[1][1][:_HALF_LINE_BYTES])
        if not lines:
            return
        passage = dict([*self._leaving, *islice(self._tail, _NEIGHBOURS + 1)])
        if len(self._first) < _PASSAGES_PER_KIND:
            self._first.append(passage)
        text = plain_text(b"\n".join(lines).decode(errors="replace"))
        found = diagnose(stderr=text, rules=self._rules, rules_only=True)
        recognised = found.error_class not in LOCAL_CLASSES
        (self._recognised if recognised else self._last).append(passage)

    def _new_error_lines(self, data: bytes) -> list[bytes]:
        if not _ANY_ERROR_WORD.found_in(data.decode("latin-1")):
            return []
        folded = data.translate(_FOLD)
        # A flood mostly repeats its lines, and those need no second look.
        lines = set(folded.split(b"\n")) - self._lines_seen
        unread = b"\n".join(lines)
        patterns = (pattern for word, pattern in _ERROR_PATTERNS.items() if word in unread)
        errors = {error for pattern in patterns for error in pattern.findall(unread)}
        errors -= self._errors_seen
        for seen, most in (
            (self._errors_seen, _MAX_SEEN_ERRORS),
            (self._lines_seen, _MAX_SEEN_LINES),
        ):
            if len(seen) > most:
                seen.clear()
        self._errors_seen |= errors
        self._lines_seen.update(line for line in lines if len(line) < _HALF_LINE_BYTES)
        places = sorted(map(folded.find, errors))
        return list(dict.fromkeys(_line_at(data, place) for place in places))[-_LINES_PER_BLOCK:]

    def _consecutive_blocks(self) -> Iterator[tuple[int, list[bytes]]]:
        """Each run of consecutive blocks, with the index of its first."""
        kept = {**self._head, **dict(self._leaving), **dict(self._tail), self._count: self._partial}
        for passage in (*self._first, *self._last, *self._recognised):
            kept.update(passage)
        for _, run in groupby(enumerate(sorted(kept)), lambda pair: pair[1] - pair[0]):
            indexes = [index for _, index in run]
            yield indexes[0], [kept[index] for index in indexes]


def _line_at(data: bytes, place: int) -> bytes:
    before = data[max(0, place - _HALF_LINE_BYTES) : place].rpartition(b"\n")[2]
    return before + data[place : place + _HALF_LINE_BYTES].partition(b"\n")[0]


def _clean_between_gaps(
    blocks: list[bytes], gap_before: bool, gap_after: bool, redact: Redactor
) -> str:
    """The clean text of `blocks`, less any block that borders on a gap.

    Such a block may hold half a secret, which no rule would know. It still takes part in the
    redaction, so that a secret which reaches from it into the next block is seen whole.
    """

    def clean(part: list[bytes]) -> str:
        return Captured.of(b"".join(part).decode(errors="replace"), redact).text

    text = clean(blocks)
    start = _common_length(text, clean(blocks[:1])) if gap_before else 0
    end = _common_length(text, clean(blocks[:-1])) if gap_after else len(text)
    if gap_before:
        start = text.find("\n", start, start + _HALF_LINE_BYTES) + 1 or start
    if gap_after:
        end = text.rfind("\n", max(start, end - _HALF_LINE_BYTES), end) + 1 or end
    return text[start:end]


def _common_length(one: str, other: str) -> int:
    return bisect_left(range(len(other)), True, key=lambda at: not one.startswith(other[: at + 1]))
