"""The error classes, and what is done about each by default."""

from dataclasses import dataclass
from typing import Literal

Action = Literal["retry", "failover", "skip", "abort"]
Kind = Literal["llm", "agent", "sandbox", "patch"]
Stream = Literal["stdout", "stderr", "output"]


@dataclass(frozen=True)
class ErrorClass:
    id: str
    action: Action
    meaning: str
    advice: str

    @property
    def retryable(self) -> bool:
        return self.action == "retry"


_CLASSES = (
    ErrorClass(
        "rate_limit",
        "retry",
        "The provider throttled the request.",
        "Wait as long as the provider asks. If it keeps happening, run fewer jobs at once or "
        "ask for a higher limit.",
    ),
    ErrorClass(
        "timeout",
        "retry",
        "The model call took too long.",
        "Try again. If it keeps happening, raise the timeout, stream the answer or ask for less.",
    ),
    ErrorClass(
        "connection",
        "retry",
        "The connection failed or was cut.",
        "Try again. If it keeps happening, check the base URL, DNS and any proxy on the way.",
    ),
    ErrorClass(
        "server_error",
        "retry",
        "The provider failed or is overloaded.",
        "Try again with longer waits, and check the provider's status page. A fallback model "
        "gets runs through an outage.",
    ),
    ErrorClass(
        "invalid_output",
        "retry",
        "The answer was not the JSON or structure asked for.",
        "Read the raw answer. Tighten the prompt, use structured output, raise the output limit "
        "or fail over to another model.",
    ),
    ErrorClass(
        "auth",
        "abort",
        "The key is missing, wrong or expired.",
        "Set a valid key or sign in again where the job runs. Retrying cannot help.",
    ),
    ErrorClass(
        "permission",
        "abort",
        "The account may not use this model or region.",
        "Grant the account access, or choose a model and region that it may use.",
    ),
    ErrorClass(
        "quota",
        "abort",
        "The account is out of credit or past a daily or plan limit.",
        "Add credit, raise the limit or wait for it to reset. Retrying cannot help.",
    ),
    ErrorClass(
        "context_length",
        "abort",
        "The prompt is too long for the model.",
        "Send less, summarise the history or choose a model with a larger context window.",
    ),
    ErrorClass(
        "invalid_request",
        "abort",
        "The provider refused the request as it was written.",
        "Check the model name and parameters, or reword what the content policy refused.",
    ),
    ErrorClass(
        "sandbox",
        "abort",
        "Tests or executed code failed, timed out or ran out of memory.",
        "Read the output and fix the code or its limits. The same code will fail the same way.",
    ),
    ErrorClass(
        "sandbox_security",
        "abort",
        "The code tried a forbidden operation or module.",
        "Review what the code tried to do before you run it again or relax the policy.",
    ),
    ErrorClass(
        "patch_apply",
        "abort",
        "A patch or edit did not apply.",
        "Make the change again from the current files. Models get search-and-replace edits right "
        "more often than diffs.",
    ),
    ErrorClass(
        "unexpected",
        "abort",
        "No rule recognised the failure.",
        "Read the output. If the failure returns, add a rule that names it.",
    ),
)

ERROR_CLASSES = {error_class.id: error_class for error_class in _CLASSES}
UNEXPECTED = "unexpected"

# A failed run can be put down to these too, though no attempt ever has them.
LOST = "lost"
UNKNOWN = "unknown"
FAILURE_CLASSES = (*ERROR_CLASSES, LOST, UNKNOWN)
