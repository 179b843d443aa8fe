"""Guesses at the keys of providers that are not listed, going by how keys are usually made."""

from nexuscore.evidence.redaction.lazy import pattern
from nexuscore.evidence.redaction.markers import Secret
from nexuscore.evidence.redaction.names import words_of
from nexuscore.evidence.redaction.randomness import HEX, UUID, looks_random, mixes_cases

KIND = "possible_key"

# A prefix that ends in one of these says that a key follows, whoever issued it.
_KEY_PREFIX = pattern(
    r"(?:key|token|tok|tkn|secret|(?<![ai])sk|pka)$|^(?:api|ak|rk|pat|oat|live|priv|access|auth)$"
)
_ID_LABELS = """
    id ids uid uuid guid sha sha1 sha224 sha256 sha384 sha512 md5 h1 hash digest checksum integrity
    etag fingerprint nonce cursor signature version revision commit trace span request public pub
    cache idempotency page continuation boundary base64 kid cid ray address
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
_LONGEST = 512


def guess_key(text: str, start: int, end: int) -> Secret | None:
    """The word from `start` to `end`, or the base64 around it, if that is probably a key."""
    if end - start > _LONGEST:
        return None
    if _IN_PATH_OR_BLOB.match(text, start):
        base64 = _AWS_STYLE.search(text, max(0, start - 24), start + 42)
        if not base64 or base64.end() < end or not _is_generated(base64[0]):
            return None
        start, end = base64.span()
    elif not _is_key(text[start:end], in_compound=text[start - 1 : start] in (".", "|", "!")):
        return None
    if _is_labelled_id(text, start) or _AFTER_BASE64_LINE.search(text[max(0, start - 80) : start]):
        return None
    return Secret(start, end, KIND)


def is_id(word: str) -> bool:
    return bool(UUID.match(word)) or has_id_prefix(word)


def has_id_prefix(word: str) -> bool:
    prefix = _PREFIX.match(word)
    return prefix is not None and not _PREFIXES.isdisjoint(words_of(prefix[0]))


def _is_key(word: str, *, in_compound: bool) -> bool:
    if word.isalnum():
        # Longer words are far more often lines of base64.
        fits = 32 <= len(word) <= 56 or (in_compound and len(word) >= 32)
        return fits and not word.startswith(("0x", "Qm")) and _is_generated(word)
    if is_id(word):
        return False
    match = _PREFIX.match(word)
    prefix = match[0] if match else ""
    body = word.removeprefix(prefix)
    if any(map(_KEY_PREFIX.search, words_of(prefix))) and len(body) >= 20:
        return looks_random(body) and (mixes_cases(body) or bool(_UNBROKEN.search(body)))
    if HEX.fullmatch(body):
        # Providers go by their initials, where an id is prefixed with a word.
        return len(body) >= 32 and len(prefix) <= 5 and prefix.endswith("_")
    return len(body) >= 30 and bool(_UNBROKEN.search(body)) and _is_generated(body)


def _is_generated(text: str) -> bool:
    """Random, and with too many of each case to be a name with a hash in it."""
    fewest = min(sum(map(str.isupper, text)), sum(map(str.islower, text)))
    return fewest * 7 >= len(text) and looks_random(text)


def _is_labelled_id(text: str, start: int) -> bool:
    label = words_of(text[max(0, start - 32) : start].rpartition("\n")[2])
    words = [word for word in label if word not in ("token", "key") and not word.isdigit()]
    return bool(words) and words[-1] in _LABELS
