"""Check a command's output: that it is JSON, and what a nested Nexus printed in it."""

import json
import re

from nexuscore.agents.sdk.answers import refuse_constant
from nexuscore.core.retry.loop import RETRIED_ALREADY
from nexuscore.core.retry.policy import KILLED
from nexuscore.diagnosis import Diagnosis
from nexuscore.diagnosis.result import MAX_CAUSE_CHARS
from nexuscore.evidence.truncate import Captured
from nexuscore.lazy import regex
from nexuscore.process.stdin import Spool

MAX_JSON_BYTES = 16 * 1024 * 1024

_QUOTED_CHARS = 120
_PREFIX = "nexus: "
# The lines of a nested Nexus that quote an error. Other programs are called nexus too.
_ALL_BUT_THE_CAUSE = regex(
    rf"^{_PREFIX}(?:failed \((?:likely )?\w+\): |(?:attempt \d+ failed|not tried again"
    r"|the retry then|the report (?:is lost|waits)|the server refused the report"
    r"|could not keep evidence|evidence in |(?:could not|did not) (?:comment|post)|https?://\S+$"
    r"|next: |warning: |the check failed, resuming|no further round|still trying to send).*)",
    re.MULTILINE,
)


def check_output(spool: Spool, captured: Captured) -> Diagnosis | None:
    """Judge the raw bytes, but quote only the redacted text."""
    if spool.size > MAX_JSON_BYTES:
        return _invalid(f"The output is over {MAX_JSON_BYTES >> 20} MiB, too long to check as JSON")
    error = _fault(b"".join(spool.chunks()))
    if error is None:
        return None
    text, line = captured.text.rstrip(), None
    if text and not captured.has_gaps:
        line = min(getattr(error, "lineno", 1), text.count("\n") + 1)
    return _invalid(_cause("output", error, text), line)


def check_answer(answer: str, redacted: str) -> Diagnosis | None:
    error = _fault(answer.encode(errors="replace"))
    return _invalid(_cause("answer", error, redacted)) if error else None


def _fault(data: bytes) -> Exception | None:
    try:
        text = data.decode("utf-8-sig")
        # Nothing is kept: the values would take many times the memory of their text.
        json.loads(text, object_pairs_hook=len, parse_int=len, parse_constant=refuse_constant)
    except (ValueError, RecursionError) as error:
        return error
    return None


def _cause(what: str, error: Exception, text: str) -> str:
    if start := " ".join(text.lstrip()[:_QUOTED_CHARS].split()):
        return f"The {what} is not valid JSON ({getattr(error, 'msg', error)}): {start}"
    return f"The {what} is empty, where JSON was expected"


def _invalid(cause: str, line: int | None = None) -> Diagnosis:
    cause, rule = cause[:MAX_CAUSE_CHARS], "runner.expect_json"
    return Diagnosis("invalid_output", cause, rule, stream="stdout" if line else None, line=line)


def without_inner_remarks(stderr: str) -> str:
    """Every line in its place, but with nothing of Nexus's own except the cause that it quoted."""
    return _ALL_BUT_THE_CAUSE.sub("", stderr).replace(f"{_PREFIX}{RETRIED_ALREADY}", "")


def has_retried_itself(stderr: str) -> bool:
    """Whether the command died of a failure on which it had spent retries of its own."""
    return _ends_with(stderr, RETRIED_ALREADY)


def was_killed_inside(stderr: str) -> bool:
    return _ends_with(stderr, KILLED)


def _ends_with(stderr: str, remark: str) -> bool:
    """Whether nothing but Nexus's own lines follows `remark`."""
    _, found, rest = stderr.rpartition(remark)
    return bool(found) and all(line.startswith(_PREFIX) for line in rest.strip().splitlines())
