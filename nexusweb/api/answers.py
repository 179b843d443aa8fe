"""The shapes of the API's answers."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from nexuscore.core.taxonomy import Action, Kind, Stream
from nexuscore.reporting.wire import AttemptStatus, Outcome


class FieldProblem(BaseModel):
    detail: str
    pointer: str | None = Field(None, description="A JSON Pointer into the report or the body.")
    parameter: str | None = None


class ProblemDocument(BaseModel):
    type: str
    title: str
    status: int
    detail: str
    errors: list[FieldProblem]


class Recent(BaseModel):
    window: int
    counted: int
    succeeded: int
    rate: float | None


class RunReceipt(BaseModel):
    run_id: str
    url: str
    outcome: Outcome
    retry_count: int
    last_error_class: str | None
    recent: Recent


class BatchResult(BaseModel):
    run_id: str | None
    status: Literal[201, 200, 422]
    url: str | None
    errors: list[FieldProblem]


class BatchReceipt(BaseModel):
    results: list[BatchResult]


class Consumption(BaseModel):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    cost_estimated: bool = False


class DetailedConsumption(Consumption):
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    turns: int | None = None
    internal_retries: int | None = None


class RunItem(Consumption):
    run_id: str
    url: str
    status: str
    outcome: Outcome
    revision: int
    started_at: datetime
    finished_at: datetime | None
    duration_s: float | None
    retry_count: int
    recovered: bool
    last_error_class: str | None
    failure_class: str | None
    cause: str | None
    task: str | None = None
    model: str | None = None
    agent: str | None = None
    agent_version: str | None = None
    host: str | None = None
    repo: str | None = None
    branch: str | None = None
    commit: str | None = None
    pr_number: int | None = None
    ci_url: str | None = None
    files_changed: int | None = None
    imported: bool = False
    labels: dict[str, str]


class RunPage(BaseModel):
    items: list[RunItem]
    next: str | None = Field(description="Pass it as `cursor` for the next page.")
    searched_back_to: datetime | None = Field(
        description="Set when a search ran out of time before it reached older runs."
    )


class LogRef(BaseModel):
    stream: Stream
    url: str
    bytes: int
    original_bytes: int
    truncated: bool


class StoredError(BaseModel):
    error_class: str | None = Field(alias="class")
    sent_class: str | None = None
    classified_by: Literal["sender", "server", "person"] | None = None
    type: str | None = None
    message: str | None = None
    cause: str | None = None
    group: str | None = None
    rule: str | None = None
    stream: Stream | None = None
    line: int | None = None
    retry_after_s: float | None = None


class StoredAttempt(DetailedConsumption):
    stage: str
    call: int
    number: int
    status: AttemptStatus
    kind: Kind | None = None
    command: str | None = None
    exit_code: int | None = None
    started_at: datetime | None
    finished_at: datetime | None
    model: str | None = None
    action: Action | None = None
    wait_s: float | None = None
    error: StoredError | None
    details: dict[str, Any]
    log_refs: list[LogRef]
    logs_expired: bool = False


class StoredRun(DetailedConsumption, RunItem):
    heartbeat_s: float | None = None
    details: dict[str, Any]
    attempts: list[StoredAttempt]


class RunCounts(BaseModel):
    total: int
    succeeded: int
    failed: int
    skipped: int
    cancelled: int
    running: int


class RetryCounts(BaseModel):
    total: int
    runs_by_count: dict[str, int]


class ClassCounts(BaseModel):
    errors: int
    failed_runs: int


class Summary(BaseModel):
    runs: RunCounts
    recent: Recent
    first_try_rate: float | None
    recovered: int
    retries: RetryCounts
    error_classes: dict[str, ClassCounts]


class FailureItem(BaseModel):
    group: str
    error_class: str = Field(alias="class")
    pattern: str
    state: str
    failed_runs: int
    runs: int
    url: str


class FailureList(BaseModel):
    items: list[FailureItem]


class ProjectInfo(BaseModel):
    slug: str
    name: str
    uid: str
    url: str
    target_rate: float
    scopes: list[str]
