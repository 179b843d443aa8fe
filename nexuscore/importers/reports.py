"""Nexus's own reports and exports, as JSON or JSON Lines."""

from collections.abc import Iterator
from dataclasses import replace

from nexuscore.importers.json_values import first_object, objects
from nexuscore.importers.source import Item, Record, Source

NAME = "Nexus reports"


def recognises(source: Source) -> bool:
    if source.folder:
        # A folder can hold any JSON, and much of it has one of these names.
        return "run_id" in first_object(source) and '"status"' in source.head
    is_named = source.path.suffix.lower() in (".json", ".jsonl", ".ndjson")
    return (is_named and not source.looks_misread) or bool(first_object(source))


def read(source: Source) -> Iterator[Item]:
    for item in objects(source):
        yield replace(item, is_partial=True) if isinstance(item, Record) else item
