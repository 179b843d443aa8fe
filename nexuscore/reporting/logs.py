"""Turn output and tracebacks into the logs of a report: redacted first, then cut to size."""

import json
import traceback
from collections.abc import Mapping
from dataclasses import replace

from nexuscore.core.errors import InvalidModelOutputError
from nexuscore.diagnosis import Diagnosis
from nexuscore.evidence.truncate import Captured
from nexuscore.redaction import Redactor
from nexuscore.reporting.wire import Attempt, Log
from nexuscore.taxonomy import Stream
from nexuscore.text import plain_text

_CAUSE_PREFIX_CHARS = 60


class RedactedLog(Log):
    """A log that has been redacted and cut, and is safe to store."""


def cut_log(
    stream: Stream, captured: Captured, line: int | None = None, cause: str = ""
) -> tuple[RedactedLog, int | None]:
    """The log, cut to size around `line`, and that line's new number."""
    text, truncated, line = captured.excerpt(line, cause[:_CAUSE_PREFIX_CHARS])
    size = captured.original_bytes
    return RedactedLog(stream=stream, text=text, truncated=truncated, original_bytes=size), line


def cut_streams(
    streams: Mapping[Stream, Captured], diagnosis: Diagnosis | None
) -> tuple[list[Log], Diagnosis | None]:
    """A process's logs, and its diagnosis with the cause's line in them."""
    if diagnosis and diagnosis.line is None:
        diagnosis = _located(diagnosis, streams)
    logs: list[Log] = []
    for stream, captured in streams.items():
        if diagnosis and diagnosis.stream == stream:
            log, line = cut_log(stream, captured, diagnosis.line, diagnosis.cause)
            diagnosis = replace(diagnosis, line=line)
        else:
            log, _ = cut_log(stream, captured)
        logs.append(log)
    return logs, diagnosis


def redact_logs(attempt: Attempt, redact: Redactor) -> None:
    """Redact and cut those of an attempt's logs that are still raw."""
    for place, raw in enumerate(logs := attempt.logs or []):
        if not isinstance(raw, RedactedLog):
            error = attempt.error if attempt.error and attempt.error.stream == raw.stream else None
            captured = Captured.of(raw.text, redact)
            log, line = cut_log(raw.stream, captured, error.line if error else None)
            stated = raw.model_dump(exclude={"text", "truncated"}, exclude_none=True)
            truncated = raw.truncated or log.truncated
            logs[place] = log.model_copy(update=stated | {"truncated": truncated})
            if error and log.truncated:
                error.line = line


def logs_of(exception: BaseException) -> list[Log]:
    """A model's answer as stdout, and the traceback as stderr."""
    trace = plain_text("".join(traceback.format_exception(exception)))
    logs = [Log(stream="stderr", text=Redactor.from_environment().quoted_from(exception, trace))]
    if isinstance(exception, InvalidModelOutputError) and exception.output is not None:
        logs.insert(0, Log(stream="stdout", text=exception.output))
    return logs


def _located(diagnosis: Diagnosis, streams: Mapping[Stream, Captured]) -> Diagnosis:
    """Find the line in which an agent stated the cause, perhaps as a JSON string."""
    cause = diagnosis.cause.partition(" (HTTP ")[0][:_CAUSE_PREFIX_CHARS]
    for stream, captured in streams.items():
        place = max(captured.text.rfind(form) for form in (cause, json.dumps(cause)[1:-1]))
        if cause and place >= 0:
            return replace(diagnosis, stream=stream, line=captured.text.count("\n", 0, place) + 1)
    return diagnosis
