"""A report, as runners write it and the server reads it. None always means "not stated"."""

from collections import Counter
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, field_validator

from nexuscore.diagnosis import Diagnosis
from nexuscore.git.change import MAX_COMMITS, MAX_PATHS
from nexuscore.reporting.schedule import Schedule
from nexuscore.reporting.values import (
    Count,
    Dollars,
    Int64,
    JsonObject,
    LargeCount,
    Name,
    Ordinal,
    Seconds,
    SessionId,
    Text,
    Time,
    lower_case,
)
from nexuscore.taxonomy import Action, Kind, Stream

MAX_BODY_BYTES = 32 * 1024 * 1024
MAX_BATCH_REPORTS = 1000
MAX_ATTEMPTS = 1000
MAX_SENT_STEPS = 10_000
MAX_SUMMARY_CHARS = 200
MAX_LABELS = 32
MAX_NOTICES = 20
MAX_NOTICE_CHARS = 500
MAX_JSON_DEPTH = 32
MAX_JSON_VALUES = 4_000_000

DEFAULT_STAGE = "main"
# With a session's id after it, the id of a run that is read from its transcript or telemetry.
SESSION_RUN = "session-"

Outcome = Literal["succeeded", "failed", "skipped", "cancelled", "running"]
AttemptStatus = Literal["running", "succeeded", "failed", "cancelled", "expected_failure"]
StepType = Literal["model", "tool"]
StepStatus = Literal["succeeded", "failed", "denied", "running"]
Doubt = Literal[
    "tools_denied", "empty_answer", "unfinished", "tests_changed", "tools_failed", "agent_failed"
]
# With one of these, a passing check proves nothing.
DOUBTS_DESPITE_A_CHECK = frozenset({"tests_changed", "tools_failed"})
ChangeState = Literal["open", "merged", "reverted", "closed"]

OUTCOME_OF_STATUS: dict[str, Outcome] = {
    "succeeded": "succeeded",
    "success": "succeeded",
    "passed": "succeeded",
    "fixed": "succeeded",
    "failed": "failed",
    "failure": "failed",
    "not_fixed": "failed",
    "error": "failed",
    "rate_limited": "failed",
    "lost": "failed",
    "skipped": "skipped",
    "no_issues": "skipped",
    "cancelled": "cancelled",
    "canceled": "cancelled",
    "running": "running",
}
_STATUSES = f"one of {', '.join(OUTCOME_OF_STATUS)}, in any letter case"
_ANY_CASE = BeforeValidator(lower_case)


def _attempt_status(value: Any) -> Any:
    """An attempt takes a run's statuses too. A skipped one is in no rate, as a cancelled one is."""
    status = lower_case(value)
    outcome = OUTCOME_OF_STATUS.get(status, status) if isinstance(status, str) else status
    return "cancelled" if outcome == "skipped" else outcome


class WireModel(BaseModel):
    model_config = ConfigDict(extra="allow", populate_by_name=True, defer_build=True)

    def to_wire(self) -> dict[str, Any]:
        """The stated fields, ready for `json.dumps`."""
        return self.model_dump(mode="json", by_alias=True, exclude_none=True, fallback=str)


class Usage(WireModel):
    """What a run or an attempt consumed. A run that states none takes its attempts' sums."""

    input_tokens: LargeCount | None = Field(None, description="Cached tokens included.")
    output_tokens: LargeCount | None = Field(None, description="Reasoning tokens included.")
    cache_read_tokens: LargeCount | None = None
    cache_write_tokens: LargeCount | None = None
    cost_usd: Dollars | None = None
    cost_estimated: bool | None = Field(None, description="The cost comes from a price list.")
    cost_partial: bool | None = Field(None, description="The cost covers only some of the calls.")
    turns: Count | None = Field(None, description="Model calls that were answered.")
    internal_retries: Count | None = Field(
        None, description="Retries that an agent made by itself. They are not in retry_count."
    )


class Log(WireModel):
    stream: Annotated[Stream, _ANY_CASE]
    text: Text
    truncated: bool | None = None
    original_bytes: LargeCount | None = None


