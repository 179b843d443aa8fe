"""The shapes of the API's answers."""

from datetime import date, datetime
from typing import Literal

from pydantic import BaseModel, Field

from metrics.tasks.results import Verdict
from runs.serializers import RunItem, fields_of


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


_RECEIPT_FIELDS = {"run_id", "url", "outcome", "retry_count", "last_error_class"}


class RunReceipt(fields_of(RunItem, without=RunItem.model_fields.keys() - _RECEIPT_FIELDS)):  # type: ignore[misc]
    recent: Recent


class BatchResult(BaseModel):
    run_id: str | None
    status: Literal[201, 200, 422]
    url: str | None
    errors: list[FieldProblem]


class BatchReceipt(BaseModel):
    results: list[BatchResult]


class RunPage(BaseModel):
    items: list[RunItem]
    next: str | None = Field(description="Pass it as `cursor` for the next page.")
    searched_back_to: datetime | None = Field(
        description="Set when a search ran out of time before it reached older runs."
    )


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


class FamilyCounts(BaseModel):
    failed_runs: int


class Costs(BaseModel):
    total: float | None = Field(description="Of the runs whose cost is known; null if none is.")
    failed_runs: float | None


class Successes(BaseModel):
    verified: int
    doubtful: int
    unchecked: int


class InternalRetries(BaseModel):
    total: int
    runs: int
    wait_s: float = Field(description="Of the waits that agents stated.")
    by_class: dict[str, int] = Field(description="Of those that came with their steps.")


class ChangeCounts(BaseModel):
    """Runs that share a pull request make one change."""

    open: int
    merged: int
    reverted: int
    closed: int
    merge_rate: float | None = Field(description="merged ÷ (merged + reverted + closed)")
    cost_per_merged_usd: float | None = Field(
        description="The cost of all runs of the tasks that make changes, ÷ merged."
    )


class Summary(BaseModel):
    runs: RunCounts
    recent: Recent
    first_try_rate: float | None
    recovered: int
    retries: RetryCounts
    error_classes: dict[str, ClassCounts]
    successes: Successes
    internal_retries: InternalRetries
    families: dict[str, FamilyCounts]
    changes: ChangeCounts
    cost_partial: bool = Field(description="Some tokens have no price, so the true cost is higher.")
    cost_usd: Costs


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


class TaskItem(BaseModel):
    task: str | None = Field(description="Null for the runs that state none.")
    counted: int
    succeeded: int
    cost_usd: float | None
    last_run_at: datetime | None
    expected_at: datetime | None = Field(description="By its schedule, or else by its rhythm.")
    missed: bool = Field(description="Whatever the range.")
    changes: ChangeCounts | None = Field(description="Null if its runs made none.")


class TaskPage(BaseModel):
    items: list[TaskItem]
    next: str | None = Field(description="Pass it as `cursor` for the next page.")


class OutageDays(BaseModel):
    first: date
    last: date


class ComparedValue(BaseModel):
    value: str
    counted: int
    succeeded: int
    shared_tasks: int
    difference: float | None = Field(description="Less the baseline's rate, within shared tasks.")
    interval: tuple[float, float] | None
    verdict: Verdict
    outage: OutageDays | None
    changes: ChangeCounts | None = Field(description="Null if its runs made none.")


class Compared(BaseModel):
    by: str
    baseline: str | None
    agent: str | None = Field(description="The agent whose versions are compared.")
    since: datetime | None = Field(description="Later than asked, if only the latest runs count.")
    baseline_changes: ChangeCounts | None
    values: list[ComparedValue]


class ProjectInfo(BaseModel):
    slug: str
    name: str
    uid: str
    url: str
    target_rate: float
    scopes: list[str]


class PauseItem(BaseModel):
    kind: str = Field(description="manual, budget or failures")
    task: str | None = Field(description="Null if every task is paused")
    reason: str
    until: datetime | None = Field(description="When it ends, or a trial run may start")
    trial_due: bool


class PauseList(BaseModel):
    items: list[PauseItem]


class RunPause(PauseItem):
    run_id_taken: bool


class PolicyAnswer(BaseModel):
    class_limits: dict[str, int]
    base_delay: float | None
    class_delays: dict[str, float]
    rules: str = Field(description="The project's diagnosis rules, as TOML.")
    corrections: dict[str, str] = Field(description="Classes, by the key of a failure group.")
    paused: RunPause | None


class TrialAnswer(BaseModel):
    granted: bool


class RetriesOfClass(BaseModel):
    retries: int
    succeeded: int


class AdviceEffect(BaseModel):
    retries_saved: int
    seconds_saved: float = Field(description="Less the longer waits, so it can be negative.")
    usd_saved: float | None
    successes_lost: int
    evidence_until: datetime | None = Field(description="The last run that it would have changed.")


class Advice(BaseModel):
    classes: dict[str, RetriesOfClass]
    class_limits: dict[str, int]
    class_delays: dict[str, float]
    flags: str
    is_applied: bool
    effect: AdviceEffect | None = Field(description="Null if there is nothing to change.")
