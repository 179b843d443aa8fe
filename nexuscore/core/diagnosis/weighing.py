"""Choose among the errors of a message and two streams the one that ended the process."""

from nexuscore.core.diagnosis import marks
from nexuscore.core.diagnosis.exits import cut_short
from nexuscore.core.diagnosis.finding import Finding, Weight, judge
from nexuscore.core.diagnosis.log import Log, Statement
from nexuscore.core.diagnosis.patterns import Pattern
from nexuscore.core.diagnosis.search import last_error
from nexuscore.core.taxonomy import UNEXPECTED

_MAX_MESSAGE_LINES = 50
_ADJACENT_LINES = 8
# What a program dies of when it takes an error page or an error's body for the answer.
_MISREAD_ANSWER = Pattern(
    r"^KeyError: .(choices|content|candidates|response|message|result).$",
    r"Cannot read properties of undefined \(reading '0'\)",
)


def terminal_error(
    message: str, logs: list[Log], exit_code: int | None, kind: str | None
) -> Finding | None:
    stated = _read_message(message, kind)
    if stated and not stated.vague and not _is_symptom(stated):
        return stated
    findings = _standing([f for log in logs if (f := last_error(log, kind))], logs, exit_code)
    found = max(findings, key=lambda finding: _rank(finding, kind), default=None)
    chosen = _better(stated, found) if stated and found else stated or found
    return (_behind(chosen, findings, kind) or chosen) if chosen else None


def _read_message(message: str, kind: str | None) -> Finding | None:
    if not message or not (log := Log(message.lstrip(), None)).text:
        return None
    # A message may be a whole traceback or a JSON event.
    structured = len(log) > 1 or log[0].startswith("{")
    found = last_error(log, kind) if structured else None
    if found and (found.rule or marks.TRACEBACK.found_in(log.text)):
        return found
    lines = [(index, log[index]) for index in range(min(len(log), _MAX_MESSAGE_LINES))]
    return judge(log, Statement([line for line in lines if line[1]] or lines), kind)


def _standing(findings: list[Finding], logs: list[Log], exit_code: int | None) -> list[Finding]:
    """Those errors that the process did not outlive."""
    if cut_short(exit_code):
        return [f for f in findings if f.weight is Weight.EVENT or (f.rule and not f.retryable)]
    if all(log.text for log in logs) and not any(f.weight is Weight.EPILOGUE for f in findings):
        # The other stream may well show the process carrying on.
        return [f for f in findings if f.weight is not Weight.RETRIED or not f.retryable]
    return findings


def _rank(finding: Finding, kind: str | None) -> tuple[bool, bool, int, bool]:
    verdict = kind == "sandbox" and finding.rule_name == "tests.failed"
    return finding.error_class == "sandbox_security", verdict, finding.weight, not finding.vague


def _better(stated: Finding, found: Finding) -> Finding:
    """Choose between a message that says little and what the logs say."""
    if _is_symptom(stated):
        return stated
    if found.rule and found.weight > Weight.RETRIED:
        return found if not stated.rule or found.error_class != UNEXPECTED else stated
    empty = not stated.rule and marks.EPILOGUE.found_in(stated.text)
    return found if empty and found.weight > Weight.EPILOGUE else stated


def _is_symptom(finding: Finding) -> bool:
    return finding.rule_name == "output.not-json" or _MISREAD_ANSWER.found_in(finding.text)


def _behind(chosen: Finding, findings: list[Finding], kind: str | None) -> Finding | None:
    """The provider's error, where the program only died of having been handed it."""
    others = [f for f in findings if f.log is not chosen.log and _ends_at(f, len(f.log))]
    if _is_symptom(chosen):
        top = chosen.log.margin_above(chosen.index - 1) + 1
        earlier = last_error(chosen.log, kind, before=top)
        others += [earlier] if earlier and _ends_at(earlier, top) else []
    elif chosen.rule_name == "http.429" or chosen.rule_name == "throttle.code":
        others = [f for f in others if f.error_class == "quota" and len(f.log) <= 2]
    elif not chosen.rule:
        others = [f for f in others if not f.retryable]
    else:
        return None
    causes = [f for f in others if f.weight >= Weight.UNMARKED and f.error_class != UNEXPECTED]
    return min((f for f in causes if not _is_symptom(f)), key=lambda f: f.retryable, default=None)


def _ends_at(finding: Finding, end: int) -> bool:
    return end - finding.log.statement(finding.index).last <= _ADJACENT_LINES
