"""Runs as CSV or JSON Lines, a chunk at a time."""

import codecs
import csv
import io
import json
from collections.abc import Iterable, Iterator
from datetime import datetime

from django.core.serializers.json import DjangoJSONEncoder
from django.db.models import prefetch_related_objects

from runs.models import LogArtifact, Run
from runs.records import load_records
from runs.serializers import exported_report, run_item
from runs.visibility import visible_part

# A report's own names come first, so that the file can be imported again.
CSV_COLUMNS = (
    "run_id",
    "status",
    "started_at",
    "finished_at",
    "task",
    "model",
    "agent",
    "agent_version",
    "host",
    "repo",
    "branch",
    "commit",
    "pr_number",
    "ci_url",
    "files_changed",
    "input_tokens",
    "output_tokens",
    "cost_usd",
    "cost_estimated",
    "labels",
    "failure_class",
    "retry_count",
    "last_error_class",
    "outcome",
    "duration_s",
    "cause",
    "cost_partial",
    "change_id",
    "change_state",
    "pull_request",
)
_FORMULA_STARTS = tuple("=+-@＝＋－＠")
_RUNS_PER_LOAD = 25


def csv_parts(chunks: Iterable[list[Run]]) -> Iterator[bytes]:
    # Without the mark, Excel reads UTF-8 as the system's legacy encoding.
    yield codecs.BOM_UTF8 + _csv([CSV_COLUMNS])
    for runs in chunks:
        _load_changes(runs)
        yield _csv(map(_row, runs))


def jsonl_parts(chunks: Iterable[list[Run]], *, with_logs: bool) -> Iterator[bytes]:
    logs = LogArtifact.objects.all() if with_logs else None
    for runs in chunks:
        _load_changes(runs)
        for start in range(0, len(runs), _RUNS_PER_LOAD):
            for record in load_records(runs[start : start + _RUNS_PER_LOAD], logs=logs):
                report = exported_report(visible_part(record, reads_logs=with_logs))
                yield json.dumps(report, cls=DjangoJSONEncoder).encode() + b"\n"


def _load_changes(runs: list[Run]) -> None:
    prefetch_related_objects([run for run in runs if "change" in run.stated], "change")


def _csv(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(rows)
    return text.getvalue().encode()


def _row(run: Run) -> list[object]:
    item = run_item(run)
    if run.duration_ms is None and run.started_at == run.finished_at:
        # Importing both times would turn an unknown duration into zero.
        item["finished_at"] = None
    item["cost_estimated"] = None if run.cost_usd is None else run.cost_estimated
    item["cost_partial"] = run.cost_partial or None
    if "change" in run.stated:
        # Runs that made one change share its id. The letter keeps it text in a spreadsheet.
        item["change_id"] = f"c{run.change.group:016x}"
        item["change_state"] = run.change.state
        item["pull_request"] = run.change.pull_request or None
    item["labels"] = item["labels"] or None
    return [_cell(item.get(column)) for column in CSV_COLUMNS]


def _cell(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, bool | dict):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS):
        return f"'{value}"
    return value
