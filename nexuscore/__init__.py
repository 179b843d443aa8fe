"""Run, retry and diagnose AI-agent work, and report it to a Nexus server."""

import importlib
from typing import TYPE_CHECKING

__version__ = "0.3.0"

# Each name is imported on first use, so that the command starts quickly.
_NAMES_IN_MODULE = {
    "agents.base_agent": ("AnthropicModel", "BaseAgent", "OpenAIModel"),
    "sandbox.bubblewrap": ("SandboxUnavailableError",),
    "sandbox.policy": ("SandboxPolicy",),
    "sandbox.run": ("SandboxExceptionType", "SandboxResult", "run_in_sandbox"),
    "diagnosis": ("Diagnosis", "diagnose"),
    "core.errors": (
        "AgentLimitError",
        "GitError",
        "InvalidModelOutputError",
        "ModelAuthError",
        "ModelConnectionError",
        "ModelContextLengthError",
        "ModelPermissionError",
        "ModelQuotaError",
        "ModelRateLimitError",
        "ModelRequestError",
        "ModelServerError",
        "ModelTimeoutError",
        "NexusCoreError",
        "PatchApplyError",
        "ResourceError",
        "SandboxExecutionError",
        "SandboxSecurityError",
        "SetupError",
        "ToolDeniedError",
        "UnexpectedSystemError",
        "WorkNotDoneError",
        "classify_error",
        "convert_http_error_to_nexus_error",
    ),
    "core.retry_utils": ("RetryContext", "retry", "retry_with_context"),
    "redaction": ("redact_sensitive_text",),
    "integration.github_pr_comment": ("render_summary_card",),
    "pipeline.healing.heal": ("HealResult", "heal"),
    "reporting.policy": ("RunPausedError",),
    "reporting.record_run": ("Run", "record_run"),
}

if TYPE_CHECKING:
    from nexuscore.agents.base_agent import AnthropicModel as AnthropicModel
    from nexuscore.agents.base_agent import BaseAgent as BaseAgent
    from nexuscore.agents.base_agent import OpenAIModel as OpenAIModel
    from nexuscore.core.errors import AgentLimitError as AgentLimitError
    from nexuscore.core.errors import GitError as GitError
    from nexuscore.core.errors import InvalidModelOutputError as InvalidModelOutputError
    from nexuscore.core.errors import ModelAuthError as ModelAuthError
    from nexuscore.core.errors import ModelConnectionError as ModelConnectionError
    from nexuscore.core.errors import ModelContextLengthError as ModelContextLengthError
    from nexuscore.core.errors import ModelPermissionError as ModelPermissionError
    from nexuscore.core.errors import ModelQuotaError as ModelQuotaError
    from nexuscore.core.errors import ModelRateLimitError as ModelRateLimitError
    from nexuscore.core.errors import ModelRequestError as ModelRequestError
    from nexuscore.core.errors import ModelServerError as ModelServerError
    from nexuscore.core.errors import ModelTimeoutError as ModelTimeoutError
    from nexuscore.core.errors import NexusCoreError as NexusCoreError
    from nexuscore.core.errors import PatchApplyError as PatchApplyError
    from nexuscore.core.errors import ResourceError as ResourceError
    from nexuscore.core.errors import SandboxExecutionError as SandboxExecutionError
    from nexuscore.core.errors import SandboxSecurityError as SandboxSecurityError
    from nexuscore.core.errors import SetupError as SetupError
    from nexuscore.core.errors import ToolDeniedError as ToolDeniedError
    from nexuscore.core.errors import UnexpectedSystemError as UnexpectedSystemError
    from nexuscore.core.errors import WorkNotDoneError as WorkNotDoneError
    from nexuscore.core.errors import classify_error as classify_error
    from nexuscore.core.errors import (
        convert_http_error_to_nexus_error as convert_http_error_to_nexus_error,
    )
    from nexuscore.core.retry_utils import RetryContext as RetryContext
    from nexuscore.core.retry_utils import retry as retry
    from nexuscore.core.retry_utils import retry_with_context as retry_with_context
    from nexuscore.diagnosis import Diagnosis as Diagnosis
    from nexuscore.diagnosis import diagnose as diagnose
    from nexuscore.integration.github_pr_comment import render_summary_card as render_summary_card
    from nexuscore.pipeline.healing.heal import HealResult as HealResult
    from nexuscore.pipeline.healing.heal import heal as heal
    from nexuscore.redaction import redact_sensitive_text as redact_sensitive_text
    from nexuscore.reporting.policy import RunPausedError as RunPausedError
    from nexuscore.reporting.record_run import Run as Run
    from nexuscore.reporting.record_run import record_run as record_run
    from nexuscore.sandbox.bubblewrap import (
        SandboxUnavailableError as SandboxUnavailableError,
    )
    from nexuscore.sandbox.policy import SandboxPolicy as SandboxPolicy
    from nexuscore.sandbox.run import SandboxExceptionType as SandboxExceptionType
    from nexuscore.sandbox.run import SandboxResult as SandboxResult
    from nexuscore.sandbox.run import run_in_sandbox as run_in_sandbox
else:
    _MODULE_OF = {name: module for module, names in _NAMES_IN_MODULE.items() for name in names}
    __all__ = sorted(_MODULE_OF)

    def __getattr__(name):
        if name not in _MODULE_OF:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_MODULE_OF[name]}"), name)

    def __dir__():
        return [*__all__, "__version__"]
