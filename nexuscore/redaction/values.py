"""Whether what follows a secret's name is the secret, or a placeholder, code or a sentence."""

import re
from enum import Enum, auto

from nexuscore.redaction.lazy import pattern
from nexuscore.redaction.names import Meaning, Trust, words_of
from nexuscore.redaction.randomness import HEX, UUID, looks_random


class Setting(Enum):
    """How firmly the text ties a value to its name."""

    LITERAL = auto()
    """Quoted, or otherwise certain to be data: `"password": "…"`, `PASSWORD=…`."""
    ASSIGNED = auto()
    """Data or code: `password=…`, `--password …`, or a line that is only `password: …`."""
    MENTIONED = auto()
    """Data, code or prose: `bad password: …`, `the token is …`."""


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
_CALL = pattern(
    r"[&*!@(\[]*+[A-Za-z_$][\w$]*+(?:(?:\??\.|::|->)[A-Za-z_]\w*+)*+"
    r"(?:[(\[<{]|!\()[\w.,=()\[\]<>{}$*:!?|'-]*+"
)
_REFERENCE = pattern(r"[&*!@:]?(?:[A-Za-z_$]++(?:[0-9]{1,2}(?=_))?(?:\??\.|::|->)?)++!?")
_QUANTITY = pattern(r"[-+$v^~]?\d[\d.,:/T-]*(?:[a-zA-Z%]{1,3})?")
_VERSION_OR_TIME = pattern(r"[v^~>=]*\d+\.\d+\.\d+(?:-[\w.]{1,12})?|\d{4}-\d\d-\d\d[T ][\d:.+Z]+")
_METHOD = pattern(r"(?:[a-z]{2,12}\d?|\d{4})(?:[-_](?:[a-z]{2,12}|\d{1,3})){1,8}")
_SECRET_WORD = pattern(r"(?i)pass|pwd|secret|token|key|auth|cred|cookie")

# What stands in place of a value, in a type, a schema or a status line.
_NO_VALUE = """
    true false yes no on off none null nil undefined nan empty unset set ok n/a na auto default
    str string int integer bool boolean bytes text number any object dict list optional varchar
    required missing invalid valid expired incorrect wrong unknown enabled disabled present found
    read write include omit same-origin inherit basic bearer digest oauth oauth2 failed error
    await new lambda not prompt denied unauthorized forbidden rejected accepted revoked provided
    configured changed updated loaded success expected unexpected secretstr placeholder
"""
_SENTENCE_WORDS = """
    a an the is are was be been to of for in or and if with from this that it you your must should
    can cannot could does has have may will please too at as by when used use via
"""
_NO_VALUES = frozenset(_NO_VALUE.split())
_PROSE = _NO_VALUES | frozenset(_SENTENCE_WORDS.split())


def is_secret(value: str, meaning: Meaning, setting: Setting) -> bool:
    value = value[:JUDGED_LENGTH]
    if meaning.kind == "webhook_url":
        return "://" in value and any(map(_is_generated, value.split("/")[3:]))
    if is_placeholder(value) or (_LOCATION.fullmatch(value) and not _is_base64(value)):
        return False
    if meaning.trust is Trust.HINT:
        return _is_generated(value)
    if " " in value and _is_sentence(value, meaning):
        return False
    if setting is not Setting.LITERAL and _is_code(value):
        return False
    if meaning.kind == "credential" and setting is not Setting.LITERAL and _METHOD.fullmatch(value):
        return False
    if setting is Setting.MENTIONED:
        return _stands_out(value, meaning)
    if meaning.trust is Trust.PASSWORD:
        return len(value) >= 3
    if _VERSION_OR_TIME.fullmatch(value):
        return False
    return len(value) >= 8 or (len(value) >= 6 and _stands_out(value, meaning))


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


def _is_sentence(value: str, meaning: Meaning) -> bool:
    words = value.lower().split()
    if meaning.kind in ("password", "secret"):
        return any(word.strip(".,:;!()") in _PROSE or "password" in word for word in words)
    return not looks_random(value)


def _is_code(value: str) -> bool:
    if _CALL.fullmatch(value) and not looks_random(value):
        return True
    if not is_identifier(value):
        return False
    receiver = words_of(value)[:1] in (["self"], ["this"], ["args"], ["config"], ["settings"])
    return receiver or bool(_SECRET_WORD.search(value) and "-" not in value)


def _stands_out(value: str, meaning: Meaning) -> bool:
    """Whether `value` could not be a word of the sentence around it."""
    if value.isdigit():
        return len(value) >= (6 if meaning.trust is Trust.PASSWORD else 12)
    if len(value) < 6 or _QUANTITY.fullmatch(value) or is_identifier(value):
        return False
    if meaning.trust is Trust.PASSWORD and re.search(r"[0-9]|[!@#$%^&*+]\w", value):
        return True
    if looks_random(value):
        return len(value) >= 12 or (len(value) >= 8 and bool(re.search("[0-9]", value)))
    return len(value) >= 8 and bool(re.search(r"[A-Za-z][-_]?[0-9]{3,}\b", value))
