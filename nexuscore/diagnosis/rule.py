"""Rules, which put one parsed error in a class. The built-in ones are in `rules/`."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Literal

from nexuscore.diagnosis.normalize import names_in_words, providers_part
from nexuscore.diagnosis.parsers.error import ParsedError, parse_error
from nexuscore.diagnosis.patterns import Pattern
from nexuscore.taxonomy import ALL_CLASSES, ERROR_CLASSES, LOCAL_CLASSES

# The provider's own refusals, which outweigh any passing trouble that comes with them.
REFUSALS = ("auth", "permission", "quota", "context_length", "invalid_request")

# Within a tier, rules are tried in this order.
_SUBJECTS = (
    *("agent", "environment", "program", "workspace", "hopeless", "limits", "access", "answers"),
    *("service", "http", "exits"),
)
_SHORTHANDS = {
    " … ": r"(?:[^.]|\.[^ ])*",  # Any words of the same sentence.
    "<passing>": r"try again|please retry|retry.(after|in)|temporar|slow down|per.?(min|sec)",
}
_PATTERNS = ("pattern", "unless", "type", "frames", "unless_frames", "command")


class Tier(IntEnum):
    """How much a rule's evidence says. Lower tiers are tried first."""

    REASON = 1  # Names the cause, whatever status came with it.
    STATUS = 2
    WORDING = 3
    HINT = 4  # Counts only in a line marked as an error, and yields to that error's own cause.
    VETO = 5  # Says nothing alone, and only overturns another rule.
    EXIT = 6  # Goes by the exit code, or is named by the runner itself.


@dataclass(frozen=True)
class Rule:
    """Fits an error whose message, type or code it knows, and that meets its other conditions."""

    name: str
    error_class: str
    pattern: Pattern | None = None
    unless: Pattern | None = None
    tier: Tier = Tier.REASON
    kinds: tuple[str, ...] = ()
    overturns: tuple[str, ...] = ()
    """How the names of the rules that yield to this one begin."""
    advice: str = ""
    type: Pattern | None = None
    codes: tuple[str, ...] = ()
    source: str = ""
    statuses: tuple[int, ...] = ()
    unless_statuses: tuple[int, ...] = ()
    frames: Pattern | None = None
    unless_frames: Pattern | None = None
    command: Pattern | None = None
    exit_codes: tuple[int, ...] = ()
    report: Literal["", "tests", "assertion", "build", "patch"] = ""
    """It is the verdict of this kind of tool, whose details are on other lines."""
    is_symptom: bool = False
    """Programs fail like this when they take a provider's error for the answer."""
    may_hide_refusal: bool = False
    """Gateways pass refusals on in this form, so the response's body is checked."""
    overrides_wrapper: bool = False
    """It stands even if a library raises it again as something that a retry could cure."""

    @property
    def retryable(self) -> bool:
        return ERROR_CLASSES[self.error_class].retryable

    @property
    def is_local(self) -> bool:
        return self.error_class in LOCAL_CLASSES

    def is_worded_in(self, text: str) -> bool:
        return bool(self.pattern and self.pattern.found_in(text))

    def matches(self, text: str) -> bool:
        return self.is_worded_in(text) and not (self.unless and self.unless.found_in(text))

    def fits(self, error: ParsedError, kind: str | None) -> bool:
        if (self.pattern or self.type or self.codes) and not (
            (self.pattern and self.pattern.found_in(error.message))
            or (self.type and self.type.found_in(error.type))
            or error.code in self.codes
        ):
            return False
        return not (
            (self.source and self.source != error.source)
            or (self.statuses and set(self.statuses).isdisjoint(error.statuses))
            or (self.kinds and kind not in self.kinds)
            or (self.frames and not self.frames.found_in(error.frames))
            or (self.unless and self.unless.found_in(error.message))
            or (self.unless_frames and self.unless_frames.found_in(error.frames))
            or not set(self.unless_statuses).isdisjoint(error.statuses)
        )


def recognise(
    text: str, kind: str | None = None, status: int | None = None, *, above: str = ""
) -> Rule | None:
    """The first built-in rule that fits one error."""
    error = parse_error(text, status=status, above=above)
    rule = _first_fit(error, kind)
    if not rule and (names := names_in_words(text)):
        rule = _first_fit(ParsedError(names), kind)
    return _vetoed(rule, error, kind) if rule and rule.retryable else rule


# A server meets the same few errors, and the lines around them, over and over.
@lru_cache(maxsize=512)
def _first_fit(error: ParsedError, kind: str | None) -> Rule | None:
    rules = built_in_rules().values()
    return next((rule for rule in rules if rule.tier < Tier.VETO and rule.fits(error, kind)), None)


def _vetoed(rule: Rule, error: ParsedError, kind: str | None) -> Rule:
    """A retry stands only if nothing in the same error says that waiting will not help."""
    for veto in _vetoes(rule.name):
        in_own_words = not veto.pattern or veto.is_worded_in(providers_part(error.message))
        if in_own_words and veto.fits(error, kind):
            return replace(veto, tier=rule.tier)
    return rule


def rules_out_retry(text: str) -> bool:
    """Whether an error shows that waiting will not help, or is an exception to a rule's retry."""
    error = parse_error(text)
    return any(
        (rule.overturns and rule.fits(error, None))
        or (rule.retryable and rule.is_worded_in(error.message) and not rule.matches(error.message))
        for rule in built_in_rules().values()
    )


@cache
def _vetoes(name: str) -> list[Rule]:
    return [rule for rule in built_in_rules().values() if name.startswith(rule.overturns)]


def rule_for_exit(exit_code: int | None, command: str) -> Rule | None:
    fitting = (rule for rule in built_in_rules().values() if exit_code in rule.exit_codes)
    return next((r for r in fitting if not r.command or r.command.found_in(command)), None)


def advice_for(error_class: str, rule_name: str, own_rules: Sequence[Rule] = ()) -> str:
    """What to do next: the rule's advice if it has any, else that of the class."""
    own = next((rule for rule in own_rules if rule.name == rule_name), None)
    rule = own or built_in_rules().get(rule_name)
    is_specific = rule and rule.error_class == error_class and rule.advice
    return rule.advice if rule and is_specific else ALL_CLASSES[error_class].advice


@cache
def built_in_rules() -> dict[str, Rule]:
    """By name, in the order in which they are tried."""
    files = (Path(__file__).with_name("rules") / f"{subject}.toml" for subject in _SUBJECTS)
    tables = (table for file in files for table in tomllib.loads(file.read_text("utf-8"))["rule"])
    return {rule.name: rule for rule in sorted(map(_rule, tables), key=lambda rule: rule.tier)}


def _rule(table: dict[str, Any]) -> Rule:
    fields: dict[str, Any] = {
        key: _pattern(value) if key in _PATTERNS else tuple(value) if type(value) is list else value
        for key, value in table.items()
    }
    return Rule(error_class=fields.pop("class"), tier=Tier[fields.pop("tier").upper()], **fields)


def _pattern(phrases: str | list[str]) -> Pattern:
    source = phrases if isinstance(phrases, str) else "|".join(phrases)
    for shorthand, meaning in _SHORTHANDS.items():
        source = source.replace(shorthand, meaning)
    return Pattern(source)
