"""An attempt's steps as rows of a timeline."""

from collections import Counter
from datetime import datetime, timedelta
from typing import NamedTuple

from runs.models import Run
from runs.pages.timeline import Axis, TimeSpan
from runs.records import AttemptRecord, time_of
from runs.steps import STEP_COUNTS, Step, step_ms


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
    times = [*filter(None, ends), *(at for step in steps for at in _times(step))]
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


def _times(step: Step) -> list[datetime]:
    return [step[name] for name in ("started_at", "finished_at") if name in step]


def _bars(step: Step, axis: Axis | None) -> tuple[TimeSpan | None, TimeSpan | None]:
    if not (axis and (times := _times(step))):
        return None, None
    end = axis.end if step["status"] == "running" else max(times)
    wait = timedelta(seconds=min(step.get("wait_s", 0), axis.duration_ms / 1000))
    return axis.bar(min(times), end), axis.bar(end, end + wait) if wait else None
