"""Choose among the errors of a message and two streams the one that ended the process."""

from itertools import islice, takewhile

from nexuscore.diagnosis import line_types
from nexuscore.diagnosis.candidate import Candidate, Weight, judge
from nexuscore.diagnosis.log import Log, Statement, text_of
from nexuscore.diagnosis.parsers.error import parse_error
from nexuscore.diagnosis.patterns import Pattern, any_case
from nexuscore.diagnosis.result import cut_short
from nexuscore.diagnosis.rule import REFUSALS, Tier, recognise
from nexuscore.diagnosis.search import last_error
from nexuscore.taxonomy import UNEXPECTED

_MAX_MESSAGE_LINES = 50
_ADJACENT_LINES = 8
_MAX_GROUP_LINES = 2000
_ANOTHER_WAY = any_case(r"fall(ing)?.?back|fail.?over|switch|rotat|refresh|trying|next|primary")
_RESPONSE_BODY = any_case(r"""^\}$|(^|\b(body|response)\W{1,4})\{["'](error|detail|message)\b""")
_FAILING = Pattern(r"^ +[1-9]\d* failing$")
_IN_GROUP = Pattern(r"(^| ) +[|+]")
_GROUP_RULE = Pattern(r" \+-{16} \d+ -{16}")
# What a program dies of when it takes an error page or an error's body for the answer.
_MISREAD_ANSWER = Pattern(
    r"^KeyError: .(choices|content|candidates|response|message|result).$",
    r"Cannot read properties of undefined \(reading '0'\)",
)


def terminal_error(
    message: str, logs: list[Log], exit_code: int | None, kind: str | None
) -> Candidate | None:
    stated = _read_message(message, kind)
    if stated and not stated.vague and not _is_symptom(stated):
        return stated
    candidates = _standing([f for log in logs if (f := last_error(log, kind))], logs, exit_code)
    found = max(candidates, key=lambda candidate: _rank(candidate, kind), default=None)
    found = _test_verdict(found, kind) or _worst_of_group(found, kind) if found else None
    chosen = _better(stated, found) if stated and found else stated or found
    if not chosen:
        return None
    return _behind(chosen, candidates, kind) or _refusal_in_body(chosen, kind) or chosen


def _read_message(message: str, kind: str | None) -> Candidate | None:
    if not message or not (log := Log(message.lstrip(), None)).text:
        return None
    # A message may be a whole traceback or a JSON event.
    structured = len(log) > 1 or log[0].startswith("{")
    found = last_error(log, kind) if structured else None
    # If it opens with the error, the lines below belong to that error, and can change its class.
    is_further_in = found and (found.index or log[0].startswith("{"))
    if found and ((found.rule and is_further_in) or line_types.TRACEBACK.found_in(log.text)):
        return found
    lines = [(index, log[index]) for index in range(min(len(log), _MAX_MESSAGE_LINES))]
    return judge(log, Statement([line for line in lines if line[1]] or lines), kind)


def _standing(
    candidates: list[Candidate], logs: list[Log], exit_code: int | None
) -> list[Candidate]:
    """Drop errors that the process recovered from."""
    if cut_short(exit_code):
        return [f for f in candidates if f.weight is Weight.EVENT or (f.rule and not f.retryable)]
    if all(log.text for log in logs) and not any(f.weight is Weight.EPILOGUE for f in candidates):
        # The other stream may well show the process carrying on.
        return [f for f in candidates if f.weight is not Weight.RETRIED or not f.retryable]
    return candidates


def _rank(candidate: Candidate, kind: str | None) -> tuple[bool, bool, int, bool]:
    verdict = kind == "sandbox" and candidate.report == "tests"
    return (
        candidate.error_class == "sandbox_security",
        verdict,
        candidate.weight,
        not candidate.vague,
    )


def _test_verdict(last: Candidate, kind: str | None) -> Candidate | None:
    """Mocha gives its count first, and each test's error, indented, below it."""
    above = range(last.index, max(last.index - _MAX_GROUP_LINES, -1), -1)
    indented = takewhile(lambda index: last.log[index][:1] in " ", above)
    count = next((index for index in indented if _FAILING.found_in(last.log[index])), None)
    return None if count is None else last_error(last.log, kind, before=count + 1)


def _worst_of_group(last: Candidate, kind: str | None) -> Candidate:
    """An exception group is worth retrying only if every member is."""
    log = last.log
    if not last.retryable or not _GROUP_RULE.found_in(log.text):
        return last
    above = range(last.index, max(last.index - _MAX_GROUP_LINES, 0), -1)
    inside = takewhile(lambda index: _IN_GROUP.found_in(log.raw[index]), above)
    ends = islice((index for index in inside if _GROUP_RULE.found_in(log.raw[index])), 15)
    members = (last_error(log, kind, before=end) for end in ends)
    return next((m for m in members if m and m.rule and not m.retryable), last)


