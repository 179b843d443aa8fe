"""Validate what an importer read, and encode it as reports."""

import hashlib
import sqlite3
from collections import Counter
from collections.abc import Sequence

from pydantic import ValidationError

from nexuscore.redaction import Redactor, holds_credential
from nexuscore.reporting.logs import redact_logs
from nexuscore.reporting.packing import Document, pack
from nexuscore.reporting.values import faults_of, lower_case, storable_json
from nexuscore.reporting.wire import MAX_ATTEMPTS, OUTCOME_OF_STATUS, Report


def checked(raw: Document, *, secrets: Sequence[str]) -> Document:
    """A valid report that is marked as history. Raises `ValueError`, which quotes no value."""
    raw = storable_json(raw)
    listed = raw.get("attempts")
    if isinstance(listed, list) and len(listed) > MAX_ATTEMPTS:
        report = _valid(raw | {"attempts": None}, secrets)
        report["attempts"] = _many_attempts(raw, listed, secrets)
    else:
        report = _valid(raw, secrets)
    names = [("run_id", report["run_id"]), *(("stage", a["stage"]) for a in _attempts(report))]
    for what, name in dict.fromkeys(names):
        if holds_credential(name) or any(secret in name for secret in secrets):
            raise ValueError(f"{what}: holds a credential, and cannot be redacted as it is a name")
    return report | {"imported": True}


def packed(report: Document, *, secrets: Sequence[str]) -> list[bytes]:
    run = {name: value for name, value in report.items() if name != "attempts"}
    return pack(run, _attempts(report), Redactor(tuple(secrets)))


def _attempts(report: Document) -> list[Document]:
    return report.get("attempts") or []


def _valid(raw: Document, secrets: Sequence[str]) -> Document:
    try:
        valid = Report.model_validate(raw)
    except ValidationError as invalid:
        raise ValueError(faults_of(invalid)) from None
    for attempt in valid.attempts or ():
        redact_logs(attempt, Redactor(tuple(secrets)))
    report = valid.to_wire()
    # The server would move them too, but an unknown `logs` or `error` would confuse `pack`.
    if unknown := {name: report.pop(name) for name in valid.model_extra or () if name in report}:
        report["details"] = unknown | report.get("details", {})
    return report


def _many_attempts(raw: Document, listed: list[Document], secrets: Sequence[str]) -> list[Document]:
    """More than one report may hold, so they are checked as they will be sent: in parts."""
    parts = (listed[at : at + MAX_ATTEMPTS] for at in range(0, len(listed), MAX_ATTEMPTS))
    attempts = [
        attempt
        for part in parts
        for attempt in _attempts(_valid(raw | {"attempts": part}, secrets))
    ]
    keys = {(a.get("invocation"), a["stage"], a["call"], a["number"]) for a in attempts}
    if len(keys) < len(attempts):
        raise ValueError(f"attempts: past {MAX_ATTEMPTS}, each must state its own number")
    return attempts


class RunIds:
    """The runs of one import. They are kept in a temporary file, so memory does not grow."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("")
        self._database.execute("CREATE TABLE runs (id PRIMARY KEY, mark, place, outcome)")

    def claim(self, report: Document, place: str, *, is_partial: bool) -> Counter[str]:
        """How the report changes the count of each outcome. Raises `ValueError` on a clash."""
        run_id, mark = report["run_id"], None if is_partial else _mark(report)
        outcome = OUTCOME_OF_STATUS[lower_case(report["status"])]
        change = Counter[str]([outcome])
        query = "SELECT mark, place, outcome FROM runs WHERE id = ?"
        if known := self._database.execute(query, [run_id]).fetchone():
            known_mark, known_place, known_outcome = known
            if mark and known_mark and mark != known_mark:
                raise ValueError(f"run_id: belongs to a different run, at {known_place}")
            if outcome == "running":
                return Counter()
            change[known_outcome] -= 1
        row = [run_id, mark, place, outcome]
        self._database.execute("REPLACE INTO runs VALUES (?, ?, ?, ?)", row)
        return change

    def close(self) -> None:
        self._database.close()


def _mark(report: Document) -> bytes:
    """Two records are of one run if they start together or, lacking a start, say the same."""
    return hashlib.sha256(ascii(report.get("started_at") or report).encode()).digest()[:8]
