"""A run's attempts and an attempt's steps as timelines, and which attempt to open first."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from django.core.paginator import Page, Paginator
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from nexuscore.taxonomy import ERROR_CLASSES
from runs.ingestion.derive import final_failure
from runs.models import LogArtifact, Run
from runs.prices.estimates import cost_fields
from runs.records import AttemptRecord, RunRecord, details_of, duration_ms_of, time_of
from runs.steps import STEP_COUNTS, Step, step_ms
from runs.templatetags.formats import at_least

# So that an instant attempt still shows.
_NARROWEST_BAR = 0.6
ATTEMPTS_PER_PAGE = 50
_NAME = r"^\S{1,200}$"


class TimeSpan(NamedTuple):
    """Percentages of the timeline's width."""

    start: float
    width: float


@dataclass(frozen=True)
class Axis:
    start: datetime
    end: datetime

    @property
    def duration_ms(self) -> int:
        return round((self.end - self.start).total_seconds() * 1000)

    def bar(self, start: datetime, end: datetime) -> TimeSpan:
        left, right = (min(1, (at - self.start) / (self.end - self.start)) for at in (start, end))
        width = max(_NARROWEST_BAR, (right - left) * 100)
        return TimeSpan(round(min(left * 100, 100 - width), 2), round(width, 2))


@dataclass(frozen=True)
class AttemptRow:
    record: AttemptRecord
    # Stated as running, though its run has ended: nothing more will come.
    is_unfinished: bool
    bar: TimeSpan | None
    wait_bar: TimeSpan | None

    @property
    def call(self) -> tuple[str, int]:
        return self.record.attempt.key[:2]

    @property
    def duration_ms(self) -> int | None:
        return duration_ms_of(self.record.stated)

    @property
    def started_at(self) -> datetime | None:
        return time_of(self.record.stated, "started_at")

    @property
    def wait_ms(self) -> int | None:
        wait_s = self.record.stated.get("wait_s")
        return None if wait_s is None else round(wait_s * 1000)

    @property
    def asked_wait_ms(self) -> float | None:
        error = self.record.error
        return error.retry_after_s * 1000 if error and error.retry_after_s else None

    @property
    def cost_nano_usd(self) -> float | None:
        cost = cost_fields(self.record.stated)
        return at_least(cost["cost_usd"] * 1e9, cost.get("cost_partial")) if cost else None

    @property
    def cost_estimated(self) -> bool:
        return bool(cost_fields(self.record.stated).get("cost_estimated"))


@dataclass(frozen=True)
class Timeline:
    """The page of a run's attempts on which the opened one lies."""

    axis: Axis | None
    page: Page[AttemptRecord]
    rows: list[AttemptRow]
    opened: AttemptRow
    # The nearest attempts on the pages before and after.
    earlier: AttemptRecord | None
    later: AttemptRecord | None


def timeline_of(
    record: RunRecord, attempts: list[AttemptRecord], opened: AttemptRecord | None
) -> Timeline | None:
    if opened is None:
        return None
    pages_before, place = divmod(attempts.index(opened), ATTEMPTS_PER_PAGE)
    page = Paginator(attempts, ATTEMPTS_PER_PAGE).page(pages_before + 1)
    axis = _axis_of(record.run, page)
    rows = [_row_of(record, attempt, axis) for attempt in page]
    earlier = attempts[page.start_index() - 2] if page.has_previous() else None
    later = attempts[page.end_index()] if page.has_next() else None
    return Timeline(axis, page, rows, rows[place], earlier, later)


def _axis_of(run: Run, page: Page[AttemptRecord]) -> Axis | None:
    """The time that these attempts span, if they state any; with one page, the whole run's."""
    times = _times(*(attempt.stated for attempt in page))
    if not times:
        return None
    if not page.has_other_pages():
        times += _times(run.stated)
    if (run.outcome == "running" or run.is_lost) and not page.has_next():
        times.append(run.last_contact_at)
    return Axis(min(times), max(times)) if min(times) < max(times) else None


def _row_of(record: RunRecord, attempt: AttemptRecord, axis: Axis | None) -> AttemptRow:
    running = attempt.attempt.status == "running"
    bar = wait_bar = None
    if axis and (times := _times(attempt.stated)):
        end = axis.end if running else max(times)
        bar = axis.bar(min(times), end)
        if (wait_s := attempt.stated.get("wait_s")) and end < axis.end:
            wait_bar = axis.bar(end, end + timedelta(seconds=min(wait_s, axis.duration_ms / 1000)))
    return AttemptRow(attempt, running and record.run.outcome != "running", bar, wait_bar)


