"""SpecDojo's evidence: `exec/evidence/TASK/RUN/`, a folder to a run."""

import json
import re
from collections import defaultdict
from collections.abc import Generator, Iterator
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, Field

from nexuscore.diagnosis import diagnose
from nexuscore.importers.json_values import first_object, only_object
from nexuscore.importers.source import Item, Record, Source, Unreadable, shortened
from nexuscore.reporting.packing import Document
from nexuscore.reporting.values import MAX_NAME_CHARS, Time, lower_case
from nexuscore.reporting.wire import MAX_ATTEMPTS
from nexuscore.taxonomy import UNEXPECTED

NAME = "SpecDojo evidence"

_EVIDENCE, _STATE = "evidence.json", "pipeline-state.json"
_LOG_NAME = re.compile(
    r"(?P<stage>[a-z]+)(?:-attempt-(?P<number>[1-9]\d{0,2}))?(?:\.(?P<stream>stdout|stderr))?\.log"
)
_FAILED = ("failed", "rate_limited", "blocked")

# A stage's logs by attempt, where 0 stands for its last.
_Logs = dict[int, list[Document]]
_Status = Literal["pending", "running", "succeeded", "failed", "rate_limited", "blocked"]


class _Stage(BaseModel):
    status: Annotated[_Status, BeforeValidator(lower_case)]
    actor: str | None = None
    attempts: int = Field(1, ge=0, le=MAX_ATTEMPTS)
    started_at: Time | None = None
    completed_at: Time | None = None
    exit_code: int | None = None
    command: str | None = None


class _Ref(BaseModel):
    path: str
    truncated: bool | None = None


class _File(BaseModel):
    schema_version: int = Field(1, le=1)
    task_id: str
    run_id: str


class _Evidence(_File):
    """It describes the executor alone, though it may list the reporter's logs."""

    stage: _Stage
    command: dict[str, Any] | None = None
    diff_summary: dict[str, Any] = {}
    final_message: Any = None
    validations: Any = None
    log_refs: list[_Ref] = []


class _State(_File):
    updated_at: Time | None = None
    stages: dict[str, _Stage]


_Kind = TypeVar("_Kind", bound=_File)


def recognises(source: Source) -> bool:
    keys = first_object(source).keys()
    return keys >= {"schema_version", "task_id", "stage"} or source.path.name == _STATE


def read(source: Source) -> Iterator[Item]:
    evidence: _Evidence | None
    state: _State | None
    if "stage" in first_object(source):
        evidence, state = only_object(source, _Evidence), _neighbour(source, _STATE, _State)
    elif source.folder and source.beside(_EVIDENCE).exists():
        return
    else:
        evidence, state = _neighbour(source, _EVIDENCE, _Evidence), only_object(source, _State)
    logs = yield from _read_logs(source, evidence.log_refs if evidence else [])
    stages = _stages(evidence, state, logs)
    attempts = [
        attempt for name, stage in stages.items() for attempt in _attempts(name, stage, logs[name])
    ]
    yield Record(_run(evidence, state, stages) | {"attempts": attempts})


def _neighbour(source: Source, name: str, kind: type[_Kind]) -> _Kind | None:
    if not (path := source.beside(name)).is_file():
        return None
    if not source.holds(path):
        raise Unreadable(f"{name} leads out of the imported folder")
    try:
        return only_object(Source(path, source.options), kind)
    except Unreadable as error:
        raise Unreadable(f"{name}, beside it: {error}") from error


def _read_logs(source: Source, refs: list[_Ref]) -> Generator[Item, None, dict[str, _Logs]]:
    """A ref's path starts at the repository's root, and only its name tells whose log it is."""
    truncated = {source.beside(ref.path).name: ref.truncated for ref in refs}
    logs: dict[str, _Logs] = defaultdict(lambda: defaultdict(list))
    for name in sorted({*truncated, *(path.name for path in source.path.parent.glob("*.log"))}):
        if not (parts := _LOG_NAME.fullmatch(name)):
            continue
        if not isinstance(text := source.log(name), str):
            yield text
            continue
        stage = "executor" if parts["stage"] == "command" else parts["stage"]
        log = {"stream": parts["stream"] or "output", "text": text}
        logs[stage][int(parts["number"] or 0)].append(log | {"truncated": truncated.get(name)})
    return logs


