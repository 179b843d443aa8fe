"""Redacts nested JSON-like data, where a key can give away its value."""

from collections.abc import Iterable, Mapping
from typing import Any

from nexuscore.redaction.markers import MARKER, marker
from nexuscore.redaction.names import Meaning, Trust, meaning_of
from nexuscore.redaction.text import redact_sensitive_text
from nexuscore.redaction.values import is_digest, is_secret


def redact_json(value: Any, *, known_secrets: Iterable[str] = ()) -> Any:
    """A copy of `value` with its strings and keys redacted, and what secret-looking keys hold."""
    return _redact(value, None, _Texts(tuple(known_secrets)))


class _Texts(dict[str, str]):
    """Each text with its redacted form. A list of records repeats its keys and many values."""

    def __init__(self, known: tuple[str, ...]) -> None:
        self.known = known

    def __missing__(self, text: str) -> str:
        return self.setdefault(text, redact_sensitive_text(text, known_secrets=self.known))


def _redact(value: Any, meaning: Meaning | None, texts: _Texts) -> Any:
    if isinstance(value, str):
        redacted = texts[value]
        return marker(meaning.kind) if meaning and _hides_secret(redacted, meaning) else redacted
    if isinstance(value, Mapping):
        return _redact_mapping(value, meaning, texts)
    if isinstance(value, list | tuple):
        return _redact_list(value, meaning, texts)
    if isinstance(value, int) and not isinstance(value, bool):
        if meaning and meaning.trust is Trust.STRONG and abs(value) >= 1000:
            return marker(meaning.kind)
        if texts.known and value.bit_length() < 256 and str(value) in texts.known:
            return texts[str(value)]
    return value


def _hides_secret(redacted: str, meaning: Meaning) -> bool:
    if MARKER.search(redacted):
        return meaning.trust is Trust.STRONG and not MARKER.fullmatch(redacted)
    if meaning.trust is Trust.HINT and is_digest(redacted[:256]):
        return False
    # A scheme, as in "Basic …", would make the whole read as a sentence.
    last_word = redacted.rpartition(" ")[2] if meaning.kind == "credential" else redacted
    return is_secret(last_word, meaning, is_data=True)


def _redact_mapping(
    mapping: Mapping[Any, Any], outer: Meaning | None, texts: _Texts
) -> dict[Any, Any]:
    inherited = outer and Meaning(outer.kind, Trust.HINT)
    result: dict[Any, Any] = {}
    for key, item in mapping.items():
        meaning = _meaning(key) or inherited
        if key in ("value", "Value"):
            name = mapping.get("name") or mapping.get("Name") or mapping.get("key")
            meaning = _meaning(name) or outer
        if outer and outer.kind == "cookie" and key != "name":
            meaning = outer
        safe_key = _redact(key, None, texts) if isinstance(key, str) else key
        # Two keys can become the same marker, and neither value may be lost.
        while safe_key != key and (safe_key in result or safe_key in mapping):
            safe_key = f"{safe_key} ({len(result) + 1})"
        result[safe_key] = _redact(item, meaning, texts)
    return result


def _redact_list(items: Any, outer: Meaning | None, texts: _Texts) -> list[Any]:
    """An item is named by a flag before it, or by the first of a pair such as a header."""
    result, meaning = [], outer
    for item in items:
        result.append(_redact(item, meaning, texts))
        is_name = isinstance(item, str) and (item.startswith("--") or len(items) == 2)
        meaning = (_meaning(item) if is_name and "=" not in item else None) or outer
    return result


def _meaning(name: object) -> Meaning | None:
    return meaning_of(name) if isinstance(name, str) and not MARKER.search(name) else None
