"""Walk a log backwards to the error that ended the process."""

from dataclasses import replace

from nexuscore.diagnosis import line_types
from nexuscore.diagnosis.candidate import Candidate, Weight, judge
from nexuscore.diagnosis.log import Log, text_of
from nexuscore.diagnosis.parsers.events import Finding, read_event
from nexuscore.diagnosis.parsers.tools import TRAILER, npm_error
from nexuscore.diagnosis.patterns import Pattern
from nexuscore.diagnosis.rule import Tier, recognise
from nexuscore.lazy import regex

_MAX_STATEMENTS = 500
_NEAR_END_LINES = 100
_IDLE_LINES = 8
_ESSAY_LINES = 10
_OPENING_CHARS = 70
_DIGITS = regex(r"[0-9][0-9a-f-]*")
_LAST_ATTEMPT = regex(r"(?i)\b(\d{1,3}) ?(?:/|of) ?\1\b")
_HOLDS_STATUS = Pattern(r"\b[45]\d\d\b")
# What is being worked on, as in: Reading ticket 7: "Checkout returns 502".
_TITLE = regex(r'^(?:\S+ ){0,3}?[A-Z][a-z]+ing [^"]{0,80}"[^"]*"$')
# A command that a build tool echoes, or a few words of progress.
_NO_REASON = Pattern(r"^[^:]*$|^(g?make(\[\d+\])?: (Enter|Leav)|To |From |> )", line_types.ROUTINE)
_COMPLAINT = Pattern(r"\b(no|not|n't|missing|bad|refus\w+|must|too|only|already|wrong)\b")


def last_error(log: Log, kind: str | None, before: int | None = None) -> Candidate | None:
    """The error that best explains the log, or its lines above `before`."""
    return _Search(log, kind, len(log) if before is None else before).run() if log.text else None


