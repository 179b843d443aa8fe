"""What a diagnosis says."""

from dataclasses import dataclass

from nexuscore.core.taxonomy import ERROR_CLASSES, Stream

MAX_CAUSE_CHARS = 500


@dataclass(frozen=True)
class Diagnosis:
    """Why something failed. `stream` and `line` (from 1) locate the cause, if it is in a log."""

    error_class: str
    cause: str
    rule: str
    retry_after_s: float | None = None
    stream: Stream | None = None
    line: int | None = None

    @property
    def retryable(self) -> bool:
        return ERROR_CLASSES[self.error_class].retryable
