"""Scrubbing one run in memory, with its attempts, errors and logs."""

from collections.abc import Container
from itertools import count
from typing import Any

from nexuscore.diagnosis.grouping import group_of
from nexuscore.evidence.truncate import cut
from nexusweb.scrubbing.erasers import Eraser
from runs.ingestion.classify import MAX_CAUSE_CHARS
from runs.models import FACET_CHARS, ClassifiedError, LogArtifact
from runs.records import INVOCATIONS, REPORTED, AttemptRecord, RunRecord, Stated
from runs.steps import OTHER_SESSIONS, STEP_COUNTS, Step

# These were checked against a fixed form when they arrived, and must keep it.
_FIXED_FORM = {"status", "kind", "action", "stream", "started_at", "finished_at"}
_FIXED_FORM |= {"state", "state_at", "base", "patch_id", "branch_patch_id"}


def scrub_record(record: RunRecord, eraser: Eraser) -> bool:
    """Say whether anything changed. The run's columns are then to be derived anew."""
    run = record.run
    before = run.run_id, run.stated
    run.stated = _scrubbed_fields(run.stated, eraser)
    if (run_id := eraser.name(run.run_id)) != run.run_id:
        # Two ids can become the same marker.
        run.run_id = _numbered(run_id, run.pk)
    stages = _new_stages(record, eraser)
    for item in record.attempts.values():
        _scrub_attempt(item, eraser)
        if item.attempt.stage in stages:
            item.attempt.stage, item.unsaved = stages[item.attempt.stage], True
    record.attempts = {item.attempt.key: item for item in record.attempts.values()}
    return before != (run.run_id, run.stated) or any(a.unsaved for a in record.attempts.values())


def _scrubbed_fields(stated: Stated, eraser: Eraser) -> Stated:
    return {name: _scrubbed_field(name, value, eraser) for name, value in stated.items()}


def _scrubbed_field(name: str, value: Any, eraser: Eraser) -> Any:
    if name == STEP_COUNTS:
        return {eraser.text(key): amount for key, amount in value.items()}
    if name == "session_id":
        return eraser.name(value)
    if name == OTHER_SESSIONS:
        return [eraser.name(each) for each in value]
    if name == INVOCATIONS:
        return {key: _scrubbed_fields(each, eraser) for key, each in value.items()}
    if name in ("notices", "changed_tests", "paths"):
        return [eraser.text(each) for each in value]
    if isinstance(value, dict):
        return (
            _scrubbed_fields(value, eraser)
            if name in ("error", "stated", "change", REPORTED)
            else eraser.data(value)
        )
    return eraser.text(value) if isinstance(value, str) and name not in _FIXED_FORM else value


def _new_stages(record: RunRecord, eraser: Eraser) -> dict[str, str]:
    """Stages stay apart, since retries are counted within each."""
    stages = sorted({item.attempt.stage for item in record.attempts.values()})
    renamed: dict[str, str] = {}
    for stage in stages:
        if (scrubbed := eraser.name(stage)) != stage:
            renamed[stage] = _free_name(scrubbed, taken={*stages, *renamed.values()})
    return renamed


def _free_name(name: str, *, taken: Container[str]) -> str:
    if name not in taken and len(name) <= FACET_CHARS:
        return name
    return next(new for number in count(2) if (new := _numbered(name, number)) not in taken)


def _numbered(name: str, number: int) -> str:
    return f"{name[: FACET_CHARS - len(str(number)) - 1]}-{number}"


def _scrub_attempt(item: AttemptRecord, eraser: Eraser) -> None:
    if (stated := _scrubbed_fields(item.stated, eraser)) != item.stated:
        item.attempt.stated, item.unsaved = stated, True
    steps = item.attempt.steps
    if (scrubbed := [_scrubbed_step(step, eraser) for step in steps]) != steps:
        item.attempt.steps, item.unsaved = scrubbed, True
    if item.error:
        item.unsaved |= _scrub_error(item.error, eraser)
    for log in item.logs.values():
        item.unsaved |= _scrub_log(log, item.error, eraser)


def _scrubbed_step(step: Step, eraser: Eraser) -> Step:
    texts = {name: eraser.text(step[name]) for name in ("name", "summary") if name in step}
    if "session_id" in step:
        texts["session_id"] = eraser.name(step["session_id"])
    if "message" in step.get("error", ()):
        texts["error"] = step["error"] | {"message": eraser.text(step["error"]["message"])}
    return step | texts


def _scrub_error(error: ClassifiedError, eraser: Eraser) -> bool:
    """The class stays: a second diagnosis, without the secret or the logs, could move figures."""
    cause, rule = eraser.text(error.cause), eraser.text(error.rule)
    if (cause, rule) == (error.cause, error.rule):
        return False
    _set_cause(error, cause)
    error.rule = rule
    return True


def _scrub_log(log: LogArtifact, error: ClassifiedError | None, eraser: Eraser) -> bool:
    if (scrubbed := eraser.text(text := log.text)) == text:
        return False
    error = error if error and error.stream == log.stream else None
    if error and error.line:
        _follow_line(error, text, scrubbed)
    # A marker can be longer than what it replaces.
    log.text, was_cut, line = cut(scrubbed, keep_line=error.line if error else None)
    log.truncated |= was_cut
    if error:
        error.line = line
    return True


def _follow_line(error: ClassifiedError, text: str, scrubbed: str) -> None:
    """A cause is one line, and may hold a secret that only the line before it gave away."""
    lines = zip(text.split("\n"), scrubbed.split("\n"), strict=True)
    for number, (old, new) in enumerate(lines, 1):
        if number == error.line and old != new and error.cause in old:
            _set_cause(error, error.cause if error.cause in new else new.strip())


def _set_cause(error: ClassifiedError, cause: str) -> None:
    error.cause = cause[:MAX_CAUSE_CHARS]
    error.group_key = group_of(error.error_class, error.cause).key