class _Search:
    def __init__(self, log: Log, kind: str | None, end: int) -> None:
        self.log, self.kind, self.end = log, kind, end
        self.best: Candidate | None = None
        self.read_from = end  # Lines from here on have been read.
        self.gave_up = False  # A later line says that the retries ran out.
        self.done = False

    def run(self) -> Candidate | None:
        shapes: set[str] = set()
        for index in self.log.suspects():
            if index >= self.read_from:
                continue
            if index < self.end - _NEAR_END_LINES and self._is_noise(index, shapes):
                continue
            self._read(index)
            if self.done or len(shapes) > _MAX_STATEMENTS:
                break
        return self._beside_trailer() or self.best

    def _beside_trailer(self) -> Candidate | None:
        """With no error above a tool's last word, the line just above it is the reason."""
        log, best = self.log, self.best
        if not best or best.weight is not Weight.EPILOGUE or not TRAILER.found_in(best.text):
            return None
        for index in range(best.index - 1, max(best.index - _NEAR_END_LINES, -1), -1):
            line, top = log[index], log[log.margin_above(index)]
            if line and not (TRAILER.found_in(line) or line_types.TRACEBACK.found_in(top)):
                is_reason = _COMPLAINT.found_in(line) or not _NO_REASON.found_in(line)
                if not is_reason or line_types.MINOR.found_in(line):
                    return None
                return Candidate(log, Weight.UNKNOWN, best.rule, [(index, line)])
        return None

    def _is_noise(self, index: int, shapes: set[str]) -> bool:
        """A flood is of minor lines, or repeats itself but for its numbers."""
        line = self.log.raw[index][:300]
        if line_types.MINOR.found_in(line) and not line_types.RECOVERED.found_in(line):
            return True
        count = len(shapes)
        shapes.add(_DIGITS.sub("", line))
        return len(shapes) == count

    def _read(self, index: int) -> None:
        log, line = self.log, self.log[index]
        if (
            not line
            or line_types.FRAME.found_in(line)
            or line_types.CARETS.found_in(log[index + 1])
        ):
            return
        margin = log.margin_above(index)
        if self._read_json(margin, index) or log.is_quoted(index):
            return
        if npm := npm_error(log.__getitem__, index):
            self.read_from, reason, code = npm
            rule = recognise(f"{log[reason]}\n{code}", self.kind)
            self._offer_error(Candidate(log, Weight.ERROR, rule, [(reason, log[reason])], code), "")
        elif TRAILER.found_in(line):
            self._read_trailer(index)
        elif line_types.TRACEBACK.found_in(line):
            if (raised := log.exception_under(index)) < self.read_from:
                self._read_error(raised)
        elif margin < index and line_types.TRACEBACK.found_in(log[margin]):
            return
        elif line_types.RECOVERED.found_in(line) and not line_types.ERROR.found_in(line):
            self.done = not (self.gave_up or line_types.HOUSEKEEPING.found_in(line))
        elif line_types.ERROR.found_in(log[head := log.head_of(index)]):
            self._read_error(head)
        else:
            self._read_unmarked(index)

    def _read_trailer(self, index: int) -> None:
        """It counts only if nothing above it does, though a rule may know which tool failed."""
        self.read_from = index
        found = judge(self.log, self.log.statement(index), self.kind)
        if not self.best or (self.best.weight is Weight.EPILOGUE and not self.best.rule):
            self.best = replace(found, weight=Weight.EPILOGUE)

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

    def _weigh_event(self, event: Finding, index: int) -> None:
        if event.meaning in ("success", "nothing"):
            self.done = event.meaning == "success"
            return
        above = self.log[index - 1] if event.meaning == "error" else ""
        wrapper = above if _introduces_body(above) else ""
        rule = recognise(f"{event.message}\n{event.details}\n{wrapper}", self.kind)
        lines = [(index, event.message)]
        candidate = Candidate(self.log, Weight.ERROR, rule, lines, event.details, wrapper)
        if event.meaning == "ended":
            vague = not rule and line_types.EPILOGUE.found_in(event.message)
            self.gave_up |= vague
            self._offer(replace(candidate, weight=Weight.EPILOGUE if vague else Weight.EVENT))
        elif event.meaning == "retry" or _announces_retry(event.message):
            self._offer_retried(candidate, event.message, index)
        elif not line_types.ASIDE.found_in(event.message):
            self._offer_error(candidate, event.message)

    def _read_error(self, head: int) -> None:
        log, line = self.log, self.log[head]
        self.read_from = head
        top = log.margin_above(head - 1)
        raised = top < head - 1 and line_types.TRACEBACK.found_in(log[top])
        if raised and log[top - 1].startswith("Exception ignored"):
            self.read_from = top - 1
            return
        exception = raised or line_types.EXCEPTION.found_in(line)
        quoted = log.is_quoted(head) or (not exception and line_types.QUOTATION.found_in(line))
        if quoted or line_types.ASIDE.found_in(line):
            return
        statement = log.statement(head)
        candidate = judge(log, statement, self.kind)
        if self._was_passing(line, statement.last):
            self._offer_retried(candidate, line, statement.last)
        elif exception and (candidate.rule or not line_types.EPILOGUE.found_in(line)):
            uncaught = len(log) - statement.last <= 3 and log.stream == "stderr"
            self._offer(replace(candidate, weight=Weight.UNCAUGHT) if uncaught else candidate)
        else:
            self._offer_error(candidate, line)

    def _read_unmarked(self, index: int) -> None:
        line = self.log[index]
        self.gave_up |= line_types.GAVE_UP.found_in(line)
        self.gave_up |= self._just_failed(index) and line_types.FAILED_REQUEST.found_in(line)
        if _is_chatter(line) and not self.gave_up:
            return
        if line_types.QUOTATION.found_in(line) or line_types.ASIDE.found_in(line):
            return
        rule = recognise(_TITLE.sub("", line) if line.endswith('"') else line, self.kind)
        if not rule or rule.tier is Tier.HINT:
            return
        statement = self.log.statement(index)
        if len(statement.lines) > 1 and not rule.report:
            rule = recognise(text_of(statement.lines), self.kind) or rule
        candidate = Candidate(self.log, Weight.UNMARKED, rule, statement.lines)
        if self._was_passing(line, statement.last):
            self._offer_retried(candidate, line, statement.last)
        elif not self._is_prose(line, candidate):
            self._offer(candidate)
            self.done |= rule.tier is not Tier.WORDING and self.best is candidate

    def _just_failed(self, index: int) -> bool:
        """Whether the next line says that something failed, without saying why."""
        best = self.best
        return best is not None and best.weight is Weight.EPILOGUE and best.index == index + 1

    def _is_prose(self, line: str, candidate: Candidate) -> bool:
        """Models write to standard output. A real error there comes to its point at once."""
        if candidate.report:
            return line_types.PROSE.found_in(line[:30]) and line[:1].isupper()
        if self._in_an_essay(line, candidate):
            return True
        prompt = len(line) <= _OPENING_CHARS or recognise(line[:_OPENING_CHARS], self.kind)
        chatty = line_types.PROSE.found_in(line.partition(". ")[0])
        if self.log.stream == "stdout":
            return chatty or not prompt
        has_status = candidate.rule and candidate.rule.tier is Tier.STATUS
        return chatty and not has_status and self.kind == "agent"

    def _in_an_essay(self, line: str, candidate: Candidate) -> bool:
        """Amid a model's writing, only a terse or unmistakable last line is the program's own."""
        index = candidate.index
        around = self.log.between(index - _ESSAY_LINES, index + _ESSAY_LINES)
        sentences = (
            sum(map(line_types.SENTENCE.found_in, around)) if self.log.stream == "stdout" else 0
        )
        if sentences < 3 and not any(map(line_types.MARKDOWN.found_in, around)):
            return False
        sure = (
            candidate.rule is not None and candidate.rule.tier is Tier.REASON and line[-1] != "。"
        )
        return index < self.end - 2 or (line_types.SENTENCE.found_in(line) and not sure)

    def _was_outlived(self, candidate: Candidate) -> bool:
        """Whether the work visibly went on after an error, and no more was said of it."""
        if self.gave_up or candidate.weight > Weight.REPORT:
            return False
        first = self.log.statement(candidate.index).last + 1
        later = self.log.between(first, min(self.end, first + _NEAR_END_LINES))
        if any(map(line_types.NEXT_TURN.found_in, later)):
            return True
        if not candidate.retryable:
            return False
        work = [line for line in later if not line_types.WINDING_DOWN.found_in(line)]
        done = sum(map(line_types.PROGRESS.found_in, work)) >= 2 or any(
            map(line_types.TESTS_PASSED.found_in, work)
        )
        return done and not any(map(line_types.COUNTS_FAILURES.found_in, work))

    def _was_passing(self, line: str, last: int) -> bool:
        """Whether the process meant to carry on after this error."""
        after = self.log[last + 1]
        notice = _announces_retry(after) and not line_types.ERROR.found_in(after)
        return notice or line_types.MINOR.found_in(line) or _announces_retry(line)

    def _offer_error(self, candidate: Candidate, line: str) -> None:
        self.gave_up |= line_types.GAVE_UP.found_in(line)
        if candidate.rule and candidate.vague and line_types.GAVE_UP.found_in(line):
            candidate = replace(candidate, weight=Weight.EPILOGUE)
        elif not candidate.rule:
            vague = line_types.EPILOGUE.found_in(line)
            candidate = replace(candidate, weight=Weight.EPILOGUE if vague else Weight.UNKNOWN)
        self._offer(candidate)

    def _offer_retried(self, candidate: Candidate, line: str, last: int) -> None:
        """A warning or a retried error counts only if the process got no further."""
        self.gave_up |= line_types.GAVE_UP.found_in(line)
        if not candidate.rule:
            return
        if self.gave_up:
            self._offer(candidate)
        elif self._nothing_follows(last) and not _is_chatter(line):
            spent = _LAST_ATTEMPT.search(line)
            self._offer(replace(candidate, weight=Weight.UNMARKED if spent else Weight.RETRIED))

    def _offer(self, candidate: Candidate) -> None:
        best = self.best
        # An error that no rule knows may well be hopeless, so an earlier one must not get a retry.
        masks = best and best.weight is Weight.UNKNOWN and candidate.retryable and not self.gave_up
        if masks or self._was_outlived(candidate):
            self.done = True
            return
        if candidate.report:
            candidate = replace(candidate, weight=max(candidate.weight, Weight.REPORT))
        self.done = candidate.weight >= Weight.ERROR
        outweighs = not best or candidate.weight > best.weight
        if outweighs and (candidate.rule or not best or best.weight is not Weight.UNMARKED):
            # The trailer knows the tool, and this line the reason.
            by_trailer = best.rule if best and best.weight is Weight.EPILOGUE else None
            self.best = replace(candidate, rule=candidate.rule or by_trailer)

    def _nothing_follows(self, last: int) -> bool:
        later = (self.log[index] for index in range(last + 1, self.end))
        return self.end - last <= _IDLE_LINES and all(
            not line or line_types.EPILOGUE.found_in(line) or line_types.RETRYING.found_in(line)
            for line in later
        )


def _introduces_body(line: str) -> bool:
    """Whether a line is an error whose response body follows it."""
    stated = line_types.ERROR.found_in(line) and _HOLDS_STATUS.found_in(line)
    return stated and not line.startswith("{") and not _announces_retry(line)


def _is_chatter(line: str) -> bool:
    return line_types.MINOR.found_in(line) and not line_types.WARNING.found_in(line)


def _announces_retry(line: str) -> bool:
    planned = line_types.RETRYING.found_in(line) and not line_types.RETRY_ADVICE.found_in(line)
    return planned and not line_types.GAVE_UP.found_in(line)
