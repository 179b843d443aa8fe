"""Word a candidate as the one line that a person would quote."""

import string
from bisect import bisect_left
from dataclasses import replace
from itertools import islice

from nexuscore.diagnosis import line_types
from nexuscore.diagnosis.candidate import Candidate
from nexuscore.diagnosis.log import Line, Log
from nexuscore.diagnosis.normalize import wording
from nexuscore.diagnosis.parsers.error import statuses_in
from nexuscore.diagnosis.patterns import Pattern
from nexuscore.diagnosis.result import MAX_CAUSE_CHARS
from nexuscore.diagnosis.rule import Rule, recognise
from nexuscore.lazy import regex

_MAX_REPORT_LINES = 20_000
_MESSAGE = Pattern(r"""^\s*["']?(message|detail|msg)["']?: |<title>""")
_STRUCTURE = Pattern(r"""^\s*([\]\[{}<]|["']?[\w-]+["']?: )|[{\[]$""")
_MARKUP = Pattern(r"^\s*([\]\[{},]+$|<|For further information)")
_WORD_CHARS = string.ascii_letters + string.digits + "_-+/=.:@%~"
_JSON_ESCAPE = regex(r'(?<!\\)\\+(?:n|(?="))')
_CONTROL = regex(r"[\x00-\x08\x0e-\x1f\x7f-\x9f]")

# A test run ends with a count. The test that failed and the reason are further up.
_FAILED_TEST = (
    Pattern(r"^(FAILED|ERROR) \S+\.py|^(FAIL|ERROR): \w+ \(|^\s*--- FAIL: |^test .* FAILED$"),
    Pattern(r"^\s*not ok \d|^\s*● .*[^e]$|^\s*● .* .* |^\s*FAIL .* > |^\[ERROR\] +\w+\.\w+:\d+"),
    Pattern(r"^\s*([✖✕×✗]|\d+\)|\(fail\)|Failed|FAIL \[.*\]) \S|\S FAILED$|<<< (FAILURE|ERROR)"),
)
_TEST_REASON = (
    Pattern(r"^E {2,}\S|^\s+\w+_test\.go:\d+: |^assertion.* failed|^panic: "),
    Pattern(r"^\s*[\w.]*(Error|Exception)( \[\w+\])?: |^\s*(expect\(|Expected|error: '|Failure/)"),
)
_COMPILER_ERROR = Pattern(
    r"^error\[E\d+\]|:\d+:? (fatal )?error|\berror (TS|CS)\d|\.java:\[\d+",
    r"^\S+:\d+:\d+: [A-Z]+\d+ |^ +\d+:\d+ +error ",
)


def with_details(candidate: Candidate, logs: list[Log]) -> Candidate:
    """Some test runners print their count on one stream and what failed on the other."""
    if candidate.report != "tests" or _report(candidate):
        return candidate
    others = (replace(candidate, log=log) for log in logs if log is not candidate.log)
    return next((replace(f, lines=lines) for f in others if (lines := _report(f))), candidate)


def quote(candidate: Candidate) -> tuple[int, str]:
    """The index of the line at the heart of the error, and the cause."""
    rule = candidate.rule
    lines = _report(candidate) or _telling_lines(candidate.lines, rule)
    parts = [candidate.wrapper[:200], *(line for _, line in lines)]
    heart = next((index for index, line in lines if rule and _says(rule, line)), lines[0][0])
    return heart, one_line(" ".join(parts), rule)


def one_line(text: str, rule: Rule | None = None) -> str:
    """`text` on one line. If it is too long, the part that `rule` matched is kept."""
    text = " ".join(_CONTROL.sub("", text).split())
    if len(text) > MAX_CAUSE_CHARS:
        text = " ".join(_JSON_ESCAPE.sub("", text).split())
    if len(text) <= MAX_CAUSE_CHARS:
        return text
    if not rule or _says(rule, text[: MAX_CAUSE_CHARS - 50]) or not _says(rule, text):
        return _words(text, 0, MAX_CAUSE_CHARS - 1) + "…"
    ends = range(0, len(text) + 20, 20)
    end = ends[bisect_left(ends, True, key=lambda end: _says(rule, text[:end]))]
    return f"{_words(text, 0, 270)} … {_words(text, end - 120, end + 100)}…"


def _words(text: str, start: int, end: int) -> str:
    """A slice without a broken word at either end: half a secret would get past the redactor."""
    kept = text[start:end]
    kept = kept.lstrip(_WORD_CHARS) if start else kept
    return (kept.rstrip(_WORD_CHARS) if end < len(text) else kept).strip()


def _says(rule: Rule, text: str) -> bool:
    words = wording(text)
    if rule.pattern or rule.type:
        return rule.is_worded_in(words)
    return not set(rule.statuses).isdisjoint(statuses_in(words))


def _telling_lines(lines: list[Line], rule: Rule | None) -> list[Line]:
    """The first line, with its wrapped remainder or the message in its body."""
    head, body = lines[0], lines[1:]
    if not body:
        return lines
    decisive = [line for line in lines if rule and _says(rule, line[1])][:1]
    message = [line for line in body if _MESSAGE.found_in(line[1])][:1]
    if message or (len(lines) > 5 and any(_STRUCTURE.found_in(line) for _, line in lines)):
        repeats = message and message[0][1].partition(": ")[2].strip("\"', ") in head[1]
        return sorted({head, *(decisive if repeats or not message else message)})
    finished = decisive == [head] and head[1].endswith((".", "!", "。")) and body[0][1][0] != " "
    prose = [line for line in lines[:5] if line is head or not _MARKUP.found_in(line[1])]
    return [head] if finished else sorted({*prose, *decisive})


def _report(candidate: Candidate) -> list[Line]:
    """The lines that explain a tool's verdict."""
    log = candidate.log
    if candidate.report == "tests":
        test, reason = _first(log, *_FAILED_TEST), _first(log, *_TEST_REASON)
        if test and reason and reason[0][1].removeprefix("E").strip() in test[0][1]:
            return test
        return test + reason or _first(log, _COMPILER_ERROR)
    if candidate.report == "build":
        return _first(log, _COMPILER_ERROR)
    if candidate.report == "patch" and not candidate.details and not candidate.wrapper:
        around = [(index, log[index]) for index in range(candidate.index - 2, candidate.index + 3)]
        related = [line for line in around if _is_patch_error(line[1])]
        return sorted({*related, *_telling_lines(candidate.lines, candidate.rule)})
    return []


def _is_patch_error(line: str) -> bool:
    rule = None if line_types.QUOTATION.found_in(line) else recognise(line)
    return rule is not None and rule.report == "patch"


def _first(log: Log, *patterns: Pattern) -> list[Line]:
    """The first line that fits the first pattern that any line fits."""
    indexes = range(max(0, len(log) - _MAX_REPORT_LINES), len(log))
    for pattern in patterns:
        if found := list(islice(((i, log[i]) for i in indexes if pattern.found_in(log[i])), 1)):
            return found
    return []