def default_attempt(record: RunRecord, attempts: list[AttemptRecord]) -> AttemptRecord | None:
    """The attempt that best explains how the run went."""
    failed = [attempt for attempt in attempts if attempt.error]
    if failed and record.run.outcome == "succeeded":
        return failed[-1]
    return final_failure(record.run, attempts) or (attempts[-1] if attempts else None)


def requested_attempt(
    attempts: list[AttemptRecord], query: Mapping[str, object]
) -> AttemptRecord | None:
    """The last attempt that the address names, or for which the run list showed this run."""

    def is_sought(record: AttemptRecord) -> bool:
        if "attempt" in query:
            return str(record.attempt.pk) == query["attempt"]
        return record.error is not None and (
            record.error.group_key == query.get("group")
            or record.error.error_class == query.get("class")
        )

    return next(filter(is_sought, reversed(attempts)), None)


def attempt_holding(attempts: list[AttemptRecord], text: str) -> AttemptRecord | None:
    """The last attempt whose logs hold `text`, in any letter case."""
    by_key = {record.attempt.pk: record for record in attempts}
    logs = LogArtifact.objects.filter(attempt__in=list(by_key)).order_by("-attempt")
    found = (log for log in logs.iterator(50) if text.casefold() in log.text.casefold())
    return next((by_key[log.attempt_id] for log in found), None)


def _times(*stated: dict[str, object]) -> list[datetime]:
    moments = (time_of(each, name) for each in stated for name in ("started_at", "finished_at"))
    return [moment for moment in moments if moment]


class SessionRow(BaseModel):
    """One of the sessions that an attempt's command started, as its details list them."""

    # Viewers see these, so they are names and never free text.
    session_id: str | None = Field(None, pattern=_NAME)
    agent: str | None = Field(None, pattern=_NAME)
    model: str | None = Field(None, pattern=_NAME)
    error_class: Literal[*ERROR_CLASSES] | None = None  # type: ignore[valid-type]
    turns: int | None = Field(None, ge=0, le=10**9)
    cost_usd: float | None = Field(None, ge=0, le=10**9)
    cost_estimated: bool = False
    cost_partial: bool = False

    @property
    def cost_nano_usd(self) -> float | None:
        return None if self.cost_usd is None else at_least(self.cost_usd * 1e9, self.cost_partial)


def session_rows(record: AttemptRecord) -> list[SessionRow]:
    """Any sender can have a detail of this name, which is then shown as other details are."""
    with suppress(ValidationError):
        rows = _SESSION_ROWS.validate_python(details_of(record.stated).get("sessions", []))
        return rows if all(row.model_fields_set for row in rows) else []
    return []


_SESSION_ROWS = TypeAdapter(list[SessionRow])


class StepRow(NamedTuple):
    step: Step
    bar: TimeSpan | None
    wait_bar: TimeSpan | None
    duration_ms: int | None
    wait_ms: float | None
    # How often the same tool has now been called with the same command or path.
    occurrence: int


class StepTimeline(NamedTuple):
    rows: list[StepRow]
    axis: Axis | None
    left_out: int
    counts: Counter[str]
    is_live: bool


def steps_of(run: Run, record: AttemptRecord) -> StepTimeline | None:
    if not (steps := record.attempt.steps):
        return None
    is_live = record.attempt.status == "running" and run.outcome == "running"
    ends = [time_of(record.stated, name) for name in ("started_at", "finished_at")]
    ends += [run.last_contact_at] if record.attempt.status == "running" else []
    times = [*filter(None, ends), *(at for step in steps for at in _step_times(step))]
    axis = Axis(min(times), max(times)) if len(set(times)) > 1 else None
    seen: Counter[object] = Counter()
    rows = []
    for step in steps:
        seen[call := (step.get("name"), step.get("summary"))] += "summary" in step
        wait_ms = step["wait_s"] * 1000 if "wait_s" in step else None
        rows.append(StepRow(step, *_bars(step, axis), step_ms(step), wait_ms, seen[call]))
    sums, counts = record.stated.get(STEP_COUNTS, {}), Counter[str]()
    for key, amount in sums.items():
        counts["_".join(key.split(":")[:2])] += amount
    return StepTimeline(rows, axis, max(sums.get("steps", 0) - len(steps), 0), counts, is_live)


def _step_times(step: Step) -> list[datetime]:
    return [step[name] for name in ("started_at", "finished_at") if name in step]


def _bars(step: Step, axis: Axis | None) -> tuple[TimeSpan | None, TimeSpan | None]:
    if not (axis and (times := _step_times(step))):
        return None, None
    end = axis.end if step["status"] == "running" else max(times)
    wait = timedelta(seconds=min(step.get("wait_s", 0), axis.duration_ms / 1000))
    return axis.bar(min(times), end), axis.bar(end, end + wait) if wait else None
