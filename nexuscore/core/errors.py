"""Nexus's exceptions, and the conversion of other libraries' exceptions to them."""

from typing import ClassVar

from nexuscore.diagnosis import Diagnosis
from nexuscore.diagnosis.exceptions import diagnose_exception as diagnose_exception


class NexusCoreError(Exception):
    """The root of all Nexus errors. `retry_after_s` is the wait that the provider asked for."""

    error_class: ClassVar[str] = "unexpected"
    retry_after_s: float | None = None
    # Set on a converted error, so that it is diagnosed exactly as its original was.
    _diagnosis: Diagnosis | None = None

    def __init__(self, *args: object, retry_after_s: float | None = None) -> None:
        super().__init__(*args)
        self.retry_after_s = retry_after_s


class ModelRateLimitError(NexusCoreError):
    """The provider throttled the request."""

    error_class = "rate_limit"


class ModelTimeoutError(NexusCoreError):
    """The model call took too long."""

    error_class = "timeout"


class ModelConnectionError(NexusCoreError):
    """The connection failed or was cut."""

    error_class = "connection"


class ModelServerError(ModelConnectionError):
    """The provider failed or is overloaded."""

    error_class = "server_error"


class InvalidModelOutputError(NexusCoreError):
    """The answer was not the JSON or structure asked for. `output` is the raw answer."""

    error_class = "invalid_output"

    def __init__(
        self, *args: object, output: str | None = None, retry_after_s: float | None = None
    ) -> None:
        super().__init__(*args, retry_after_s=retry_after_s)
        self.output = output


class ModelAuthError(NexusCoreError):
    """The key is missing, wrong or expired."""

    error_class = "auth"


class ModelPermissionError(NexusCoreError):
    """The account may not use this model or region."""

    error_class = "permission"


class ModelQuotaError(NexusCoreError):
    """The account is out of credit or past a daily or plan limit."""

    error_class = "quota"


class ModelContextLengthError(NexusCoreError):
    """The prompt is too long for the model."""

    error_class = "context_length"


class ModelRequestError(NexusCoreError):
    """The provider refused the request as it was written."""

    error_class = "invalid_request"


class SandboxExecutionError(NexusCoreError):
    """Tests or executed code failed, timed out or ran out of memory."""

    error_class = "sandbox"


class SandboxSecurityError(NexusCoreError):
    """The code tried a forbidden operation or module."""

    error_class = "sandbox_security"


class PatchApplyError(NexusCoreError):
    """A patch or edit did not apply."""

    error_class = "patch_apply"


class UnexpectedSystemError(NexusCoreError):
    """A failure that fits no other class."""

    error_class = "unexpected"


class AgentLimitError(NexusCoreError):
    """The agent stopped at a limit of turns, time, spend or output, or gave up in a loop."""

    error_class = "agent_limit"


class WorkNotDoneError(NexusCoreError):
    """The agent claimed success, but did nothing or failed its check."""

    error_class = "not_done"


class ToolDeniedError(NexusCoreError):
    """The agent needed a tool or an approval that it was not given."""

    error_class = "tool_denied"


class SetupError(NexusCoreError):
    """An install, a program, a flag or a configuration file is missing or wrong."""

    error_class = "setup"


class ResourceError(NexusCoreError):
    """The machine ran out of disk space, memory or handles."""

    error_class = "resources"


class GitError(NexusCoreError):
    """A push was rejected, or a ref or the repository is missing."""

    error_class = "git"


EXCEPTION_OF_CLASS: dict[str, type[NexusCoreError]] = {
    exception.error_class: exception
    for parent in (NexusCoreError, ModelConnectionError)
    for exception in parent.__subclasses__()
}


def classify_error(exc: BaseException) -> str:
    """The id of the class that `exc` belongs to. This never raises."""
    return diagnose_exception(exc).error_class


def convert_http_error_to_nexus_error(exc: BaseException) -> NexusCoreError:
    """The Nexus error for `exc`, with `exc` as its cause. A Nexus error comes back as it is."""
    if isinstance(exc, NexusCoreError):
        return exc
    diagnosis = diagnose_exception(exc)
    exception = EXCEPTION_OF_CLASS[diagnosis.error_class]
    error = exception(diagnosis.cause, retry_after_s=diagnosis.retry_after_s)
    error._diagnosis = diagnosis
    error.__cause__ = exc
    return error
