"""Diagnose a process from its message, its two streams and its exit code."""

from collections.abc import Sequence
from dataclasses import replace

from nexuscore.core.diagnosis import marks
from nexuscore.core.diagnosis.cause import one_line, quote
from nexuscore.core.diagnosis.exits import cut_short, read_exit
from nexuscore.core.diagnosis.log import Log, text_of
from nexuscore.core.diagnosis.patterns import Pattern
from nexuscore.core.diagnosis.project_rules import apply_rules
from nexuscore.core.diagnosis.result import Diagnosis
from nexuscore.core.diagnosis.rule import Rule, Tier
from nexuscore.core.diagnosis.search import Finding, Weight, judge, last_error
from nexuscore.core.diagnosis.waits import stated_wait_s
from nexuscore.core.taxonomy import UNEXPECTED, Stream

_HEADER_LINES = 25
_HEADER = Pattern(r"(?i:^[<\s]*(retry-after(-ms)?|date): )")
# In a sandbox an error is the code's own, unless it came from a provider or a package registry.
_OUTSIDE_SERVICE = Pattern(
    r"(?i:openai|anthropic|litellm|genai|gemini|bedrock|ollama|api error|\bllm\b|nexuscore)",
    r"(?i:pypi|\bnpm\b|registry|crates\.io|docker)",
)


def diagnose(
    *,
    stdout: str = "",
    stderr: str = "",
    exit_code: int | None = None,
    kind: str | None = None,
    message: str = "",
    rules: Sequence[Rule] = (),
) -> Diagnosis:
    """Why a process failed.

    `message` is an error already known to be the one that ended it, and is weighed before the
    logs. `rules` are a project's own, and come before the built-in ones.
    """
    logs = [Log(stderr, "stderr"), Log(stdout, "stdout")]
    finding = _read_message(message, kind)
    if not finding or not finding.rule or finding.rule.tier is Tier.HINT:
        finding = _better(finding, _read_logs(logs, exit_code, kind))
    if rules and (own := apply_rules(rules, finding, logs)):
        return _describe(own, logs)
    diagnosis = _describe(finding, logs) if finding else _last_words(logs, exit_code, kind)
    if finding and not finding.rule:
        error_class, rule, _ = read_exit(exit_code, kind)
        diagnosis = replace(diagnosis, error_class=error_class, rule=rule)
    return _steer(diagnosis, kind, finding)


def _read_message(message: str, kind: str | None) -> Finding | None:
    if not message or not (log := Log(message.lstrip(), None)).text:
        return None
    # A message may be a whole traceback or a JSON event.
    structured = len(log) > 1 or log[0].startswith("{")
    found = last_error(log, kind) if structured else None
    if found and (found.rule or marks.TRACEBACK.found_in(log.text)):
        return found
    lines = [(index, log[index]) for index in range(min(len(log), 50))]
    return judge(log, replace(log.statement(0), lines=lines), kind)


def _better(stated: Finding | None, found: Finding | None) -> Finding | None:
    """Choose between a message that says little and what the logs say."""
    if not stated or not found:
        return stated or found
    if found.rule and found.weight > Weight.RETRIED:
        return found
    vague = not stated.rule and marks.EPILOGUE.found_in(text_of(stated.lines))
    return found if vague and found.weight > Weight.EPILOGUE else stated


def _read_logs(logs: list[Log], exit_code: int | None, kind: str | None) -> Finding | None:
    findings = [finding for log in logs if (finding := last_error(log, kind))]
    if cut_short(exit_code):
        findings = [f for f in findings if f.weight is Weight.EVENT or (f.rule and not f.retryable)]
    if all(log.text for log in logs) and not any(f.weight is Weight.EPILOGUE for f in findings):
        # The other stream may well show the process carrying on.
        findings = [finding for finding in findings if finding.weight is not Weight.RETRIED]

    def rank(finding: Finding) -> tuple[bool, bool, int]:
        name = finding.rule.name if finding.rule else ""
        verdict = kind == "sandbox" and name == "tests.failed"
        return name.startswith("security."), verdict, finding.weight

    return max(findings, key=rank, default=None)


def _describe(finding: Finding, logs: list[Log]) -> Diagnosis:
    index, cause = quote(finding)
    stream, line = finding.log.stream, index + 1
    if not stream:
        stream, line = _locate(finding.log[index].strip(), logs)
    wait_s = stated_wait_s(finding.text)
    if wait_s is None and finding.retryable:
        wait_s = _wait_nearby(finding)
    rule = finding.rule
    error_class, name = (rule.error_class, rule.name) if rule else (UNEXPECTED, "unrecognised")
    return Diagnosis(error_class, cause, name, wait_s, stream, line if stream else None)


def _locate(text: str, logs: list[Log]) -> tuple[Stream | None, int]:
    """Where a message, or what follows its exception's name, last stands in the logs."""
    needle = (text.partition(": ")[2] or text)[:80]
    for log in logs:
        if needle and (position := log.text.rfind(needle)) >= 0:
            return log.stream, log.text.count("\n", 0, position) + 1
    return None, 0


def _wait_nearby(finding: Finding) -> float | None:
    """A wait in the response's headers above the error, or in a sentence just below it."""
    log, last = finding.log, finding.lines[-1][0]
    above = log.raw[max(0, finding.index - _HEADER_LINES) : finding.index]
    below = log.raw[last + 1 : last + 4]
    lines = [finding.wrapper, *filter(_HEADER.found_in, reversed(above)), *below]
    return stated_wait_s("\n".join(line[:500] for line in lines))


def _last_words(logs: list[Log], exit_code: int | None, kind: str | None) -> Diagnosis:
    """With no error to quote: the signal, else the last line that is more than routine."""
    error_class, rule, cause = read_exit(exit_code, kind)
    routine = (marks.CHATTER, marks.WARNING, marks.FRAME, marks.RETRYING, marks.RECOVERED)
    for log in logs if not cut_short(exit_code) else ():
        for index in range(len(log) - 1, max(len(log) - 20, -1), -1):
            line = log[index]
            if not line.startswith('{"') and not any(mark.found_in(line) for mark in routine):
                if any(map(str.isalnum, words := one_line(line))):
                    return Diagnosis(error_class, words, rule, None, log.stream, index + 1)
    return Diagnosis(error_class, cause, rule)


def _steer(diagnosis: Diagnosis, kind: str | None, finding: Finding | None) -> Diagnosis:
    """What the kind of work implies about a failure that nothing else explains."""
    if kind == "patch" and diagnosis.rule in ("unrecognised", "program.files"):
        return replace(diagnosis, error_class="patch_apply", rule="kind.patch")
    if kind != "sandbox" or diagnosis.error_class.startswith(("sandbox", "patch")):
        return diagnosis
    outside = finding and _OUTSIDE_SERVICE.found_in(finding.text)
    if outside and diagnosis.error_class != UNEXPECTED:
        return diagnosis
    return replace(diagnosis, error_class="sandbox", rule="kind.sandbox", retry_after_s=None)