def _better(stated: Candidate, found: Candidate) -> Candidate:
    """Choose between a message that says little and what the logs say."""
    if _is_symptom(stated):
        return stated
    if found.rule and found.weight > Weight.RETRIED:
        return found if not stated.rule or not found.rule.is_local else stated
    empty = not stated.rule and line_types.EPILOGUE.found_in(stated.text)
    return found if empty and found.weight > Weight.EPILOGUE else stated


def _is_symptom(candidate: Candidate) -> bool:
    rule = candidate.rule
    return bool(rule and rule.is_symptom) or _MISREAD_ANSWER.found_in(candidate.text)


def _may_hide_refusal(candidate: Candidate) -> bool:
    return bool(candidate.rule and candidate.rule.may_hide_refusal)


def _behind(chosen: Candidate, candidates: list[Candidate], kind: str | None) -> Candidate | None:
    """The provider's error, where the program only died of having been handed it."""
    others = [f for f in candidates if f.log is not chosen.log and _ends_at(f, len(f.log))]
    if _is_symptom(chosen):
        top = chosen.log.margin_above(chosen.index - 1) + 1
        earlier = last_error(chosen.log, kind, before=top)
        others += [earlier] if earlier and _ends_at(earlier, top) else []
    elif _may_hide_refusal(chosen) and chosen.error_class == "rate_limit":
        others = [f for f in others if f.error_class == "quota" and len(f.log) <= 2]
    elif chosen.vague and (refusal := _refusal_above(chosen, kind)):
        return refusal
    elif chosen.retryable and chosen.weight < Weight.UNCAUGHT:
        last_words = (f for f in others if f.log.statement(f.index).last == len(f.log) - 1)
        others = [f for f in last_words if f.error_class in REFUSALS] + _just_refused(chosen, kind)
    elif not chosen.rule:
        others = [f for f in others if not f.retryable]
    else:
        return None
    causes = [f for f in others if f.weight >= Weight.UNMARKED and f.error_class != UNEXPECTED]
    return min((f for f in causes if not _is_symptom(f)), key=lambda f: f.retryable, default=None)


def _refusal_in_body(chosen: Candidate, kind: str | None) -> Candidate | None:
    """Programs log a response's body just before or after its status, at any level."""
    if not _may_hide_refusal(chosen):
        return None
    log = chosen.log
    top = log.margin_above(chosen.index - 1)
    first = top if line_types.TRACEBACK.found_in(log[top]) else chosen.index
    for index in (chosen.lines[-1][0] + 1, first - 1):
        if _RESPONSE_BODY.found_in(log[index]) and not _ANOTHER_WAY.found_in(log[index]):
            start = log.margin_above(index) if log[index] == "}" else index
            lines = [(each, log[each]) for each in range(start, index + 1)]
            rule = recognise(text_of(lines), kind)
            if rule and rule.tier is Tier.REASON and rule.error_class in REFUSALS:
                return Candidate(log, chosen.weight, rule, lines)
    return None


def _refusal_above(vague: Candidate, kind: str | None) -> Candidate | None:
    """Agents log the provider's refusal, then end with a summary such as "Upstream error"."""
    log = vague.log
    top = log.margin_above(vague.index - 1)
    start = top if line_types.TRACEBACK.found_in(log[top]) else vague.index
    earlier = last_error(log, kind, before=start) if start else None
    if not earlier or earlier.vague or earlier.error_class not in REFUSALS:
        return None
    if earlier.weight < Weight.ERROR and not parse_error(earlier.text).statuses:
        return None  # It may be the prompt, which some agents echo.
    between = log.between(earlier.index, start + 1)
    went_on = (_ANOTHER_WAY, line_types.RECOVERED, line_types.PROGRESS)
    if any(pattern.found_in(line) for pattern in went_on for line in between):
        return None
    return earlier if _ends_at(earlier, start) else None


def _just_refused(last: Candidate, kind: str | None) -> list[Candidate]:
    """A refusal stops parallel work, and the calls that it cuts off are the last to complain."""
    earlier = last_error(last.log, kind, before=last.index) if last.index else None
    if not earlier or earlier.weight < Weight.ERROR or earlier.error_class not in ("auth", "quota"):
        return []
    if last.log.statement(earlier.index).last < last.index - 1:
        return []
    between = "\n".join(last.log.raw[earlier.index : last.index + 1])
    return [] if _ANOTHER_WAY.found_in(between) else [earlier]


def _ends_at(candidate: Candidate, end: int) -> bool:
    return end - candidate.log.statement(candidate.index).last <= _ADJACENT_LINES