class Error(WireModel):
    error_class: Text | None = Field(
        None, alias="class", description="Left out, the server diagnoses the failure."
    )
    type: Text | None = None
    message: Text | None = None
    rule: Text | None = Field(None, description="The name of the rule that chose the class.")
    stream: Annotated[Stream, _ANY_CASE] | None = Field(None, description="Where the cause is.")
    line: Ordinal | None = Field(None, description="The cause's line in that log, from 1.")
    retry_after_s: Seconds | None = Field(None, description="The wait that the provider asked for.")

    @classmethod
    def of(cls, diagnosis: Diagnosis) -> Self:
        wait_s = diagnosis.retry_after_s and min(diagnosis.retry_after_s, 10**9)
        # The server applies a correction itself, so that it can also be undone.
        error_class, rule = diagnosis.corrected_from or (diagnosis.error_class, diagnosis.rule)
        fields: dict[str, Any] = {"error_class": error_class, "rule": rule}
        fields |= {"stream": diagnosis.stream, "line": diagnosis.line}
        return cls(**fields, message=diagnosis.cause, retry_after_s=wait_s)


class StepError(WireModel):
    error_class: Text | None = Field(None, alias="class")
    message: Text | None = None


class Step(WireModel):
    """One call that an agent made. It never holds a prompt, a completion or a tool's output."""

    type: StepType
    status: StepStatus
    name: Text | None = Field(None, description="The model or the tool.")
    started_at: Time | None = None
    finished_at: Time | None = None
    wait_s: Seconds | None = Field(None, description="The wait before the agent tried again.")
    input_tokens: LargeCount | None = None
    output_tokens: LargeCount | None = None
    cache_read_tokens: LargeCount | None = None
    cache_write_tokens: LargeCount | None = None
    cost_usd: Dollars | None = None
    cost_estimated: bool | None = None
    error: StepError | None = None
    digest: Int64 | None = Field(
        None, description="A hash of the call's id, by which Nexus knows it when it comes again."
    )
    session_id: SessionId | None = Field(None, description="If it is not the attempt's.")
    signal: Literal["logs", "spans"] | None = Field(
        None, description="The kind of telemetry that it was read from, if any."
    )
    summary: Text | None = Field(None, description="A tool's command or path, guarded as logs are.")


class OmittedSteps(WireModel):
    """Like steps that a list had no room for."""

    type: StepType
    status: StepStatus
    name: Text | None = None
    count: Count
    timed: Count = Field(0, description="How many of them have a known duration.")
    duration_ms: LargeCount = 0


