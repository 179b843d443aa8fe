"""Detect keys of unlisted providers, by their length and randomness."""

import base64

from nexuscore.redaction.lazy import pattern
from nexuscore.redaction.markers import Secret
from nexuscore.redaction.names import words_of
from nexuscore.redaction.randomness import HEX, UUID, looks_random, mixes_cases

KIND = "possible_key"

# A prefix that ends in one of these says that a key follows, whoever issued it.
_KEY_PREFIX = pattern(
    r"(?:key|token|tok|tkn|secret|(?<![ai])sk|pka)$|^(?:api|ak|rk|pat|oat|live|priv|access|auth)$"
)
_ID_LABELS = """
    id ids uid uuid guid sha sha1 sha224 sha256 sha384 sha512 md5 h1 hash digest checksum integrity
    etag fingerprint nonce cursor signature version revision commit trace span request public pub
    cache idempotency page continuation boundary base64 kid cid ray address wamid
    gclid fbclid next
"""
_ID_PREFIXES = """
    req msg message toolu srvtoolu mcptoolu call chatcmpl cmpl resp rs fc ws gen run thread asst
    step file batch msgbatch org proj user acct cus sub evt pi ch cs vs ft ftjob job task session
    conv container cntr item event pk publishable build deployment dpl prj tmp txn tx order ref
    blob img image layer main wf doc obj node temp fix dev prod app log lock pod row part
"""
_LABELS = frozenset(_ID_LABELS.split())
_PREFIXES = _LABELS | frozenset(_ID_PREFIXES.split())

_PREFIX = pattern(r"(?:(?:[a-z][a-z0-9]{0,11}|[A-Z][A-Z0-9]{1,11}|[A-Z][a-z]{1,11})[_-]){1,3}+")
_UNBROKEN = pattern(r"[A-Za-z0-9]{12}")
_AWS_STYLE = pattern(r"(?<![\w+/.\\@%$-])[A-Za-z0-9+/]{40}(?![\w+/=@-]|\.\w)")
_IN_PATH_OR_BLOB = pattern(r"(?<=[/\\@%$])|[\w-]*+(?:[+/@=]|\\/|\.[a-z0-9]{1,5}\b)")
_AFTER_BASE64_LINE = pattern(r"[A-Za-z0-9+/]{60}\r*\n[ \t]*\Z")
_IN_BASE64_BLOCK = pattern(r"(?:[A-Za-z0-9+/]{60}|-----)\r*\n.*\Z")
_ENVIRONMENT = pattern(r"[a-z]{2,8}_(?:live|test|prod)_")
_FURTHER_PARTS = pattern(r"(?:[.:][A-Za-z0-9]{16}[\w-]*+)++")
_MIME_LINE_LENGTH = 76
_LONGEST = 512


def guess_key(text: str, start: int, end: int) -> Secret | None:
    """The word from `start` to `end`, or the base64 around it, if that is probably a key."""
    if end - start > _LONGEST:
        return None
    if _IN_PATH_OR_BLOB.match(text, start):
        around = _AWS_STYLE.search(text, max(0, start - 24), start + 42)
        if not around or around.end() < end or not _is_generated(around[0]):
            return None
        start, end = around.span()
    elif not _is_key(text[start:end], before=text[max(0, start - 160) : start]):
        return None
    if _is_labelled_id(text, start) or _continues_base64(text, start, end):
        return None
    further = _FURTHER_PARTS.match(text, end)
    return Secret(start, further.end() if further else end, KIND)


def is_id(word: str) -> bool:
    return bool(UUID.match(word)) or has_id_prefix(word)


def has_id_prefix(word: str) -> bool:
    prefix = _PREFIX.match(word)
    words = words_of(prefix[0]) if prefix else []
    if not _LABELS.isdisjoint(words):
        return True
    return bool(words) and words[0] in _PREFIXES and words[-1] not in ("secret", "key", "token")


def _is_key(word: str, *, before: str) -> bool:
    if word.isalnum():
        return _is_bare_key(word, before)
    # Dashes open a flag or the boundary in a form's body, and W/" opens an ETag.
    if is_id(word) or word.startswith("--") or before.rstrip('\\"').endswith("W/"):
        return False
    match = _PREFIX.match(word)
    prefix = match[0] if match else ""
    body = word.removeprefix(prefix)
    says_key = any(map(_KEY_PREFIX.search, words_of(prefix))) and len(body) >= 20
    if says_key or (_ENVIRONMENT.fullmatch(prefix) and len(body) >= 14):
        return looks_random(body) and (mixes_cases(body) or bool(_UNBROKEN.search(body)))
    if body.isalnum() and not mixes_cases(body):
        # Providers go by their initials, where an id is prefixed with a word.
        if HEX.fullmatch(body):
            return len(body) >= 32 and len(prefix) <= 5 and prefix.endswith("_")
        return len(body) >= (28 if len(prefix) <= 5 else 40) and looks_random(body)
    return (
        len(body) >= (28 if prefix else 30) and bool(_UNBROKEN.search(body)) and _is_generated(body)
    )


def _is_bare_key(word: str, before: str) -> bool:
    if len(word) < 32 or word.startswith(("0x", "Qm")) or not _is_generated(word):
        return False
    if len(word) <= 56 or before.endswith((".", "|", "!")):
        return True
    # Longer words are often base64.
    is_line = len(word) == _MIME_LINE_LENGTH or _IN_BASE64_BLOCK.search(before)
    return len(word) <= 100 and not is_line and not base64.b64decode(word[:32]).isascii()


def _is_generated(text: str) -> bool:
    """Random, and with too many of each case to be a name with a hash in it."""
    fewest = min(sum(map(str.isupper, text)), sum(map(str.islower, text)))
    return fewest * 7 >= len(text) and looks_random(text)


def _continues_base64(text: str, start: int, end: int) -> bool:
    could_be_base64 = {"_", "-"}.isdisjoint(text[start:end])
    return could_be_base64 and bool(_AFTER_BASE64_LINE.search(text[max(0, start - 80) : start]))


def _is_labelled_id(text: str, start: int) -> bool:
    label = words_of(text[max(0, start - 32) : start].rpartition("\n")[2])
    words = [word for word in label if word not in ("token", "key") and not word.isdigit()]
    return bool(words) and words[-1] in _LABELS
