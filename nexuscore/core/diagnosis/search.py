"""Walk a log backwards to the error that ended the process."""

import re
from dataclasses import dataclass, replace
from enum import IntEnum

from nexuscore.core.diagnosis import marks
from nexuscore.core.diagnosis.events import Event, read_event
from nexuscore.core.diagnosis.log import Line, Log, Statement, text_of
from nexuscore.core.diagnosis.rule import Rule, Tier, recognise, wording
from nexuscore.core.taxonomy import ERROR_CLASSES

_MAX_STATEMENTS = 1000
_OPENING_CHARS = 70
_NO_DIGITS = str.maketrans("", "", "0123456789")
_LAST_ATTEMPT = re.compile(r"\b(\d{1,3}) ?(?:/|of) ?\1\b")
_WORKSPACE = ("sandbox", "sandbox_security", "patch_apply")


class Weight(IntEnum):
    """How surely a finding is what ended the process."""

    EPILOGUE = 1  # Says only that something failed.
    RETRIED = 2  # Was to be retried, and nothing shows how that went.
    UNKNOWN = 3  # An error that no rule knows.
    UNMARKED = 4  # Known words in a line that does not call itself an error.
    ERROR = 5
    REPORT = 6  # The verdict of a test runner, a compiler or a patch tool.
    UNCAUGHT = 7  # An exception that is the log's last word.
    EVENT = 8  # An agent's final event.


@dataclass(frozen=True)
class Finding:
    log: Log
    weight: Weight
    rule: Rule | None
    lines: list[Line]  # The error as it would be quoted.
    details: str = ""  # More that the rules read.
    wrapper: str = ""  # The exception that it was re-raised as.

    @property
    def index(self) -> int:
        return self.lines[0][0]

    @property
    def text(self) -> str:
        return f"{text_of(self.lines)}\n{self.details}".rstrip()

    @property
    def retryable(self) -> bool:
        return self.rule is not None and ERROR_CLASSES[self.rule.error_class].retryable


def last_error(log: Log, kind: str | None) -> Finding | None:
    return _Search(log, kind).run() if log.text else None


def judge(log: Log, statement: Statement, kind: str | None) -> Finding:
    """An error's own words decide. Its causes speak only if those say little or nothing."""
    head = statement.lines[0]
    finding = Finding(log, Weight.ERROR, recognise(text_of(statement.lines), kind), statement.lines)
    if finding.rule and finding.rule.tier is not Tier.HINT:
        return finding
    causes = list(statement.causes)
    causes += (earlier.lines for _, earlier in log.raised_from(head[0]))
    for lines in causes:
        rule = recognise(text_of(lines), kind)
        if rule and not (finding.rule and rule.error_class == "unexpected"):
            finding = Finding(log, Weight.ERROR, rule, lines, wrapper=head[1])
            if rule.tier is not Tier.HINT:
                break
    return finding


