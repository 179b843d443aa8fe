"""SpecDojo's evidence: `exec/evidence/TASK/RUN/`, a folder to a run."""

import json
import re
from collections import defaultdict
from collections.abc import Generator, Iterator
from datetime import datetime

from nexuscore.core.diagnosis import diagnose
from nexuscore.core.taxonomy import UNEXPECTED
from nexuscore.importers.json_values import first_object
from nexuscore.importers.source import Item, Record, Source, Unreadable, shortened
from nexuscore.reporting.packing import Document
from nexuscore.reporting.values import MAX_NAME_CHARS
from nexuscore.reporting.wire import MAX_ATTEMPTS

NAME = "SpecDojo evidence"

# The first describes the executor alone. Only the second knows how later stages ended.
_EVIDENCE, _STATE = "evidence.json", "pipeline-state.json"
_LOG_NAME = re.compile(
    r"(?P<stage>[a-z]+)(?:-attempt-(?P<number>[1-9]\d{0,2}))?(?:\.(?P<stream>stdout|stderr))?\.log"
)
_FAILED = ("failed", "rate_limited", "blocked")

# A stage's logs by attempt, where 0 stands for its last.
_Logs = dict[int, list[Document]]


def recognises(source: Source) -> bool:
    name = source.path.name
    return name == _STATE or (name == _EVIDENCE and "task_id" in first_object(source))


def read(source: Source) -> Iterator[Item]:
    if source.folder and source.path.name == _STATE and source.beside(_EVIDENCE).exists():
        return
    evidence, state = _load(source, _EVIDENCE), _load(source, _STATE)
    logs = yield from _read_logs(source, evidence)
    stages = _stages(evidence, state, logs)
    attempts = [
        attempt for name, stage in stages.items() for attempt in _attempts(name, stage, logs[name])
    ]
    yield Record(_run(evidence, state, stages) | {"attempts": attempts})


def _load(source: Source, name: str) -> Document:
    path = source.beside(name)
    if not path.is_file():
        return {}
    if path != source.path and not source.holds(path):
        raise Unreadable(f"{name} leads out of the imported folder")
    document = first_object(Source(path, source.options))
    if document.get("schema_version") != 1:
        raise Unreadable(f"{name} is damaged, or is not of SpecDojo's version 1")
    return document


def _read_logs(source: Source, evidence: Document) -> Generator[Item, None, dict[str, _Logs]]:
    """A ref's path starts at the repository's root, and only its name tells whose log it is."""
    refs = {source.beside(ref["path"]).name: ref for ref in evidence.get("log_refs") or ()}
    logs: dict[str, _Logs] = defaultdict(lambda: defaultdict(list))
    for name in sorted({*refs, *(path.name for path in source.path.parent.glob("*.log"))}):
        if not (parts := _LOG_NAME.fullmatch(name)):
            continue
        if not isinstance(text := source.log(name), str):
            yield text
            continue
        stage = "executor" if parts["stage"] == "command" else parts["stage"]
        log = {"stream": parts["stream"] or "output", "text": text}
        truncated = refs.get(name, {}).get("truncated")
        logs[stage][int(parts["number"] or 0)].append(log | {"truncated": truncated})
    return logs


def _stages(evidence: Document, state: Document, logs: dict[str, _Logs]) -> dict[str, Document]:
    stages = {name: dict(stage) for name, stage in state.get("stages", {}).items()}
    if evidence:
        noted = stages.get("executor", {})
        has_ended = noted.get("status") in ("succeeded", *_FAILED)
        executor = evidence["stage"] | noted if has_ended else noted | evidence["stage"]
        executor["command"] = (evidence.get("command") or {}).get("value")
        stages = {"executor": executor} | {n: s for n, s in stages.items() if n != "executor"}
    if stages.get("integrate", {}).get("status") == "running":
        # This stage commits the state file, which in Git therefore never sees it end.
        stages["integrate"]["status"] = "succeeded"
    for name, kept in logs.items():
        if name not in stages and max(kept):
            # Numbered logs are written only when their stage fails.
            stages[name] = {"status": "failed", "attempts": max(kept)}
    return stages


def _run(evidence: Document, state: Document, stages: dict[str, Document]) -> Document:
    named = evidence or state
    starts, ends = (
        [datetime.fromisoformat(stage[name]) for stage in stages.values() if stage.get(name)]
        for name in ("started_at", "completed_at")
    )
    updates = [datetime.fromisoformat(state["updated_at"])] if "updated_at" in state else []
    return {
        # Many tasks have an `attempt-1`.
        "run_id": shortened(f"{named['task_id']}/{named['run_id']}", MAX_NAME_CHARS),
        "task": named["task_id"],
        "status": _status([stage["status"] for stage in stages.values()]),
        # A resumed run replaces its earlier import, whichever copy comes first.
        "revision": round(max((t.timestamp() for t in ends + updates), default=0) * 1000),
        "started_at": min(starts, default=None),
        "finished_at": max(ends, default=None),
        "agent": stages.get("executor", {}).get("actor"),
        "files_changed": (evidence.get("diff_summary") or {}).get("files_changed"),
        "details": {n: evidence[n] for n in ("final_message", "validations") if evidence.get(n)},
    }


def _status(statuses: list[str]) -> str:
    if failures := [status for status in statuses if status in _FAILED]:
        return "rate_limited" if failures[-1] == "rate_limited" else "failed"
    # Nothing more will be heard of an unfinished run, which as `running` would be marked lost.
    return "succeeded" if set(statuses) == {"succeeded"} else "cancelled"


def _attempts(name: str, stage: Document, logs: _Logs) -> list[Document]:
    if stage["status"] == "pending":
        return []
    count = max(stage.get("attempts") or 1, 1)
    if count > MAX_ATTEMPTS:
        raise Unreadable(f"the stage {name} claims more than {MAX_ATTEMPTS} attempts")
    if max(logs, default=0) <= count:
        return _call(name, stage, count, logs, call=1)
    # Logs past the count are those of a failure from which the stage was resumed.
    earlier = _call(name, {"status": "failed"}, max(logs), logs | {0: []}, call=1)
    return earlier + _call(name, stage, count, {0: logs.get(0, [])}, call=2)


def _call(name: str, stage: Document, count: int, logs: _Logs, *, call: int) -> list[Document]:
    """Only a count is kept of the attempts before the last, and perhaps their logs."""
    common = {
        "stage": name,
        "call": call,
        "kind": "sandbox" if stage.get("command") else None if name == "integrate" else "agent",
        "command": stage.get("command"),
        "details": {"actor": stage["actor"]} if stage.get("actor") else None,
    }
    attempts: list[Document] = [
        common | {"number": n, "status": "failed", "action": "retry", "logs": logs.get(n, [])}
        for n in range(1, count + 1)
    ]
    attempts[0]["started_at"] = stage.get("started_at")
    status = stage["status"]
    by_stream = {log["stream"]: log for log in (*logs.get(0, ()), *logs.get(count, ()))}
    attempts[-1] |= {
        "status": "failed" if status in _FAILED else _status([status]),
        "action": "abort" if status in _FAILED else None,
        "finished_at": stage.get("completed_at"),
        "exit_code": stage.get("exit_code"),
        "logs": list(by_stream.values()),
    }
    for attempt in attempts:
        if attempt["status"] == "failed":
            attempt["error"] = _error(attempt, status if attempt is attempts[-1] else "failed")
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
