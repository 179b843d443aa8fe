"""Nexus's own evidence folders, which hold a run's failed attempts and what followed each."""

from collections.abc import Generator, Iterator

from nexuscore.evidence.folder import INDEX, SCHEMA_VERSION
from nexuscore.importers.json_values import first_object
from nexuscore.importers.source import Item, Record, Source, Unreadable
from nexuscore.reporting.packing import Document

NAME = "Nexus evidence"

_IDENTITY = ("stage", "call", "number")


def recognises(source: Source) -> bool:
    return source.path.name == INDEX and "task_id" not in first_object(source)


def read(source: Source) -> Iterator[Item]:
    index = first_object(source)
    if index.get("schema_version") != SCHEMA_VERSION or "attempts" not in index:
        raise Unreadable(f"is damaged, or is not evidence of version {SCHEMA_VERSION}")
    failures = []
    for entry in index["attempts"]:
        logs = yield from _logs(source, entry, index["log_refs"])
        failures.append({"status": "failed", **entry, "logs": logs})
    last_of_stage = {failure["stage"]: failure for failure in failures}.values()
    attempts = []
    for failure in failures:
        attempts += [failure, *(_sequel(failure) if failure in last_of_stage else ())]
    aborted = any(failure.get("action", "abort") == "abort" for failure in last_of_stage)
    report = {
        "run_id": index["run_id"],
        "task": index["task"],
        "status": "failed" if aborted else "succeeded",
        "finished_at": max(filter(None, (f.get("finished_at") for f in failures)), default=None),
        "attempts": attempts,
    }
    if failures:
        yield Record(report, is_partial=True)


def _logs(
    source: Source, entry: Document, refs: list[Document]
) -> Generator[Item, None, list[Document]]:
    logs = []
    for ref in refs:
        if all(ref[name] == entry[name] for name in _IDENTITY):
            if isinstance(text := source.log(ref["path"]), str):
                sizes = {name: ref.get(name) for name in ("truncated", "original_bytes")}
                logs.append({"stream": ref["stream"], "text": text, **sizes})
            else:
                yield text
    return logs


def _sequel(failure: Document) -> list[Document]:
    """The attempt after a stage's last failure. Had it failed too, it would be in the folder."""
    following = {
        "retry": {"call": failure["call"], "number": failure["number"] + 1},
        "failover": {"call": failure["call"] + 1, "number": 1},
    }.get(failure.get("action", ""))
    return [{"stage": failure["stage"], "status": "succeeded", **following}] if following else []
