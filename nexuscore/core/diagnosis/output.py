"""Diagnose the output of a process."""

import re
from collections.abc import Sequence

from nexuscore.core.diagnosis.result import MAX_CAUSE_CHARS, Diagnosis
from nexuscore.core.diagnosis.rule import Rule
from nexuscore.core.taxonomy import Stream

_RULES = (
    Rule("quota.wording", "quota", r"quota|credit balance|billing|spend_limit"),
    Rule("context.wording", "context_length", r"context.length|prompt is too long"),
    Rule("throttle.wording", "rate_limit", r"\b429\b|rate.?limit"),
    Rule("auth.wording", "auth", r"\b401\b|authentication|api.key"),
    Rule("permission.wording", "permission", r"\b403\b"),
    Rule("timeout.wording", "timeout", r"\b(408|504)\b|timed out|timeout"),
    Rule("server.wording", "server_error", r"\b(50[023]|529)\b|overloaded"),
    Rule("network.wording", "connection", r"connect|econnreset"),
    Rule("request.wording", "invalid_request", r"\b40[04]\b"),
    Rule("output.wording", "invalid_output", r"jsondecodeerror"),
    Rule("patch.wording", "patch_apply", r"does not apply"),
    Rule("tests.wording", "sandbox", r"^failed |\d+ failed"),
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
    """Why a process failed."""
    texts: list[tuple[Stream | None, str]] = [
        (None, message),
        ("stderr", stderr),
        ("stdout", stdout),
    ]
    for stream, text in texts:
        for number, line in reversed(list(enumerate(text.split("\n"), 1))):
            for rule in (*rules, *_RULES):
                if re.search(rule.pattern, line.lower()):
                    cause = line.strip()[:MAX_CAUSE_CHARS]
                    return Diagnosis(
                        rule.error_class, cause, rule.name, None, stream, stream and number
                    )
    last = (message or stderr or stdout).strip().rpartition("\n")[2][:MAX_CAUSE_CHARS]
    error_class = "sandbox" if kind == "sandbox" else "unexpected"
    return Diagnosis(error_class, last or f"Exited with code {exit_code}", "unrecognised")
