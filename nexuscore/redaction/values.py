"""Guess whether the value of a weak name, such as a bare `token`, is a secret."""

import re

from nexuscore.redaction.assigned import is_no_value
from nexuscore.redaction.lazy import pattern
from nexuscore.redaction.names import Meaning, Trust
from nexuscore.redaction.randomness import HEX, UUID, looks_random

JUDGED_LENGTH = 200

_PLACEHOLDER = pattern(
    r"""(?ix)
      [\W_x]* | .*(?:\*{3}|•{3}|…|\.{3}|x{8}).*
    | \$[a-z_]+ | (?-i:\$[A-Z_][A-Z0-9_]*) | \$?\{\{.* | \$[{(][a-z_][\w.-]*(?:[\s:})].*)?
    | [\#%]?\{[a-z_][\w.\[\]'"!:()]*\}? | %[a-z_]+% | %(?:\(\w+\))?[srvq] | \$env:\w+
    | <[a-z%][\w\s.:=/%'-]*>? | [\[(]?(?:redacted|filtered|hidden|masked|sensitive|removed)\b.*
    | (?:your|insert|replace|enter|paste|put)[_\s-].* | .*[_-]here
    | (?:arn:aws|op://|vault:|projects/|secrets?/|env:|os\.environ|ENC\[).*
    | (?-i:X(?:-[A-Z][A-Za-z]{1,11})+) | !(?:vault|secret|env|ref|sub)\b.*
    """
)
_LOCATION = pattern(
    r"(?:~|\.{1,2}|[A-Z]:)?[/\\][\w./\\ @-]*|\w+://[^@]*"
    r"|[\w./-]+\.(?:json|ya?ml|toml|txt|pem|pub|key|p12|env|py|[jt]sx?|go|rs|rb|md)(?::\d+)*:?"
)
_REFERENCE = pattern(r"[&*!@:]?(?:[A-Za-z_$]++(?:[0-9]{1,2}(?=_))?(?:\??\.|::|->)?)++!?")
_QUANTITY = pattern(r"[-+$v^~]?\d[\d.,:/T-]*(?:[a-zA-Z%]{1,3})?")
# What stands in place of a value, in a type, a schema or a status line.
_NO_VALUE = """
    true false yes no on off none null nil undefined nan empty unset set ok n/a na auto default
    str string int integer bool boolean bytes text number any object dict list optional varchar
    required missing invalid valid expired incorrect wrong unknown enabled disabled present found
    read write include omit same-origin inherit basic bearer digest oauth oauth2 failed error
    await new lambda not prompt denied unauthorized forbidden rejected accepted revoked provided
    configured changed updated loaded success expected unexpected secretstr placeholder
"""
_NO_VALUES = frozenset(_NO_VALUE.split())


def is_secret(value: str, meaning: Meaning, *, is_data: bool) -> bool:
    """`is_data` means that the value cannot be code or prose, as when it is quoted."""
    value = value[:JUDGED_LENGTH]
    if meaning.trust is Trust.STRONG and is_data:
        return not is_no_value(value)
    if meaning.kind == "webhook_url":
        return "://" in value and any(map(_is_generated, value.split("/")[3:]))
    if is_placeholder(value) or (_LOCATION.fullmatch(value) and not _is_base64(value)):
        return False
    if meaning.trust is Trust.HINT:
        return _is_generated(value)
    if " " in value:
        return looks_random(value)
    return (is_data and len(value) >= 8 and not _QUANTITY.fullmatch(value)) or _stands_out(
        value, meaning
    )


def is_placeholder(value: str) -> bool:
    return value.lower() in _NO_VALUES or bool(_PLACEHOLDER.fullmatch(value[:JUDGED_LENGTH]))


def is_digest(value: str) -> bool:
    """Whether `value` is or ends in a hash or a UUID, as the keys of caches and tables do."""
    return bool(UUID.search(value) or HEX.fullmatch(re.split("[-_:/]", value)[-1]))


def is_identifier(value: str) -> bool:
    return bool(_REFERENCE.fullmatch(value)) and not looks_random(value)


def _is_generated(value: str) -> bool:
    return len(value) >= 16 and " " not in value and looks_random(value)


def _is_base64(value: str) -> bool:
    return len(value) >= 20 and "." not in value and looks_random(value) and not is_digest(value)


def _stands_out(value: str, meaning: Meaning) -> bool:
    """Whether `value` could not be a word of the sentence around it."""
    if value.isdigit():
        return len(value) >= (6 if meaning.kind == "password" else 12)
    if len(value) < 6 or _QUANTITY.fullmatch(value) or is_identifier(re.split(r"[(\[]", value)[0]):
        return False
    if meaning.kind == "password" and re.search(r"[0-9]|[!@#$%^&*+]\w", value):
        return True
    if looks_random(value):
        return len(value) >= 12 or (len(value) >= 8 and bool(re.search("[0-9]", value)))
    return len(value) >= 8 and bool(re.search(r"[A-Za-z][-_]?[0-9]{3,}\b", value))
