"""Finds the value that follows a secret's name, in whatever syntax joins the two."""

import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from nexuscore.redaction import multiline
from nexuscore.redaction.assigned import assigned_value
from nexuscore.redaction.entropy import has_id_prefix
from nexuscore.redaction.lazy import pattern
from nexuscore.redaction.markers import Secret
from nexuscore.redaction.multiline import LineResult, NextLine
from nexuscore.redaction.names import Meaning, Trust, meaning_of
from nexuscore.redaction.randomness import looks_random
from nexuscore.redaction.syntax import (
    ANY_SCHEME,
    BLOCK,
    COOKIE,
    FURTHER_VALUE,
    NEXT_VALUE,
    SCHEME,
    SEPARATOR,
    Value,
    read_value,
)
from nexuscore.redaction.values import is_digest, is_secret

_NAME_END = pattern(r"(?:-?\w){1,48}+")
# Matched against reversed text: the start of the name, and the word before it.
_NAME_START = pattern(r"([\w.-]*+)(?: [A-Za-z]++)?")
_LINE_LEAD = pattern(r"[ \t\ufeff]*+(?:[-+>] *)?(?:export |set )?")
_NAME_FIELD = pattern(r"(?i)(?:name|key)\W{1,16}\Z")
_REST_OF_LIST = pattern(r",([\w+/-]{16,}+(?:,[\w+/-]{16,}+)*+)(?![=:])")
# What follows a flag in help text, or in a sentence about it.
_METAVARIABLE = pattern(
    r"(?:[A-Z_]++\]?|\[[A-Z_]++\]|--?[a-z-]++|is|or|and|to|flag|option|requires)(?!\S)"
)
_PARAMETER = pattern(r"\w{1,20}=(?![=\s\"',\\]|\Z)|\w{1,20}=\\*\"\w")
_PROSE = pattern(r"[a-z]{1,11}+(?:[.,]\s| [a-z]{1,11}+[ .,])")
_SENTENCE = pattern(r"[A-Za-z][a-z']*+(?: [\w'\"(]|[.,] )")
_PERCENT_CODE = pattern(r"[0-9][0-9A-F]")
_NUMBER = pattern(r"-?\d+(?:\.\d+)?")
_COOKIE_ATTRIBUTES = frozenset({"path", "domain", "expires", "max-age", "samesite", "priority"})
_REACH = 64
_MOST_COOKIES = 50


class Label(NamedTuple):
    """A secret's name, as it stands in a text."""

    name: str
    meaning: Meaning
    before: str
    """The end of what precedes it on its line."""

    @property
    def is_flag(self) -> bool:
        return self.name.startswith("-")

    @property
    def is_authorization(self) -> bool:
        return "authorization" in self.name.lower()

    @property
    def opens_line(self) -> bool:
        return bool(_LINE_LEAD.fullmatch(self.before))


def find_setting(text: str, unsplit: str, start: int, end: int) -> Iterator[Secret | NextLine]:
    """The value of the name whose stem is at `start`, if it is a secret.

    `unsplit` is `text` with its escaped line ends still escaped, as they are inside a string.
    """
    if text[start].isascii() and (rest := _NAME_END.match(text, end)):
        end = rest.end()
    if not (separator := SEPARATOR.match(text, end)) or not (
        label := _read_label(text, start, end)
    ):
        return
    if separator["colon"] and (block := BLOCK.match(text, separator.end())):
        if not block["style"]:
            yield NextLine(block.end(), partial(_value_alone, label))
        elif label.meaning.trust > Trust.HINT:
            depth = len(label.before) - len(label.before.lstrip(" \t-"))
            yield NextLine(block.end(), partial(multiline.indented, label.meaning.kind, depth))
    elif separator["line_end"]:
        if separator["element"] and label.before.endswith("<"):
            yield NextLine(separator.end(), partial(_value_alone, label))
        elif _NAME_FIELD.search(label.before):
            yield NextLine(separator.end(), partial(_value_of_pair, label))
    elif label.meaning.kind == "cookie" and COOKIE.match(text, separator.end()):
        yield from _cookies(text, separator.end(), label)
    elif separator["space"] and not label.is_flag and _PROSE.match(text, separator.end()):
        return
    elif secret := _value_after(text, unsplit, separator, label):
        yield secret
        yield from _further_values(text, unsplit, secret, in_list=text[separator.end()] == "[")
        if label.name.lower().endswith("s") and (rest := _REST_OF_LIST.match(text, secret.end)):
            yield Secret(*rest.span(1), secret.kind)


