"""Find secrets that a streamed answer spreads over several partial-message events."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import accumulate

from nexuscore.redaction.lazy import pattern
from nexuscore.redaction.markers import Secret

_LINE = pattern(r"[^\n]*+\n?")
_IS_DELTA = pattern(r'delta"(?:: ?(?:[{"]|true)|,)')
_PIECE = pattern(
    r'"(?:text|partial_json|thinking|content|delta|arguments)": ?"((?:[^"\\\n]++|\\.)*+)"'
)
# Several blocks, or several subagents, can be streaming at once.
_STREAM_ID = pattern(r'"(?:index|parent_tool_use_id|item_id)": ?[^,}]*+')
_BETWEEN_DELTAS = pattern(r'(?!(?:data: )?\{)|.{0,40}"type": ?"ping"')

_Span = tuple[int, int]


def split_secrets(text: str, find: Callable[[str], list[Secret]]) -> Iterator[Secret]:
    """The parts of each secret that `find` sees once the pieces of a message are joined."""
    for pieces in _messages(text)[0] if 'delta"' in text else ():
        offsets = [0, *accumulate(end - start for start, end in pieces)]
        # In quotes, so that the rules read it as the JSON string that it is.
        for secret in find('"' + "".join(text[start:end] for start, end in pieces) + '"'):
            first, last = secret.start - 1, secret.end - 1
            for place in range(max(0, bisect_right(offsets, first) - 1), len(pieces)):
                if offsets[place] >= last:
                    break
                (start, end), shift = pieces[place], pieces[place][0] - offsets[place]
                if start < end:
                    yield Secret(max(start, first + shift), min(end, last + shift), secret.kind)


def unfinished_from(text: str) -> int:
    """Where the events of a message begin that may go on after `text`; else its length."""
    return _messages(text)[1] if 'delta"' in text else len(text)


def _messages(text: str) -> tuple[list[list[_Span]], int]:
    messages: list[list[_Span]] = []
    streaming: dict[tuple[str, ...], list[_Span]] = defaultdict(list)
    since = len(text)
    for line in _LINE.finditer(text):
        if _IS_DELTA.search(line[0]) and (piece := _PIECE.search(text, *line.span())):
            streaming[tuple(_STREAM_ID.findall(line[0]))].append(piece.span(1))
            since = min(since, line.start())
        elif streaming and not _BETWEEN_DELTAS.match(line[0]):
            messages += streaming.values()
            streaming, since = defaultdict(list), len(text)
    return [*messages, *streaming.values()], since