def _stages(
    evidence: _Evidence | None, state: _State | None, logs: dict[str, _Logs]
) -> dict[str, _Stage]:
    stages = dict(state.stages) if state else {}
    if evidence:
        executor = stages.pop("executor", evidence.stage)
        if executor.status in ("pending", "running"):
            executor = evidence.stage
        executor.exit_code = evidence.stage.exit_code
        executor.command = (evidence.command or {}).get("value")
        stages = {"executor": executor} | stages
    if "integrate" in stages and stages["integrate"].status == "running":
        # This stage commits the state file, which in Git therefore never sees it end.
        stages["integrate"].status = "succeeded"
    for name, kept in logs.items():
        if name not in stages and max(kept):
            # Numbered logs are written only when their stage fails.
            stages[name] = _Stage(status="failed", attempts=max(kept))
    return stages


def _run(evidence: _Evidence | None, state: _State | None, stages: dict[str, _Stage]) -> Document:
    named = evidence or state
    assert named
    ends = [stage.completed_at for stage in stages.values() if stage.completed_at]
    changes = [moment.timestamp() for moment in (*ends, state and state.updated_at) if moment]
    return {
        # Many tasks have an `attempt-1`.
        "run_id": shortened(f"{named.task_id}/{named.run_id}", MAX_NAME_CHARS),
        "task": named.task_id,
        "status": _status([stage.status for stage in stages.values()]),
        # A resumed run replaces its earlier import, whichever copy comes first.
        "revision": round(max(changes, default=0) * 1000),
        "started_at": min((s.started_at for s in stages.values() if s.started_at), default=None),
        "finished_at": max(ends, default=None),
        "agent": stages["executor"].actor if "executor" in stages else None,
        "files_changed": evidence and evidence.diff_summary.get("files_changed"),
        "details": evidence and evidence.model_dump(include={"final_message", "validations"}),
    }


def _status(statuses: list[str]) -> str:
    if failures := [status for status in statuses if status in _FAILED]:
        return "rate_limited" if failures[-1] == "rate_limited" else "failed"
    # Nothing more will be heard of an unfinished run, which as `running` would be marked lost.
    return "succeeded" if set(statuses) == {"succeeded"} else "cancelled"


def _attempts(name: str, stage: _Stage, logs: _Logs) -> list[Document]:
    if stage.status == "pending":
        return []
    if max(logs, default=0) <= max(stage.attempts, 1):
        return _call(name, stage, logs, call=1)
    # Logs past the count are those of a failure from which the stage was resumed.
    earlier = _call(name, _Stage(status="failed", attempts=max(logs)), logs | {0: []}, call=1)
    return earlier + _call(name, stage, {0: logs.get(0, [])}, call=2)


def _call(name: str, stage: _Stage, logs: _Logs, *, call: int) -> list[Document]:
    """Only a count is kept of the attempts before the last, and perhaps their logs."""
    count = max(stage.attempts, 1)
    common = {
        "stage": name,
        "call": call,
        "kind": "sandbox" if stage.command else None if name == "integrate" else "agent",
        "command": stage.command,
        "details": {"actor": stage.actor} if stage.actor else None,
    }
    attempts: list[Document] = [
        common | {"number": n, "status": "failed", "action": "retry", "logs": logs.get(n, [])}
        for n in range(1, count + 1)
    ]
    attempts[0]["started_at"] = stage.started_at
    by_stream = {log["stream"]: log for log in (*logs.get(0, ()), *logs.get(count, ()))}
    attempts[-1] |= {
        "status": "failed" if stage.status in _FAILED else _status([stage.status]),
        "action": "abort" if stage.status in _FAILED else None,
        "finished_at": stage.completed_at,
        "exit_code": stage.exit_code,
        "logs": list(by_stream.values()),
    }
    for attempt in attempts:
        if attempt["status"] == "failed":
            attempt["error"] = _error(
                attempt, stage.status if attempt is attempts[-1] else "failed"
            )
    return attempts


def _error(attempt: Document, status: str) -> Document | None:
    """What SpecDojo knows that the logs may not say. The server diagnoses the rest."""
    texts = {log["stream"]: log["text"] for log in attempt["logs"] if log["text"].strip()}
    if not texts:
        message = f"SpecDojo kept no output of this {attempt['stage']} attempt ({status})"
        return {"class": "rate_limit" if status == "rate_limited" else None, "message": message}
    stdout, stderr = texts.get("stdout", ""), texts.get("stderr") or texts.get("output", "")
    found = diagnose(stdout=stdout, stderr=stderr, kind=attempt["kind"]).error_class
    if status == "rate_limited":
        # SpecDojo has the one word for a throttle and for a plan's limit.
        return {"class": "quota" if found == "quota" else "rate_limit"}
    if attempt["stage"] == "reporter" and found == UNEXPECTED and stdout and not _is_json(stdout):
        return {"class": "invalid_output", "message": "The reporter's answer is not JSON"}
    return None


def _is_json(answer: str) -> bool:
    try:
        json.loads(answer[answer.find("{") : answer.rfind("}") + 1])
    except ValueError:
        return False
    return True