def _read_label(text: str, stem: int, end: int) -> Label | None:
    backwards = _NAME_START.match(text[max(0, stem - _REACH) : stem][::-1])
    assert backwards
    start = stem - len(backwards[1])
    if text[start - 1 : start] == "%" and _PERCENT_CODE.match(text, start, stem):
        start += 2
    name = text[start:end]
    if len(name) >= 20 and name[-20:].isalnum() and looks_random(name[-20:]):
        return None
    # "API key" and "cache key" say more than "key" does.
    is_vague = name.lower() in ("key", "token")
    if not (meaning := meaning_of(text[stem - backwards.end() : end] if is_vague else name)):
        return None
    if meaning.kind == "token" and name.lower().removeprefix("self.") == "token":
        meaning = meaning._replace(trust=Trust.SECRET)
    return Label(name, meaning, text[max(0, start - _REACH) : start].rpartition("\n")[2])


def _value_after(text: str, unsplit: str, separator: re.Match[str], label: Label) -> Secret | None:
    start, meaning = separator.end(), label.meaning
    value = read_value(text, unsplit, start, meaning, in_element=bool(separator["tag"]))
    if value and (scheme := _scheme_of(text, value, separator, label)):
        return _value_after_scheme(text, unsplit, scheme, label)
    if _is_strong_assignment(text, separator, label):
        may_have_spaces = label.opens_line and meaning.kind == "password" and " " in separator[0]
        secret = assigned_value(
            unsplit,
            start,
            meaning.kind,
            name_start=separator.start() - len(label.name),
            may_have_spaces=may_have_spaces and not label.is_flag,
        )
    elif value and not _is_ruled_out(value.sample(text), separator, label):
        secret = _judge(text, value, meaning, is_data=_is_data(separator, label, value))
    else:
        return None
    # A marker in place of a JSON number needs quotes.
    if secret and secret.start == start and _NUMBER.fullmatch(text, start, secret.end):
        return secret._replace(quote=separator["close"] * separator["close"].endswith('"'))
    return secret


def _scheme_of(
    text: str, value: Value, separator: re.Match[str], label: Label
) -> re.Match[str] | None:
    if label.meaning.kind in ("password", "secret"):
        return None
    any_word = label.is_authorization and not separator["space"]
    return SCHEME.match(text, value.start) or (
        ANY_SCHEME.match(text, value.start) if any_word else None
    )


def _is_strong_assignment(text: str, separator: re.Match[str], label: Label) -> bool:
    if label.meaning.trust is not Trust.STRONG or not label.name.isascii():
        return False
    if label.is_flag and separator["space"]:
        is_help = _METAVARIABLE.match(text, separator.end())
        return separator[0] == " " and not (is_help or label.name.startswith("--no-"))
    if not separator["assigns"] or text.startswith("-----BEGIN", separator.end()):
        return bool(separator["pair"])
    # A colon also ends a clause, as in "wrong password: try again", and divides an ARN.
    is_plain_word = label.name.isalpha() and not (label.opens_line or separator["close"])
    is_prose = is_plain_word or label.before.endswith(":param ")
    in_sentence = is_prose and _SENTENCE.match(text, separator.end())
    return not (separator["colon"] and (in_sentence or "arn:" in label.before))


