"""Diagnose a process from its message, its two streams and its exit code."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from nexuscore.diagnosis import line_types
from nexuscore.diagnosis.candidate import Candidate
from nexuscore.diagnosis.cause import one_line, quote, with_details
from nexuscore.diagnosis.log import Log
from nexuscore.diagnosis.patterns import any_case
from nexuscore.diagnosis.project_rules import apply_rules
from nexuscore.diagnosis.ranking import terminal_error
from nexuscore.diagnosis.result import Diagnosis, cut_short, read_exit
from nexuscore.diagnosis.rule import Rule, Tier, recognise
from nexuscore.diagnosis.second_opinion import with_second_opinion
from nexuscore.diagnosis.waits import stated_wait_s
from nexuscore.taxonomy import LOCAL_CLASSES, UNEXPECTED, UNKNOWN, Stream

_HEADER_LINES = 25
_HEADER = any_case(r"^[<\s]*(retry-after(-ms)?|date): ")
# In a sandbox an error is the code's own, unless it came from a provider or a package registry.
_OUTSIDE_SERVICE = any_case(
    r"openai|anthropic|litellm|genai|gemini|bedrock|ollama|api error|\bllm\b|nexuscore",
    r"pypi|\bnpm\b|registry|crates\.io",
)


def diagnose(
    *,
    stdout: str = "",
    stderr: str = "",
    exit_code: int | None = None,
    kind: str | None = None,
    message: str = "",
    rules: Sequence[Rule] = (),
    command: str = "",
    rules_only: bool = False,
) -> Diagnosis:
    """Why a process failed.

    `message` is an error already known to be the one that ended it, and is weighed before the
    logs. `rules` are a project's own, and come before the built-in ones. `command` says whose
    exit code it is. `rules_only` leaves out the second opinion.
    """
    logs = [Log(stderr, "stderr"), Log(stdout, "stdout")]
    candidate = terminal_error(message, logs, exit_code, kind)
    if rules and (own := apply_rules(rules, candidate, logs)):
        return _describe(own, logs)
    if candidate and candidate.rule:
        return _steer(_describe(candidate, logs), kind, candidate.text)
    by_exit = read_exit(exit_code, command)
    quoted = _describe(candidate, logs) if candidate else None
    if not quoted and not cut_short(exit_code):
        quoted = _last_words(logs)
    diagnosis = replace(quoted or by_exit, error_class=by_exit.error_class, rule=by_exit.rule)
    if kind == "patch" and cut_short(exit_code):
        return diagnosis
    diagnosis = _steer(diagnosis, kind, "")
    if rules_only or not quoted or (not candidate and _was_passed_over(quoted.cause)):
        return diagnosis
    # Models write to standard output, so a line there must call itself an error to get a retry.
    return with_second_opinion(diagnosis, may_retry=bool(candidate) or quoted.stream == "stderr")


@lru_cache(maxsize=256)
def class_of(message: str | None) -> str:
    """The class of a model call that failed with this message."""
    return diagnose(message=message, kind="llm").error_class if message else UNKNOWN


def _describe(candidate: Candidate, logs: list[Log]) -> Diagnosis:
    candidate = with_details(candidate, logs)
    index, cause = quote(candidate)
    stream = candidate.log.stream
    place = (stream, index + 1) if stream else _locate(candidate.log[index].strip(), logs)
    wait_s = stated_wait_s(candidate.text)
    if wait_s is None and candidate.retryable:
        wait_s = _wait_nearby(candidate)
    return Diagnosis(candidate.error_class, cause, candidate.rule_name, wait_s, *place)


def _locate(message: str, logs: list[Log]) -> tuple[Stream | None, int | None]:
    """Where a message, or what follows its exception's name, last stands in the logs."""
    needle = (message.partition(": ")[2] or message)[:80]
    for log in logs:
        if needle and (position := log.text.rfind(needle)) >= 0:
            return log.stream, log.text.count("\n", 0, position) + 1
    return None, None


def _wait_nearby(candidate: Candidate) -> float | None:
    """A wait in the response's headers around the error, or in a sentence just below it."""
    log, last = candidate.log, candidate.lines[-1][0]
    start, end = max(candidate.index - _HEADER_LINES, 0), last + _HEADER_LINES
    has_header = "retry-after" in "".join(log.raw[start:end]).lower()
    headers = filter(_HEADER.found_in, reversed(log.between(start, end))) if has_header else ()
    lines = [candidate.wrapper, *headers, *log.between(last + 1, last + 4)]
    return stated_wait_s("\n".join([line[:500] for line in lines]))


def _last_words(logs: list[Log]) -> Diagnosis | None:
    """With no error to quote, the last line that is more than routine."""
    for log in logs:
        for index in range(len(log) - 1, max(len(log) - 20, -1), -1):
            if not line_types.ROUTINE.found_in(log[index]):
                words = one_line(log[index])
                if any(map(str.isalnum, words)):
                    return Diagnosis(UNEXPECTED, words, "", None, log.stream, index + 1)
    return None


def _was_passed_over(line: str) -> bool:
    """Whether a last line is prose, or an error that the search knew and chose not to blame."""
    if (rule := recognise(line)) and rule.tier is not Tier.HINT:
        return True
    return line_types.QUOTATION.found_in(line) or line_types.PROSE.found_in(line.partition(". ")[0])


def _steer(diagnosis: Diagnosis, kind: str | None, error: str) -> Diagnosis:
    """What the kind of work implies about a failure that nothing else explains."""
    if kind == "patch" and diagnosis.error_class == UNEXPECTED and not error:
        return replace(diagnosis, error_class="patch_apply", rule="kind.patch")
    if kind != "sandbox" or diagnosis.error_class.startswith(("sandbox", "patch")):
        return diagnosis
    if diagnosis.error_class not in LOCAL_CLASSES and _OUTSIDE_SERVICE.found_in(error):
        return diagnosis
    return replace(diagnosis, error_class="sandbox", rule="kind.sandbox", retry_after_s=None)