def kept_steps(steps: list[dict[str, Any]], most: int) -> list[dict[str, Any]]:
    """Of too many steps: the first, the last, and as many of the failed ones as fit."""
    if len(steps) <= most:
        return steps
    places = range(len(steps))
    from_an_end = sorted(places, key=lambda place: min(place, len(steps) - 1 - place))
    failed = [place for place in places if steps[place]["status"] in ("failed", "denied")]
    chosen = list(dict.fromkeys([*from_an_end[: most // 10], *failed, *from_an_end]))[:most]
    return [steps[place] for place in sorted(chosen)]


class Attempt(Usage):
    status: Annotated[AttemptStatus, BeforeValidator(_attempt_status)]
    invocation: Name | None = Field(None, description="The report's by default.")
    stage: Name | None = Field(None, description=f"`{DEFAULT_STAGE}` by default.")
    call: Ordinal | None = Field(None, description="Which use of the stage this is; 1 by default.")
    number: Ordinal | None = Field(None, description="By default, the position within the call.")
    kind: Annotated[Kind, _ANY_CASE] | None = None
    command: Text | None = None
    exit_code: Int64 | None = None
    started_at: Time | None = None
    finished_at: Time | None = None
    model: Text | None = None
    action: Annotated[Action, _ANY_CASE] | None = None
    wait_s: Seconds | None = Field(None, description="The wait before the next attempt.")
    error: Error | None = None
    caused_by: Ordinal | None = Field(
        None,
        description="The number of an earlier attempt of this call, whose failure is the real "
        "cause. This one only failed on what it left behind.",
    )
    session_id: SessionId | None = Field(None, description="The agent's own.")
    resumed: bool | None = Field(None, description="It continued an earlier session.")
    steps: list[Step] | None = None
    omitted_steps: Annotated[list[OmittedSteps], Field(max_length=MAX_SENT_STEPS)] | None = None
    logs: list[Log] | None = None
    details: JsonObject | None = None

    @field_validator("logs")
    @classmethod
    def _one_log_per_stream(cls, logs: list[Log] | None) -> list[Log] | None:
        if logs and len({log.stream for log in logs}) < len(logs):
            raise ValueError("must hold each stream at most once")
        return logs


_Hash = Annotated[str, Field(pattern=r"^[0-9a-f]{7,64}$")]
_Hashes = Annotated[list[_Hash], Field(max_length=MAX_COMMITS)]
_Paths = Annotated[list[Text], Field(max_length=MAX_PATHS)]


class Change(WireModel):
    """What a run left in Git, and what became of it. It holds no source text."""

    state: ChangeState | None = Field(None, description="`open`, until `nexus sync` knows better.")
    state_at: Time | None = None
    branch: Text | None = None
    base: _Hash | None = Field(None, description="The commit that the work began from.")
    commits: _Hashes | None = Field(None, description="The run's own, oldest first.")
    pull_request: Text | None = Field(None, description="Its address.")
    paths: _Paths | None = None
    lines_added: LargeCount | None = None
    lines_removed: LargeCount | None = None
    patch_id: _Hash | None = Field(None, description="Recognises the whole change in a squash.")
    patch_ids: _Hashes | None = Field(None, description="Recognise its commits after a rebase.")
    branch_patch_id: _Hash | None = Field(
        None, description="As `patch_id`, with the earlier work on its branch."
    )
    landed: _Hashes | None = Field(
        None, description="The commits that brought it to the default branch."
    )


class Report(Usage):
    run_id: Name
    status: Text = Field(description=f"Kept as sent: {_STATUSES}.", examples=["succeeded"])
    revision: Int64 | None = Field(None, description="Orders the reports of one run; 0 by default.")
    invocation: Name | None = Field(
        None,
        description="A random id for this use of the run id. Each invocation numbers its calls "
        "from 1, and gives epoch milliseconds as `revision`.",
    )
    sent_at: Time | None = Field(
        None,
        description="The sender's clock as this request leaves, set anew for each delivery. It "
        "tells a slow clock from a report that waited in an outbox, and is not stored.",
    )
    heartbeat_s: Annotated[Seconds, Field(gt=0)] | None = None
    task: Text | None = None
    schedule: Text | None = Field(
        None, description="When the task runs: a cron expression, optionally after `TZ=Area/City `."
    )
    started_at: Time | None = None
    finished_at: Time | None = None
    model: Text | None = None
    agent: Text | None = None
    agent_version: Text | None = None
    host: Text | None = None
    repo: Text | None = None
    branch: Text | None = None
    commit: Text | None = None
    pr_number: LargeCount | None = None
    ci_url: Text | None = None
    files_changed: Count | None = None
    failure_class: Text | None = None
    verified: bool | None = Field(None, description="Whether the work passed its check.")
    warnings: list[Doubt] | None = Field(None, description="Reasons to doubt a success.")
    changed_tests: _Paths | None = Field(None, description="The files behind `tests_changed`.")
    change: Change | None = None
    notices: Annotated[list[Text], Field(max_length=MAX_NOTICES)] | None = Field(
        None, description="Short sentences from the runner about the run. They accumulate."
    )
    imported: bool | None = Field(None, description="History, which raises no alert.")
    failures_only: bool | None = Field(
        None, description="It is imported from a record that leaves out clean successes."
    )
    labels: Annotated[dict[Text, Text | None], Field(max_length=MAX_LABELS)] | None = None
    details: JsonObject | None = None
    attempts: Annotated[list[Attempt], Field(max_length=MAX_ATTEMPTS)] | None = None

    @field_validator("schedule")
    @classmethod
    def _valid_schedule(cls, schedule: str | None) -> str | None:
        if schedule:
            Schedule.parse(schedule)
        return schedule

    @field_validator("status")
    @classmethod
    def _known_status(cls, status: str) -> str:
        if lower_case(status) not in OUTCOME_OF_STATUS:
            raise ValueError(f"must be {_STATUSES}")
        return status

    @field_validator("attempts")
    @classmethod
    def _identify_attempts(
        cls, attempts: list[Attempt] | None, info: ValidationInfo
    ) -> list[Attempt] | None:
        """Fill in each attempt's stage, call and number, which are unique in an invocation."""
        positions: Counter[tuple[str | None, str, int]] = Counter()
        seen = set()
        for index, attempt in enumerate(attempts or ()):
            attempt.stage = attempt.stage or DEFAULT_STAGE
            attempt.call = attempt.call or 1
            call = (attempt.invocation or info.data.get("invocation"), attempt.stage, attempt.call)
            positions[call] += 1
            attempt.number = attempt.number or positions[call]
            if (call, attempt.number) in seen:
                raise ValueError(f"attempt {index} repeats the stage, call and number of another")
            seen.add((call, attempt.number))
        return attempts
