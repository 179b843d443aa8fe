"""Diagnose an exception from any library, without importing that library."""

from dataclasses import replace

from nexuscore.core.diagnosis.output import diagnose
from nexuscore.core.diagnosis.result import Diagnosis


def diagnose_exception(exc: BaseException) -> Diagnosis:
    """Why `exc` was raised. This never raises."""
    text = f"{type(exc).__name__}: {exc}"
    if error_class := getattr(exc, "error_class", None):
        return Diagnosis(error_class, text, "nexus.exception", getattr(exc, "retry_after_s", None))
    headers = getattr(getattr(exc, "response", None), "headers", {})
    wait = headers.get("retry-after")
    return replace(diagnose(message=text), retry_after_s=float(wait) if wait else None)
