"""Cuts an attempt's streams to size around the cause, and keeps the cause's place true."""

import json
from dataclasses import replace

from nexuscore.core.diagnosis import Diagnosis
from nexuscore.core.taxonomy import Stream
from nexuscore.evidence.captured import Captured
from nexuscore.reporting.wire import Log

_SOUGHT_CHARS = 60


def stored_logs(
    stdout: Captured, stderr: Captured, diagnosis: Diagnosis | None
) -> tuple[list[Log], Diagnosis | None]:
    streams: dict[Stream, Captured] = {"stdout": stdout, "stderr": stderr}
    if diagnosis and diagnosis.line is None:
        diagnosis = _located(diagnosis, streams)
    logs = []
    for stream, captured in streams.items():
        if diagnosis and diagnosis.stream == stream:
            excerpt = captured.excerpt(diagnosis.line, diagnosis.cause[:_SOUGHT_CHARS])
            diagnosis = replace(diagnosis, line=excerpt.line)
        else:
            excerpt = captured.excerpt()
        logs.append(
            Log(
                stream=stream,
                text=excerpt.text,
                truncated=excerpt.truncated,
                original_bytes=captured.original_bytes,
            )
        )
    return logs, diagnosis


def _located(diagnosis: Diagnosis, streams: dict[Stream, Captured]) -> Diagnosis:
    """Find the line in which an agent stated the cause, perhaps as a JSON string."""
    cause = diagnosis.cause.partition(" (HTTP ")[0][:_SOUGHT_CHARS]
    for stream, captured in streams.items():
        place = max(captured.text.rfind(form) for form in (cause, json.dumps(cause)[1:-1]))
        if cause and place >= 0:
            return replace(diagnosis, stream=stream, line=captured.text.count("\n", 0, place) + 1)
    return diagnosis
