"""Redacts a text, whether it comes whole or in pieces."""

from collections.abc import Iterable

from nexuscore.redaction.deltas import unfinished_from
from nexuscore.redaction.known import spellings_of
from nexuscore.redaction.markers import Secret, marker
from nexuscore.redaction.multiline import Continuation
from nexuscore.redaction.scan import find_secrets, is_plainly_clean
from nexuscore.text import COLOUR

# A longer line is read through windows of this many characters, which overlap so that a secret on
# the edge of one lies whole in the next.
WINDOW = 256 * 1024
_OVERLAP = 16 * 1024
_LINE_CONTEXT = 512
_SHORT_TEXT = 200


def redact_sensitive_text(text: str, *, known_secrets: Iterable[str] = ()) -> str:
    """`text` with a `[REDACTED:kind]` marker in place of each secret, and every line in its place.

    `known_secrets` are removed wherever they stand, also when base64-, URL- or JSON-encoded.
    """
    if not known_secrets and len(text) < _SHORT_TEXT and is_plainly_clean(text):
        return text
    if len(text) < WINDOW:
        return _replace(text, find_secrets(text, _spellings(known_secrets))[0])
    redactor = StreamRedactor(known_secrets)
    return redactor.feed(text) + redactor.finish()


class StreamRedactor:
    """Gives what `redact_sensitive_text` would, however the text is split into pieces."""

    def __init__(self, known_secrets: Iterable[str] = ()) -> None:
        self._spellings = _spellings(known_secrets)
        self._held: list[str] = []
        self._held_length = 0
        self._context = ""
        self._continuation: Continuation | None = None

    def feed(self, text: str) -> str:
        """The lines that `text` completes, redacted. An unfinished line or message is held back."""
        self._held.append(text)
        self._held_length += len(text)
        if "\n" not in text and self._held_length < WINDOW:
            return ""
        text, position, output = "".join(self._held), 0, []
        while True:
            window = text[position : position + WINDOW]
            length = window.rfind("\n") + 1
            # A message whose events fill a whole window cannot be held back any longer.
            length = unfinished_from(window[:length]) or length * (len(window) == WINDOW)
            if length:
                output.append(self._redact_lines(window[:length]))
            elif len(window) == WINDOW:
                redacted, length = self._redact_window(window)
                output.append(redacted)
            else:
                self._held, self._held_length = [window], len(window)
                return "".join(output)
            position += length

    def finish(self) -> str:
        """What was held back, redacted."""
        rest, self._held, self._held_length = "".join(self._held), [], 0
        return self._redact_lines(rest)

    def _redact_lines(self, lines: str) -> str:
        secrets = self._find(lines)
        self._context = lines[-_LINE_CONTEXT:]
        return _replace(lines, secrets)

    def _redact_window(self, window: str) -> tuple[str, int]:
        """The first part of a long line, redacted, and how much of `window` that was."""
        secrets = self._find(window)
        length = WINDOW - _OVERLAP
        secrets = [secret for secret in secrets if secret.start < length]
        length = max(length, secrets[-1].end) if secrets else length
        if length < WINDOW:
            self._continuation = None
        self._context = window[length - _OVERLAP : length]
        return _replace(window[:length], secrets), length

    def _find(self, text: str) -> list[Secret]:
        offset = len(self._context)
        # Within a long line the context is searched too, since it may hold a secret's name.
        start = offset if self._continuation or self._context.endswith("\n") else 0
        secrets, self._continuation = find_secrets(
            self._context + text, self._spellings, start, self._continuation
        )
        moved = (secret.moved(-offset) for secret in secrets if secret.end > offset)
        return [secret._replace(start=max(0, secret.start)) for secret in moved]


def _spellings(known_secrets: Iterable[str]) -> tuple[str, ...]:
    secrets = (known_secrets,) if isinstance(known_secrets, str) else tuple(known_secrets)
    return spellings_of(secrets)


def _replace(text: str, secrets: list[Secret]) -> str:
    if not secrets:
        return text
    parts, position = [], 0
    for start, end, kind, quote, _ in secrets:
        # Colour codes from inside the secret stay, or a colour might never be turned off.
        colours = COLOUR.findall(text, start, end)[-1:]
        parts += [text[position:start], quote, marker(kind), quote, *colours]
        position = end
    return "".join([*parts, text[position:]])
