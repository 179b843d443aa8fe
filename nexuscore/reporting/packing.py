"""Makes a report safe to store, and small enough to send."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from nexuscore.evidence.truncate import cut
from nexuscore.redaction import Redactor
from nexuscore.reporting.wire import MAX_ATTEMPTS, MAX_JSON_DEPTH

Document = dict[str, Any]
T = TypeVar("T")

# Far below the server's limit, so that a slow link gets one through in the time allowed.
MAX_PART_BYTES = 4 * 1024 * 1024
# A batch adds two levels around each report.
_MAX_DEPTH = MAX_JSON_DEPTH - 2
# Identities and fixed forms, which masking would spoil; and logs, which are redacted already.
_VERBATIM = (
    *("run_id", "session_id", "stage", "status", "kind", "action", "started_at", "finished_at"),
    *("invocation", "logs"),
)
_HASHES = ("base", "commits", "patch_id", "patch_ids", "branch_patch_id", "landed")


def pack(run: Document, attempts: Sequence[Document], redact: Redactor) -> list[bytes]:
    """Redact and encode a run and its attempts, whose logs are redacted already, as reports.

    Only the last part states a final status, so a run never ends before its attempts arrive.
    """
    run = redacted(run, redact, depth=1)
    encoded = (_encode(redacted(attempt, redact)) for attempt in attempts)
    groups = list(in_groups(encoded, MAX_ATTEMPTS, len))
    unfinished = {**run, "status": "running", "finished_at": None}
    return [
        *(_assemble(unfinished, group) for group in groups[:-1]),
        _assemble(run, groups[-1] if groups else []),
    ]


def halve(report: bytes) -> list[bytes]:
    """Two reports that together say the same, or none if this one cannot be divided."""
    run = json.loads(report)
    attempts = [_encode(attempt) for attempt in run.pop("attempts", None) or ()]
    middle = len(attempts) // 2
    return [_assemble(run, attempts[:middle]), _assemble(run, attempts[middle:])] if middle else []


def in_groups(items: Iterable[T], most: int, size_of: Callable[[T], int]) -> Iterator[list[T]]:
    """Groups of at `most` so many items, each small enough for one request."""
    group: list[T] = []
    size = 0
    for item in items:
        if group and (len(group) == most or size + size_of(item) > MAX_PART_BYTES):
            yield group
            group, size = [], 0
        group.append(item)
        size += size_of(item)
    if group:
        yield group


def redacted(document: Document, redact: Redactor, *, depth: int = 3) -> Document:
    """An attempt or, at `depth` 1, a run, with its free text redacted and cut."""
    verbatim = {key: document[key] for key in _VERBATIM if key in document}
    free_text = {key: value for key, value in document.items() if key not in verbatim}
    # Redact first: cutting could leave an unrecognisable half of a secret.
    clean: Document = _bound(redact.json(free_text), depth)
    for step, original in zip(clean.get("steps") or (), document.get("steps") or (), strict=True):
        if "session_id" in original:
            step["session_id"] = original["session_id"]
    if "details" in clean and (size := len(_encode(clean["details"]))) > MAX_PART_BYTES:
        clean["details"] = {"omitted": f"{size:,} bytes of details were too many to send"}
    if "change" in document:
        # Its hashes look random, and the report format has checked that they are hashes.
        clean["change"] |= {k: v for k, v in document["change"].items() if k in _HASHES}
    return verbatim | clean


def _bound(value: Any, depth: int) -> Any:
    """Cut long strings, and write out as text whatever lies deeper than the server reads."""
    if isinstance(value, dict | list) and depth > _MAX_DEPTH:
        value = json.dumps(value, ensure_ascii=False)
    if isinstance(value, dict):
        return {key: _bound(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_bound(item, depth + 1) for item in value]
    return cut(value).text if isinstance(value, str) else value


def _assemble(run: Document, attempts: Sequence[bytes]) -> bytes:
    if not attempts:
        return _encode(run)
    return _encode(run)[:-1] + b',"attempts":[' + b",".join(attempts) + b"]}"


def _encode(value: Any) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")
