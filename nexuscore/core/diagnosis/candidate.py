"""An error found in a log, with the rule that knows it and the weight that it deserves."""

from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import chain

from nexuscore.core.diagnosis.log import Line, Log, Statement, text_of
from nexuscore.core.diagnosis.patterns import Pattern, any_case
from nexuscore.core.diagnosis.rule import BAD_URL, REFUSALS, Rule, Tier, built_in, recognise
from nexuscore.core.taxonomy import UNEXPECTED

# A rule, the source code that overturns it, and the rule that then applies.
_LOCAL_CODE = {
    "output.not-json": (
        any_case(r"(config|settings).*json\.load\(|json\.load\(.*(config|settings)"),
        "program.settings",
    ),
    "network.cut": (Pattern(r"\n +(print\([^(]*\)|sys\.stdout\..*)[\s^~]*$"), "program.files"),
}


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
        return self.rule.name if self.rule else "unrecognised"

    @property
    def error_class(self) -> str:
        return self.rule.error_class if self.rule else UNEXPECTED

    @property
    def retryable(self) -> bool:
        return self.rule is not None and self.rule.retryable

    @property
    def vague(self) -> bool:
        return self.rule is None or self.rule.tier is Tier.HINT


def judge(log: Log, statement: Statement, kind: str | None) -> Candidate:
    """An error's own words decide. Its causes speak only if those say little or nothing."""
    head, wrapper = statement.lines[0]
    candidate = Candidate(
        log, Weight.ERROR, recognise(text_of(statement.lines), kind), statement.lines
    )
    for lines in chain(statement.causes, log.raised_from(head)) if candidate.vague else ():
        rule = recognise(text_of(lines), kind)
        if rule and (not candidate.rule or rule.error_class != UNEXPECTED or rule.name == BAD_URL):
            candidate = Candidate(log, Weight.ERROR, rule, lines, wrapper=wrapper)
            if not candidate.vague:
                break
    return _hopeless_cause(candidate, statement, kind) or _local_fault(candidate) or candidate


def _local_fault(candidate: Candidate) -> Candidate | None:
    """The code that raised can show that no provider had a part in the error."""
    log, index = candidate.log, candidate.index
    if candidate.rule_name not in _LOCAL_CODE:
        return None
    frames = "\n".join(
        log[i][:200] for i in range(max(log.margin_above(index - 1), index - 30), index)
    )
    code, name = _LOCAL_CODE[candidate.rule_name]
    return replace(candidate, rule=built_in(name)) if code.found_in(frames) else None


def _hopeless_cause(
    candidate: Candidate, statement: Statement, kind: str | None
) -> Candidate | None:
    """SDKs wrap quota errors as 429 or 500, so check the chained exception."""
    log, (head, wrapper) = candidate.log, statement.lines[0]
    causes = chain(statement.causes, log.raised_from(head, directly=True))
    for lines in causes if candidate.retryable else ():
        rule = recognise(text_of(lines), kind)
        if rule and rule.tier is Tier.REASON and rule.error_class in REFUSALS:
            return Candidate(log, Weight.ERROR, rule, lines, wrapper=wrapper)
    return None
