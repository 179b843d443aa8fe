"""The error classes: whose problem each is, and what is done about it by default."""

from dataclasses import dataclass
from typing import Literal

Action = Literal["retry", "failover", "skip", "abort"]
Kind = Literal["llm", "agent", "sandbox", "patch"]
Stream = Literal["stdout", "stderr", "output"]
Family = Literal["provider", "account", "agent", "environment", "unknown"]

FAMILY_NAMES: dict[Family, str] = {
    "provider": "Model provider",
    "account": "Account",
    "agent": "Agent",
    "environment": "Environment",
    "unknown": "Unknown",
}


@dataclass(frozen=True)
class ErrorClass:
    id: str
    action: Action
    meaning: str
    advice: str
    family: Family = "unknown"
    name: str = ""

    @property
    def retryable(self) -> bool:
        return self.action == "retry"


def _class(id: str, name: str, family: Family, action: Action, *texts: str) -> ErrorClass:
    meaning, advice = texts
    return ErrorClass(id, action, meaning, advice, family, name)


# fmt: off
_CLASSES = (
    _class(
        "rate_limit", "Rate limited", "provider", "retry",
        "The provider throttled the request.",
        "Wait as long as the provider asks. If it keeps happening, run fewer jobs at once or "
        "ask for a higher limit.",
    ),
    _class(
        "timeout", "Timed out", "provider", "retry",
        "A model call, a tool or a command took too long.",
        "Try again. If it keeps happening, raise the timeout, stream the answer or ask for less.",
    ),
    _class(
        "connection", "Connection failed", "provider", "retry",
        "The connection failed or was cut.",
        "Try again. If it keeps happening, check the base URL, DNS and any proxy on the way.",
    ),
    _class(
        "server_error", "Provider error", "provider", "retry",
        "The provider failed or is overloaded.",
        "Try again with longer waits, and check the provider's status page. A fallback model "
        "gets runs through an outage.",
    ),
    _class(
        "auth", "Bad credentials", "account", "abort",
        "The key is missing, wrong or expired.",
        "Set a valid key or sign in again where the job runs. Retrying cannot help.",
    ),
    _class(
        "permission", "No access", "account", "abort",
        "The account may not use this model or region.",
        "Grant the account access, or choose a model and region that it may use.",
    ),
    _class(
        "quota", "Out of quota", "account", "abort",
        "The account is out of credit or past a daily or plan limit.",
        "Add credit, raise the limit or wait for it to reset. Retrying cannot help.",
    ),
    _class(
        "invalid_output", "Unusable answer", "agent", "retry",
        "The answer was not the JSON or structure asked for.",
        "Read the raw answer. Tighten the prompt, use structured output, raise the output limit "
        "or fail over to another model.",
    ),
    _class(
        "invalid_request", "Request refused", "agent", "abort",
        "The provider refused the request as it was written.",
        "Check the model name and parameters, or reword what the content policy refused.",
    ),
    _class(
        "context_length", "Prompt too long", "agent", "abort",
        "The prompt is too long for the model.",
        "Send less, summarise the history or choose a model with a larger context window.",
    ),
    _class(
        "agent_limit", "Limit reached", "agent", "abort",
        "The agent stopped at a limit of turns, time, spend or output, or gave up in a loop.",
        "Raise the limit, or split the task.",
    ),
    _class(
        "not_done", "Work not done", "agent", "abort",
        "The agent claimed success, but did nothing or failed its check.",
        "Read the check's output and the agent's last answer. Say in the prompt what done means.",
    ),
    _class(
        "sandbox", "Tests failed", "agent", "abort",
        "Tests or executed code failed, timed out or ran out of memory.",
        "Read the output and fix the code or its limits. The same code will fail the same way.",
    ),
    _class(
        "sandbox_security", "Sandbox violation", "agent", "abort",
        "The code tried a forbidden operation or module.",
        "Review what the code tried to do before you run it again or relax the policy.",
    ),
    _class(
        "patch_apply", "Patch failed", "agent", "abort",
        "A patch or edit did not apply.",
        "Make the change again from the current files. Models get search-and-replace edits right "
        "more often than diffs.",
    ),
    _class(
        "setup", "Setup problem", "environment", "abort",
        "An install, a program, a flag or a configuration file is missing or wrong.",
        "Fix the job's setup. The same command will fail the same way.",
    ),
    _class(
        "resources", "Out of resources", "environment", "abort",
        "The machine ran out of disk space, memory or handles.",
        "Free what ran out, or use a larger machine.",
    ),
    _class(
        "git", "Git failed", "environment", "abort",
        "A push was rejected, or a ref or the repository is missing.",
        "Check the checkout, the branch and the token's rights to the repository.",
    ),
    _class(
        "tool_denied", "Tool denied", "environment", "abort",
        "The agent needed a tool or an approval that it was not given.",
        "Allow the tool in the agent's options, or change the task so that it is not needed.",
    ),
    _class(
        "unexpected", "Unexpected error", "unknown", "abort",
        "The program crashed, or no rule recognised the failure.",
        "Read the output. If the failure returns, add a rule that names it.",
    ),
)
# A failed run can have one of these, though no attempt ever does.
_RUN_CLASSES = (
    _class(
        "lost", "Runner went silent", "unknown", "abort",
        "The runner went silent before the run ended.",
        "Look for a killed job, a full disk or a lost network where it ran.",
    ),
    _class(
        "unknown", "No cause reported", "unknown", "abort",
        "The run failed, and no reported error ended it.",
        "Report attempts with their output, so that the failure can be diagnosed.",
    ),
)
# fmt: on

ERROR_CLASSES = {error_class.id: error_class for error_class in _CLASSES}
ALL_CLASSES = {error_class.id: error_class for error_class in (*_CLASSES, *_RUN_CLASSES)}
FAILURE_CLASSES = tuple(ALL_CLASSES)
UNEXPECTED, LOST, UNKNOWN = "unexpected", "lost", "unknown"
# Failures of the program or its machine, in which no provider had a part.
LOCAL_CLASSES = (UNEXPECTED, "agent_limit", "not_done", "tool_denied", "setup", "resources", "git")


def classes_in(family: str) -> list[str]:
    return [each.id for each in ALL_CLASSES.values() if each.family == family]
