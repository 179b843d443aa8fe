"""NexusCore's run history: `.nexus/history/KIND.log.jsonl`, a run to a line."""

from collections.abc import Iterator

from nexuscore.importers.json_values import first_object, objects
from nexuscore.importers.source import Item, Record, Source
from nexuscore.reporting.packing import Document
from nexuscore.reporting.wire import OUTCOME_OF_STATUS

NAME = "NexusCore history"

_RENAMED = {"kind": "task", "repo_full_name": "repo", "head_sha": "commit"}
_STATUSES = {"completed": "succeeded", "interrupted": "cancelled", "stopped": "cancelled"}


def recognises(source: Source) -> bool:
    first = first_object(source)
    is_a_report = not first.keys().isdisjoint({*_RENAMED.values(), "attempts"})
    return "run_id" in first and not first.keys().isdisjoint(_RENAMED) and not is_a_report


def read(source: Source) -> Iterator[Item]:
    for item in objects(source):
        yield Record(_report(item.report), item.line) if isinstance(item, Record) else item


def _report(line: Document) -> Document:
    report = {_RENAMED.get(name, name): value for name, value in line.items()}
    status = str(report.get("status")).lower()
    if status in _STATUSES:
        report["status"] = _STATUSES[status]
    details = report.get("details") or {}
    if isinstance(details, dict):
        report.setdefault("model", details.get("model"))
        if OUTCOME_OF_STATUS.get(status) == "failed":
            report["details"] = _explained(details, report.get("summary"))
    return report


def _explained(details: Document, summary: object) -> Document:
    """Where no call failed, only the summary says why the run did."""
    if summary and not (details.get("error_summary") or details.get("last_error_class")):
        return details | {"error_summary": summary}
    return details