class _Search:
    def __init__(self, log: Log, kind: str | None) -> None:
        self.log, self.kind = log, kind
        self.best: Finding | None = None
        self.read_from = len(log)  # Lines from here on have been read.
        self.gave_up = False
        self.done = False

    def run(self) -> Finding | None:
        seen: set[str] = set()
        for index in self.log.suspects():
            # A flood repeats itself but for its numbers, and is read only once.
            shape = self.log.raw[index][:300].translate(_NO_DIGITS)
            if index >= self.read_from or (shape in seen and len(self.log) > _MAX_STATEMENTS):
                continue
            if len(seen) > _MAX_STATEMENTS and not self._is_plain_error(self.log[index]):
                continue
            seen.add(shape)
            self._read(index)
            if self.done or len(seen) > 2 * _MAX_STATEMENTS:
                break
        return self.best

    def _read(self, index: int) -> None:
        log, line = self.log, self.log[index]
        margin = log.margin_above(index)
        if self._read_json(margin, index) or log.in_code_fence(index):
            return
        if marks.TRACEBACK.found_in(line):
            index = log.exception_under(index)
            if index < self.read_from:
                self._read_error(index)
        elif margin < index and marks.TRACEBACK.found_in(log[margin]):
            return
        elif marks.RECOVERED.found_in(line) and not marks.ERROR.found_in(line):
            self.done = not (self.gave_up or marks.HEALTH_CHECK.found_in(line))
        elif marks.ERROR.found_in(log[head := log.head_of(index)]):
            self._read_error(head)
        else:
            self._read_unmarked(index)

    def _read_json(self, margin: int, index: int) -> bool:
        log, event, start = self.log, None, index
        if log[margin] in ("{", "[", "[{") and not log[margin - 1].endswith(":"):
            start, last = margin, log.statement(margin).last
            event = read_event("\n".join(map(log.whole_line, range(margin, last + 1))))
        elif log[index].startswith(("{", "[{")):
            event = read_event(log.whole_line(index))
        if event:
            self.read_from = start
            self._weigh_event(event, start)
        return event is not None

    def _weigh_event(self, event: Event, index: int) -> None:
        if event.meaning in ("success", "nothing"):
            self.done = event.meaning == "success"
            return
        lines = [(index, event.message)]
        rule = recognise(f"{event.message}\n{event.details}", self.kind)
        finding = Finding(self.log, Weight.ERROR, rule, lines, event.details)
        if event.meaning == "ended":
            vague = not rule and marks.EPILOGUE.found_in(event.message)
            self._offer(replace(finding, weight=Weight.EPILOGUE if vague else Weight.EVENT))
        elif event.meaning == "retry" or self._announces_retry(event.message):
            self._offer_retried(finding, index)
        elif not marks.ASIDE.found_in(event.message):
            self._offer_error(finding, event.message)

    def _read_error(self, head: int) -> None:
        log, line = self.log, self.log[head]
        self.read_from = head
        raised = marks.TRACEBACK.found_in(log[top := log.margin_above(head - 1)]) and top < head - 1
        if raised and log[top - 1].startswith("Exception ignored"):
            self.read_from = top - 1
            return
        exception = raised or marks.EXCEPTION.found_in(line)
        if marks.ASIDE.found_in(line) or (not exception and marks.QUOTATION.found_in(line)):
            return
        statement = log.statement(head)
        finding = judge(log, statement, self.kind)
        after = log[statement.last + 1]
        minor = marks.WARNING.found_in(line) or marks.CHATTER.found_in(line)
        if minor or self._announces_retry(line) or self._is_retry_notice(after):
            self._offer_retried(finding, statement.last)
        elif exception and (finding.rule or not marks.EPILOGUE.found_in(line)):
            uncaught = len(log) - statement.last <= 3 and log.stream == "stderr"
            self._offer(replace(finding, weight=Weight.UNCAUGHT) if uncaught else finding)
        else:
            self._offer_error(finding, line)

    def _read_unmarked(self, index: int) -> None:
        line = self.log[index]
        self.gave_up |= marks.GAVE_UP.found_in(line)
        if marks.QUOTATION.found_in(line) or marks.ASIDE.found_in(line):
            return
        statement = self.log.statement(index)
        rule = recognise(line, self.kind)
        if not rule or rule.tier is Tier.HINT:
            return
        if rule.error_class not in _WORKSPACE and len(statement.lines) > 1:
            rule = recognise(text_of(statement.lines), self.kind) or rule
        finding = Finding(self.log, Weight.UNMARKED, rule, statement.lines)
        minor = marks.WARNING.found_in(line) or marks.CHATTER.found_in(line)
        if minor or self._announces_retry(line) or self._is_retry_notice(self.log[index + 1]):
            self._offer_retried(finding, index)
        elif rule.name == "tests.failed" or not self._is_prose(line, finding):
            self._offer(finding)
            self.done |= rule.tier is not Tier.WORDING and self.best is finding

    def _is_prose(self, line: str, finding: Finding) -> bool:
        """Models write to standard output. A real error there comes to its point at once."""
        if finding.rule and finding.rule.error_class in _WORKSPACE:
            return marks.PROSE.found_in(line[:_OPENING_CHARS]) and line[:1].isupper()
        opening = recognise(line[:_OPENING_CHARS], self.kind)
        if self.log.stream == "stderr":
            return not opening and marks.PROSE.found_in(line)
        return not opening or marks.PROSE.found_in(line.partition(". ")[0])

    def _offer_error(self, finding: Finding, line: str) -> None:
        self.gave_up |= marks.GAVE_UP.found_in(line)
        if not finding.rule:
            vague = marks.EPILOGUE.found_in(line)
            finding = replace(finding, weight=Weight.EPILOGUE if vague else Weight.UNKNOWN)
        self._offer(finding)

    def _offer_retried(self, finding: Finding, last: int) -> None:
        """A warning or a retried error counts only if the process got no further."""
        line = finding.lines[0][1]
        if not finding.rule or (marks.CHATTER.found_in(line) and not self.gave_up):
            return
        if self.gave_up or marks.GAVE_UP.found_in(line):
            self._offer(finding)
        elif self._nothing_follows(last):
            self._offer(replace(finding, weight=Weight.ERROR if _spent(line) else Weight.RETRIED))

    def _offer(self, finding: Finding) -> None:
        best = self.best
        # An error that no rule knows may well be hopeless, so an earlier one must not get a retry.
        if best and best.weight is Weight.UNKNOWN and finding.retryable and not self.gave_up:
            self.done = True
            return
        if finding.rule and finding.rule.name.startswith(("tests.", "build.", "patch.")):
            finding = replace(finding, weight=max(finding.weight, Weight.REPORT))
        if not best or finding.weight > best.weight:
            keep = best and best.rule and not finding.rule and best.weight is Weight.UNMARKED
            self.best = best if keep else finding
        self.done = finding.weight >= Weight.ERROR

    def _nothing_follows(self, last: int) -> bool:
        later = [self.log[index] for index in range(last + 1, min(last + 8, len(self.log)))]
        idle = (marks.EPILOGUE, marks.RETRYING)
        quiet = all(not line or any(mark.found_in(line) for mark in idle) for line in later)
        return quiet and len(self.log) - last <= 8

    @staticmethod
    def _announces_retry(line: str) -> bool:
        return marks.RETRYING.found_in(line) and not (marks.GAVE_UP.found_in(line) or _spent(line))

    def _is_retry_notice(self, line: str) -> bool:
        return self._announces_retry(line) and not marks.ERROR.found_in(line)

    @staticmethod
    def _is_plain_error(line: str) -> bool:
        minor = marks.WARNING.found_in(line) or marks.CHATTER.found_in(line)
        return marks.ERROR.found_in(line) and not minor and not line.startswith('{"type"')


def _spent(line: str) -> bool:
    """Whether this is the last attempt, as in "attempt 3/3 failed", with no retry promised."""
    return _LAST_ATTEMPT.search(line) is not None and "ing " not in wording(line)[-40:]