def _is_data(separator: re.Match[str], label: Label, value: Value) -> bool:
    if separator["space"] or separator["comma"]:
        return (value.quoted and label.name == "PASSWORD") or label.before.endswith("ENV ")
    if separator["aside"] or separator["loose"]:
        return False
    is_variable = label.name.isupper() or label.is_flag or label.before.endswith(("?", "&", ";"))
    return value.quoted or (is_variable and separator[0] in ("=", "%3D"))


def _value_after_scheme(
    text: str, unsplit: str, scheme: re.Match[str], label: Label
) -> Secret | None:
    """What follows "Bearer" or "Basic", unless that is a list of parameters."""
    meaning = Meaning("credential" if scheme[1].lower() == "basic" else "token", Trust.SECRET)
    if _PARAMETER.match(text, scheme.end()):
        return None
    value = read_value(text, unsplit, scheme.end(), meaning)
    return _judge(text, value, meaning, is_data=label.is_authorization)


def _further_values(text: str, unsplit: str, last: Secret, *, in_list: bool) -> Iterator[Secret]:
    meaning, end = Meaning(last.kind, Trust.SECRET), last.end
    while (gap := FURTHER_VALUE.match(text, end)) and (in_list or not gap["in_list"]):
        value = read_value(text, unsplit, gap.end(), meaning)
        if not (secret := _judge(text, value, meaning, is_data=True)):
            return
        yield secret
        end = secret.end


def _is_ruled_out(content: str, separator: re.Match[str], label: Label) -> bool:
    """Whether a value that might pass for a secret is shown by its surroundings not to be one."""
    if label.meaning.trust is Trust.HINT and has_id_prefix(content):
        return True
    if "primary" in label.name.lower() and label.meaning.trust is Trust.HINT:
        # Azure's primary keys are base64, and those of a table are not.
        return not content.endswith("=")
    if label.name == "PASS":
        return separator[0] != "="
    if label.is_flag and separator["space"]:
        return label.name.startswith("--no-")
    if label.meaning.trust is Trust.HINT and label.name.lower() in ("key", "session"):
        is_key_id = bool(separator["space"]) and len(content) < 20
        return is_key_id or (not label.before.endswith(("?", "&")) and is_digest(content))
    if label.before.endswith(":") and "arn:" in label.before:
        return True
    return bool(separator["space"]) and (
        label.before.endswith("/") or bool(_PARAMETER.match(content))
    )


def _cookies(text: str, position: int, label: Label) -> Iterator[Secret]:
    """The values in a cookie header. Their names, and attributes such as `Path`, stay."""
    in_dictionary = text.startswith("{", position)
    for _ in range(_MOST_COOKIES):
        cookie = COOKIE.match(text, position)
        if not cookie or bool(cookie["quoted"]) != in_dictionary:
            return
        position = cookie.end()
        is_attribute = cookie["name"].lower() in _COOKIE_ATTRIBUTES
        if is_attribute or len(cookie["value"]) < 6:
            continue
        if is_secret(cookie["value"], label.meaning, is_data=True):
            yield Secret(*cookie.span("value"), "cookie")


def _value_of_pair(label: Label, text: str, start: int, end: int) -> LineResult:
    """The `value:` line that follows `name: DB_PASSWORD`."""
    if not (lead := NEXT_VALUE.match(text, start, end)):
        return None, None
    value = read_value(text, text, lead.end(), label.meaning)
    return _judge(text, value, label.meaning, is_data=True), None


def _value_alone(label: Label, text: str, start: int, end: int) -> LineResult:
    """A value that has the line after its name to itself."""
    first = end - len(text[start:end].lstrip(" \t"))
    value = read_value(text, text, first, label.meaning)
    if not value or text[value.end : end].strip("\"',\r\\"):
        return _value_of_pair(label, text, start, end)
    meaning = label.meaning if first > start else label.meaning._replace(trust=Trust.HINT)
    return _judge(text, value, meaning, is_data=False), None


def _judge(text: str, value: Value | None, meaning: Meaning, *, is_data: bool) -> Secret | None:
    if value and is_secret(value.sample(text), meaning, is_data=is_data):
        return Secret(value.start, value.whole_end(text), meaning.kind)
    return None
