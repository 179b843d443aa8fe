"""Finds the value that follows a secret's name, in whatever syntax joins the two."""

import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from nexuscore.redaction import multiline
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
from nexuscore.redaction.values import Setting, is_digest, is_identifier, is_secret

_NAME_END = pattern(r"(?:-?\w){1,48}+")
# Matched against reversed text: the start of the name, and the word before it.
_NAME_START = pattern(r"([\w.-]*+)(?: [A-Za-z]++)?")
_LINE_LEAD = pattern(r"[ \t\ufeff]*+(?:[-+>] *)?(?:export |set )?")
_NAME_FIELD = pattern(r"(?i)(?:name|key)\W{1,16}\Z")
_REST_OF_LINE = pattern(r"[^\r\n\"\\\0#=:]{0,200}[^\s\"\\\0#=:](?=[ \r]*+(?:#|\n|\Z))")
_REST_OF_LIST = pattern(r",([\w+/-]{16,}+(?:,[\w+/-]{16,}+)*+)(?![=:])")
_METAVARIABLE = pattern(r"[A-Z_]+\]?|[a-z]{1,5}|[<\[-].*")
_PARAMETER = pattern(r"\w{1,20}=(?![=\s\"',\\]|\Z)|\w{1,20}=\\*\"\w")
_PROSE = pattern(r"[a-z]{1,11}+(?:[.,]\s| [a-z]{1,11}+[ .,])")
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
    return Label(name, meaning, text[max(0, start - _REACH) : start].rpartition("\n")[2])


def _value_after(text: str, unsplit: str, separator: re.Match[str], label: Label) -> Secret | None:
    value = read_value(
        text, unsplit, separator.end(), label.meaning, in_element=bool(separator["tag"])
    )
    if not value:
        return None
    scheme = SCHEME.match(text, value.start)
    if not scheme and label.is_authorization and not separator["space"]:
        scheme = ANY_SCHEME.match(text, value.start)
    if scheme and label.meaning.trust < Trust.PASSWORD:
        return _value_after_scheme(text, unsplit, scheme, label)
    setting = _setting_of(text, separator, label, value)
    if (
        setting is Setting.ASSIGNED
        and separator[0].endswith(" ")
        and not (value.quoted or label.is_flag)
    ):
        # In a configuration file a password runs to the end of its line, spaces and all.
        rest = _REST_OF_LINE.match(text, value.start) if label.meaning.kind == "password" else None
        if rest and rest.end() > value.end and label.opens_line and " (" not in rest[0]:
            value = Value(*rest.span(), quoted=False)
    content = value.sample(text)
    if _is_ruled_out(content, separator, label) or not is_secret(content, label.meaning, setting):
        return None
    if not value.quoted and separator["close"].endswith('"') and _NUMBER.fullmatch(content):
        return Secret(value.start, value.end, label.meaning.kind, quote=separator["close"])
    return Secret(value.start, value.whole_end(text), label.meaning.kind)


def _value_after_scheme(
    text: str, unsplit: str, scheme: re.Match[str], label: Label
) -> Secret | None:
    """What follows "Bearer" or "Basic", unless that is a list of parameters."""
    meaning = Meaning("credential" if scheme[1].lower() == "basic" else "token", Trust.SECRET)
    if _PARAMETER.match(text, scheme.end()):
        return None
    setting = Setting.ASSIGNED if label.is_authorization else Setting.MENTIONED
    return _judge(text, read_value(text, unsplit, scheme.end(), meaning), meaning, setting)


def _further_values(text: str, unsplit: str, last: Secret, *, in_list: bool) -> Iterator[Secret]:
    meaning, end = Meaning(last.kind, Trust.SECRET), last.end
    while (gap := FURTHER_VALUE.match(text, end)) and (in_list or not gap["in_list"]):
        value = read_value(text, unsplit, gap.end(), meaning)
        if not (secret := _judge(text, value, meaning, Setting.LITERAL)):
            return
        yield secret
        end = secret.end


def _setting_of(text: str, separator: re.Match[str], label: Label, value: Value) -> Setting:
    if separator["aside"] or separator["loose"]:
        return Setting.MENTIONED
    if separator["space"] or separator["comma"]:
        is_sql = value.quoted and label.name == "PASSWORD"
        is_netrc = label.name == "password" and "login " in label.before
        is_firm = label.is_flag or is_sql or is_netrc or label.before.endswith("ENV ")
        return Setting.ASSIGNED if is_firm else Setting.MENTIONED
    if value.quoted or separator["pair"]:
        return Setting.LITERAL

    content, after = value.sample(text), text[value.end : value.end + 1]
    is_word = is_identifier(content)
    if separator[0] in ("=", "%3D"):
        is_data = label.name.isupper() or label.is_flag or label.before.endswith(("?", "&", ";"))
        if is_data and "(" not in content:
            return Setting.LITERAL
        return Setting.MENTIONED if is_word and after in (",", ")") else Setting.ASSIGNED
    if is_word and (after in (",", ")", ";") or ("=" in separator[0] and not content.isalnum())):
        return Setting.MENTIONED
    if not label.opens_line:
        return Setting.MENTIONED
    is_whole_line = after in ("", "\r", "\n") and not is_word
    return (
        Setting.ASSIGNED if is_whole_line or label.meaning.kind == "password" else Setting.MENTIONED
    )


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
        # Help text, a sentence about the flag, or a flag that takes no value.
        is_prose = label.meaning.kind != "password" and content.isalpha() and is_identifier(content)
        return is_prose or label.name.startswith("--no-") or bool(_METAVARIABLE.fullmatch(content))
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
        if is_secret(cookie["value"], label.meaning, Setting.LITERAL):
            yield Secret(*cookie.span("value"), "cookie")


def _value_of_pair(label: Label, text: str, start: int, end: int) -> LineResult:
    """The `value:` line that follows `name: DB_PASSWORD`."""
    if not (lead := NEXT_VALUE.match(text, start, end)):
        return None, None
    value = read_value(text, text, lead.end(), label.meaning)
    return _judge(text, value, label.meaning, Setting.LITERAL), None


def _value_alone(label: Label, text: str, start: int, end: int) -> LineResult:
    """A value that has the line after its name to itself."""
    first = end - len(text[start:end].lstrip(" \t"))
    value = read_value(text, text, first, label.meaning)
    if not value or text[value.end : end].strip("\"',\r\\"):
        return _value_of_pair(label, text, start, end)
    meaning = label.meaning if first > start else label.meaning._replace(trust=Trust.HINT)
    return _judge(text, value, meaning, Setting.MENTIONED), None


def _judge(text: str, value: Value | None, meaning: Meaning, setting: Setting) -> Secret | None:
    if value and is_secret(value.sample(text), meaning, setting):
        return Secret(value.start, value.whole_end(text), meaning.kind)
    return None
