"""Rules, which put the words of one error in a class. The built-in ones are in `rules/`."""

import tomllib
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from nexuscore.core.diagnosis.normalize import names_in_words, providers_part, wording
from nexuscore.core.diagnosis.patterns import Pattern
from nexuscore.core.taxonomy import ERROR_CLASSES

# SDKs report a malformed address as a failed connection, but no retry will mend it.
BAD_URL = "network.bad-url"

# The provider's own refusals, which outweigh any passing trouble that comes with them.
REFUSALS = ("auth", "permission", "quota", "context_length", "invalid_request")

# Within a tier, rules are tried in this order.
_SUBJECTS = ("program", "workspace", "hopeless", "limits", "access", "answers", "service", "http")

_SHORTHANDS = {
    " … ": r"(?:[^.]|\.[^ ])*",  # Any words of the same sentence.
    "<passing>": r"try again|please retry|retry.(after|in)|temporar|slow down|per.?(min|sec)",
    "<status>": (
        r"(?:(?:\bhttp(?:/[\d.]+)?|status(?:[ _]?code)?|\bcode|error|exception|\bresponse"
        r"|\b(?:returned|responded|answered|replied|failed|rejected)(?: with)?"
        r"|\b(?:got|received)(?: an?)?|\b(?:mã|kod|código|codice)|код|코드|状态码|错误码?"
        r"|ステータス(?:コード)?|エラー"
        r"|fehler|erreur|errore|erro|ошибка|오류|에러|錯誤|błąd|hata|lỗi|fout|\bfel)"
        r"""[ :=："'(\[\]（-]{0,5}|": |^\[?)"""
    ),
}


class Tier(IntEnum):
    """How much a rule's words say. Lower tiers are tried first."""

    REASON = 1  # Names the cause, whatever status came with it.
    STATUS = 2
    WORDING = 3
    HINT = 4  # Counts only in a line marked as an error, and yields to that error's own cause.
    VETO = 5  # Says nothing alone, and only overturns another rule.


@dataclass(frozen=True)
class Rule:
    name: str
    error_class: str
    pattern: Pattern
    unless: Pattern | None = None
    tier: Tier = Tier.REASON
    kinds: tuple[str, ...] = ()
    overturns: tuple[str, ...] = ()  # How the names of the rules that yield to this one begin.

    @property
    def retryable(self) -> bool:
        return ERROR_CLASSES[self.error_class].retryable

    def matches(self, text: str) -> bool:
        return self.pattern.found_in(text) and not (self.unless and self.unless.found_in(text))


def recognise(text: str, kind: str | None = None, status: int | None = None) -> Rule | None:
    """The first built-in rule that fits one error. A known `status` overrides any in the text."""
    words = wording(text)
    rule = _first_fit(words, kind, status)
    if not rule and (names := names_in_words(text)):
        rule = _first_fit(names, kind, None)
    return _vetoed(rule, words) if rule and rule.retryable else rule


# A server meets the same few errors, and the lines around them, over and over.
@lru_cache(maxsize=512)
def _first_fit(words: str, kind: str | None, status: int | None) -> Rule | None:
    for rule in built_in_rules():
        if rule.tier is Tier.VETO:
            break
        subject = f"status {status}" if status and rule.tier is Tier.STATUS else words
        # Most rules miss, and the bare call is a third of the cost of `matches`.
        hit = rule.pattern.found_in(subject) and rule.matches(subject)
        if hit and (not rule.kinds or kind in rule.kinds):
            return rule
    return None


def _vetoed(rule: Rule, words: str) -> Rule:
    """A retry stands only if nothing in the same error says that waiting will not help."""
    for veto in _vetoes(rule.name):
        if veto.matches(words) and veto.pattern.found_in(providers_part(words)):
            return replace(veto, tier=rule.tier)
    return rule


@cache
def _vetoes(name: str) -> list[Rule]:
    return [rule for rule in built_in_rules() if name.startswith(rule.overturns)]


def built_in(name: str) -> Rule:
    return next(rule for rule in built_in_rules() if rule.name == name)


@cache
def built_in_rules() -> tuple[Rule, ...]:
    files = (Path(__file__).with_name("rules") / f"{subject}.toml" for subject in _SUBJECTS)
    tables = (table for file in files for table in tomllib.loads(file.read_text("utf-8"))["rule"])
    return tuple(sorted(map(_rule, tables), key=lambda rule: rule.tier))


def _rule(table: dict[str, Any]) -> Rule:
    unless = _pattern(table["unless"]) if "unless" in table else None
    pattern, tier = _pattern(table["pattern"]), Tier[table["tier"].upper()]
    kinds, overturns = tuple(table.get("kinds", ())), tuple(table.get("overturns", ()))
    return Rule(table["name"], table["class"], pattern, unless, tier, kinds, overturns)


def _pattern(phrases: str | list[str]) -> Pattern:
    source = phrases if isinstance(phrases, str) else "|".join(phrases)
    for shorthand, meaning in _SHORTHANDS.items():
        source = source.replace(shorthand, meaning)
    return Pattern(source)
