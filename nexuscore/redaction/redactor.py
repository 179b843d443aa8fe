"""Redaction that also knows the exact values of some secrets."""

import codecs
import os
import traceback
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from nexuscore.redaction.credentials import environment_secrets
from nexuscore.redaction.data import redact_json
from nexuscore.redaction.text import StreamRedactor, redact_sensitive_text
from nexuscore.text import plain_text

_SHORTEST_SECRET_WORD = 4


@dataclass(frozen=True)
class Redactor:
    """Call it with a text, to get that text redacted."""

    secrets: tuple[str, ...] = field(default=(), repr=False)

    @classmethod
    def from_environment(cls, *others: Mapping[str, str] | None) -> Self:
        """One that knows the secrets in our environment, and in these `others`."""
        found = [each for env in (os.environ, *others) if env for each in environment_secrets(env)]
        return cls().knowing(*found, os.environ.get("NEXUS_TOKEN", "").strip())

    def knowing(self, *secrets: str) -> Self:
        return type(self)(tuple(sorted({*self.secrets, *secrets} - {""})))

    def __call__(self, text: str) -> str:
        return redact_sensitive_text(text, known_secrets=self.secrets)

    def json(self, value: Any) -> Any:
        return redact_json(value, known_secrets=self.secrets)

    def quoted_from(self, exception: BaseException, text: str) -> str:
        """Also masks the words that redaction finds in the traceback but would miss in `text`.

        A cause is joined onto one line, which hides a secret that YAML or INI spreads over two.
        """
        trace = plain_text("".join(traceback.format_exception(exception)))
        taken = _words(trace) - _words(self(trace))
        return self.knowing(*(taken & _words(self(text))))(text)


class ByteRedactor:
    """Redacts a stream of bytes, and leaves alone those that are not UTF-8."""

    def __init__(self, redactor: Redactor) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
        self._stream = StreamRedactor(redactor.secrets)

    def feed(self, chunk: bytes) -> bytes:
        return self._stream.feed(self._decoder.decode(chunk)).encode(errors="surrogateescape")

    def finish(self) -> bytes:
        text = self._stream.feed(self._decoder.decode(b"", final=True)) + self._stream.finish()
        return text.encode(errors="surrogateescape")

    def through(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        yield from map(self.feed, chunks)
        yield self.finish()


def _words(text: str) -> Counter[str]:
    words = text.replace("…", " ").split()
    return Counter(word for word in words if len(word) >= _SHORTEST_SECRET_WORD)
