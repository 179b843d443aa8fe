"""Nexus's own evidence folders, which hold a run's failed attempts and what followed each."""

from collections.abc import Generator, Iterator

from pydantic import BaseModel, ConfigDict, Field

from nexuscore.evidence.folder import INDEX, SCHEMA_VERSION
from nexuscore.importers.json_values import first_object, only_object
from nexuscore.importers.source import Item, Record, Source
from nexuscore.reporting.packing import Document
from nexuscore.reporting.values import Time
from nexuscore.reporting.wire import OUTCOME_OF_STATUS

NAME = "Nexus evidence"


class _Entry(BaseModel):
    stage: str
    call: int
    number: int

    @property
    def key(self) -> tuple[str, int, int]:
        return self.stage, self.call, self.number


class _Failure(_Entry):
    model_config = ConfigDict(extra="allow")
    invocation: str | None = None
    action: str = "abort"
    finished_at: Time | None = None


class _Ref(_Entry):
    path: str
    stream: str
    truncated: bool | None = None
    original_bytes: int | None = None


class _Index(BaseModel):
    schema_version: int = Field(le=SCHEMA_VERSION)
    task: str
    run_id: str
    status: str | None = None
    attempts: list[_Failure]
    log_refs: list[_Ref]


def recognises(source: Source) -> bool:
    keys = first_object(source).keys()
    return keys >= {"schema_version", "log_refs"} or (not keys and source.path.name == INDEX)


def read(source: Source) -> Iterator[Item]:
    index = only_object(source, _Index)
    last_of_stage = {failure.stage: failure for failure in index.attempts}
    aborted = any(failure.action == "abort" for failure in last_of_stage.values())
    status = index.status or ("failed" if aborted else "lost")
    attempts = []
    for failure in index.attempts:
        logs = yield from _logs(source, [ref for ref in index.log_refs if ref.key == failure.key])
        attempts.append({"status": "failed", **failure.model_dump(), "logs": logs})
        went_on = failure is not index.attempts[-1] or OUTCOME_OF_STATUS.get(status) == "succeeded"
        if failure is last_of_stage[failure.stage] and failure.action == "retry" and went_on:
            # Had the retry failed too, it would be in the folder.
            retry = failure.model_dump(include={"invocation", "stage", "call"})
            attempts.append(retry | {"number": failure.number + 1, "status": "succeeded"})
    report = {
        "run_id": index.run_id,
        "task": index.task,
        "status": status,
        "failures_only": True,
        "finished_at": max((f.finished_at for f in index.attempts if f.finished_at), default=None),
        "attempts": attempts,
    }
    if attempts:
        yield Record(report, is_partial=True)


def _logs(source: Source, refs: list[_Ref]) -> Generator[Item, None, list[Document]]:
    logs = []
    for ref in refs:
        if isinstance(text := source.log(ref.path), str):
            facts = ref.model_dump(include={"stream", "truncated", "original_bytes"})
            logs.append(facts | {"text": text})
        else:
            yield text
    return logs
