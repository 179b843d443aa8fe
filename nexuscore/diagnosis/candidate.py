"""An error found in a log, with the rule that knows it and the weight that it deserves."""

from dataclasses import dataclass
from enum import IntEnum
from itertools import chain

from nexuscore.diagnosis.log import Line, Log, Statement, text_of
from nexuscore.diagnosis.result import UNRECOGNISED
from nexuscore.diagnosis.rule import REFUSALS, Rule, Tier, recognise
from nexuscore.taxonomy import UNEXPECTED


class Weight(IntEnum):
    """How surely a candidate is what ended the process."""

    EPILOGUE = 1  # Says only that something failed.
    RETRIED = 2  # Was to be retried, and nothing shows how that went.
    UNKNOWN = 3  # An error that no rule knows.
    UNMARKED = 4  # Known words in a line that does not call itself an error.
    ERROR = 5
    REPORT = 6  # The verdict of a test runner, a compiler or a patch tool.
    UNCAUGHT = 7  # An exception that is the last word on standard error.
    EVENT = 8  # An agent's final event.


@dataclass(frozen=True)
class Candidate:
    log: Log
    weight: Weight
    rule: Rule | None
    lines: list[Line]
    details: str = ""  # The codes and statuses of a JSON event.
    wrapper: str = ""  # The exception that it was raised again as.

    @property
    def index(self) -> int:
        return self.lines[0][0]

    @property
    def text(self) -> str:
        return f"{text_of(self.lines)}\n{self.details}".rstrip()

    @property
    def rule_name(self) -> str:
        return self.rule.name if self.rule else UNRECOGNISED

    @property
    def error_class(self) -> str:
        return self.rule.error_class if self.rule else UNEXPECTED

    @property
    def retryable(self) -> bool:
        return self.rule is not None and self.rule.retryable

    @property
    def report(self) -> str:
        return self.rule.report if self.rule else ""

    @property
    def vague(self) -> bool:
        return self.rule is None or self.rule.tier is Tier.HINT


def judge(log: Log, statement: Statement, kind: str | None) -> Candidate:
    """An error's own words decide. Its causes speak only if those say little or nothing."""
    head, wrapper = statement.lines[0]
    own = recognise(text_of(statement.lines), kind, above=log.leading_to(head))
    candidate = Candidate(log, Weight.ERROR, own, statement.lines)
    for lines in chain(statement.causes, log.raised_from(head)) if candidate.vague else ():
        rule = recognise(text_of(lines), kind, above=log.leading_to(lines[0][0]))
        if rule and (not candidate.rule or not rule.is_local or rule.overrides_wrapper):
            candidate = Candidate(log, Weight.ERROR, rule, lines, wrapper=wrapper)
            if not candidate.vague:
                break
    return _hopeless_cause(candidate, statement, kind) or candidate


def _hopeless_cause(
    candidate: Candidate, statement: Statement, kind: str | None
) -> Candidate | None:
    """SDKs wrap quota errors as 429 or 500, so check the chained exception."""
    log, (head, wrapper) = candidate.log, statement.lines[0]
    causes = chain(statement.causes, log.raised_from(head, directly=True))
    for lines in causes if candidate.retryable else ():
        rule = recognise(text_of(lines), kind)
        is_refusal = rule and rule.tier is Tier.REASON and rule.error_class in REFUSALS
        if rule and (is_refusal or rule.overrides_wrapper):
            return Candidate(log, Weight.ERROR, rule, lines, wrapper=wrapper)
    return None
