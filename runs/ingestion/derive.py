"""Derive a run's columns from what its reports have stated."""

import json
from collections import Counter
from datetime import timedelta
from itertools import pairwise
from typing import Any, NamedTuple

from nexuscore.diagnosis.grouping import Group, group_of
from nexuscore.reporting.values import MAX_INT64, lower_case
from nexuscore.reporting.wire import DOUBTS_DESPITE_A_CHECK, OUTCOME_OF_STATUS
from nexuscore.taxonomy import FAILURE_CLASSES, LOST, UNKNOWN
from runs.days import day_of
from runs.facts import (
    COUNTED,
    DIMENSIONS,
    LAST_RETRY_NUMBER,
    UNRATED,
    Retry,
    dimension_value,
    facet,
    is_interactive,
)
from runs.ingestion.classify import MAX_CAUSE_CHARS, Links, known_class
from runs.models import COMMIT_CHARS, ClassifiedError, Run
from runs.prices.estimates import Prices, cost_fields, estimate_of_run, price_attempts
from runs.records import (
    AttemptRecord,
    RunRecord,
    Stated,
    duration_ms_of,
    sessions_of,
    summary_of,
    time_of,
)
from runs.steps import DAY_SHARES, FIRST_CALL, STEP_COUNTS

MISSED_BEATS = 10
SILENCE_WITHOUT_HEARTBEAT = timedelta(hours=24)
_FILTER_OF_SUM = {
    "internal:retries": "internal_retry",
    "model:retries": "retried_model",
    "tool:calls": "tool",
    "tool:failed": "tool_failed",
    "tool:denied": "tool_denied",
}


class Cause(NamedTuple):
    error_class: str
    cause: str
    key: str

    @classmethod
    def of(cls, error: ClassifiedError) -> "Cause":
        return cls(error.error_class, error.cause, error.group_key)

    @classmethod
    def linked(cls, error_class: str, cause: str, links: Links, *, by_hand: str) -> "Cause":
        """`by_hand` is the class that a person gave this one run, if any."""
        own = group_of(by_hand or error_class, cause).key
        key, corrected = links.target(own)
        if by_hand and corrected not in ("", by_hand):
            return cls(by_hand, cause, own)
        return cls(by_hand or corrected or error_class, cause, key)

    @property
    def group(self) -> Group:
        return group_of(self.error_class, self.cause)._replace(key=self.key)


def derive(record: RunRecord, prices: Prices, links: Links) -> None:
    run, attempts = record.run, record.in_order()
    run.outcome = OUTCOME_OF_STATUS[lower_case(run.status)]
    run.imported = run.stated.get("imported", False)
    _derive_times(run)
    _derive_dimensions(run, attempts)
    parts = _derive_usage(record, attempts, prices)
    _derive_errors(record, attempts, links)
    run.retries = _retries(attempts)
    run.activity = _activity(record, attempts) | _spending(record, parts)
    is_skewed = run.imported and run.stated.get("failures_only")
    run.is_unrated = bool(is_skewed or is_interactive(run.labels)) and run.outcome in COUNTED
    if run.is_unrated:
        run.activity[UNRATED] = 1


def _derive_times(run: Run) -> None:
    started_at, finished_at = time_of(run.stated, "started_at"), time_of(run.stated, "finished_at")
    run.started_at = started_at or finished_at or run.received_at
    run.finished_at = run.last_contact_at if run.is_lost else finished_at or run.started_at
    run.duration_ms = duration_ms_of(run.stated)
    run.lost_after = None
    if run.outcome == "running":
        run.finished_at = None
        run.lost_after = run.last_contact_at + silence_allowed(run.stated)
    if lower_case(run.status) in ("running", "lost"):
        run.duration_ms = None
    run.counted_at = run.finished_at if run.outcome in COUNTED else None


def silence_allowed(stated: Stated) -> timedelta:
    if "heartbeat_s" in stated:
        return timedelta(seconds=stated["heartbeat_s"] * MISSED_BEATS)
    return SILENCE_WITHOUT_HEARTBEAT


def _derive_dimensions(run: Run, attempts: list[AttemptRecord]) -> None:
    for name in DIMENSIONS:
        setattr(run, name, dimension_value(run.stated.get(name)))
    models = [record.stated["model"] for record in attempts if "model" in record.stated]
    if models and not run.model:
        run.model = dimension_value(models[-1])
    # A run whose runner was killed has only what its attempt told on the way.
    for details in (a.stated.get("details", {}) for a in attempts if a.attempt.status == "running"):
        for name in ("agent", "agent_version"):
            if not getattr(run, name) and isinstance(details.get(name), str):
                setattr(run, name, dimension_value(details[name]))
    run.repo = dimension_value(run.stated.get("repo"))
    run.pr_number = run.stated.get("pr_number")
    run.commit = run.stated.get("commit", "").lower()[:COMMIT_CHARS] or None
    labels = run.stated.get("labels", {})
    run.labels = {facet(name): facet(value) for name, value in labels.items() if name and value}


def _derive_usage(record: RunRecord, attempts: list[AttemptRecord], prices: Prices) -> list[Stated]:
    """Return the costs that were added up: the run's own, or else each attempt's."""
    run = record.run
    run.input_tokens = record.total("input_tokens")
    run.output_tokens = record.total("output_tokens")
    price_attempts(record, prices)
    own = cost_fields(run.stated) or estimate_of_run(record, prices)
    parts = [own] if own else [cost_fields(a.stated) for a in attempts]
    costs = [cost for part in parts if (cost := _cost_nano_usd(part)) is not None]
    run.cost_nano_usd = min(sum(costs), MAX_INT64) if costs else None
    run.cost_estimated = any(part.get("cost_estimated") for part in parts)
    if own:
        return [own]
    used = (a.stated.get("input_tokens") or a.stated.get("output_tokens") for a in attempts)
    return [
        part or {"cost_partial": bool(tokens)} for part, tokens in zip(parts, used, strict=True)
    ]


def _spending(record: RunRecord, parts: list[Stated]) -> dict[str, int]:
    """Whether tokens went unpriced, and what was spent on the days after the run's first."""
    run, spent = record.run, Counter[str]()
    for item in record.attempts.values():
        at = time_of(item.stated, "finished_at") or run.finished_at or run.last_contact_at
        nano_usd = _cost_nano_usd(cost_fields(item.stated)) or 0
        for day, share in (item.stated.get(DAY_SHARES) or {str(day_of(at)): 1}).items():
            spent[day] += round(nano_usd * share)
    if unplaced := max((run.cost_nano_usd or 0) - spent.total(), 0):
        spent[str(day_of(run.finished_at or run.last_contact_at))] += unplaced
    first_day = str(day_of(run.started_at))
    facts = {f"spent_on={day}": n for day, n in spent.items() if n and day > first_day}
    has_no_cost = run.cost_nano_usd is None and (run.input_tokens or run.output_tokens)
    is_partial = has_no_cost or any(part.get("cost_partial") for part in parts)
    return facts | ({"cost_partial": 1} if is_partial else {})


def _cost_nano_usd(cost: Stated) -> int | None:
    return round(cost["cost_usd"] * 1e9) if cost else None


def _derive_errors(record: RunRecord, attempts: list[AttemptRecord], links: Links) -> None:
    run = record.run
    for item in attempts:
        if item.error:
            links.follow(item.error)
    errors = errors_of(run, attempts, links)
    failure = failure_of(run, attempts, errors, links) if run.outcome == "failed" else None
    run.errors = [[error.error_class, error.key] for error in errors]
    run.last_error_class = errors[-1].error_class if errors else ""
    run.failure_class = failure.error_class if failure else ""
    run.failure_group = failure.key if failure else ""
    run.cause = failure.cause if failure else errors[-1].cause if errors else ""
    seen = {a.error.group_key: time_of(a.stated, "started_at") for a in attempts if a.error}
    record.groups = {
        cause.key: (cause.group, seen.get(cause.key) or run.started_at)
        for cause in (*errors, *filter(None, [failure]))
    }
    if attempts:
        run.retry_count = _retry_count(attempts)
        troubled = _had_trouble(attempts)
    else:
        run.retry_count = summary_of(run.stated).retry_count or 0
        troubled = bool(run.retry_count or errors)
    run.first_try = run.outcome == "succeeded" and not troubled


def errors_of(run: Run, attempts: list[AttemptRecord], links: Links) -> list[Cause]:
    """One for each failed attempt; a run without attempts has at most its last error."""
    if attempts:
        return [Cause.of(a.error) for a in attempts if a.error]
    summary = summary_of(run.stated)
    if sent := known_class(summary.last_error_class or ""):
        cause = _last_line(summary.error_summary)
        return [Cause.linked(sent, cause, links, by_hand=run.corrected_class)]
    return []


def final_failure(run: Run, attempts: list[AttemptRecord]) -> AttemptRecord | None:
    """The last failure of a failed run that its stage neither recovered from nor skipped."""
    # Whatever a lost run was retrying when it vanished, that is not what ended it.
    if run.outcome != "failed" or lower_case(run.status) == LOST:
        return None
    settled = set()
    for record in reversed(attempts):
        if record.attempt.status == "succeeded" or record.stated.get("action") == "skip":
            settled.add(record.attempt.stage)
        elif record.error and record.attempt.stage not in settled:
            first = (*record.attempt.key[:2], record.stated.get("caused_by"))
            return next((a for a in attempts if a.attempt.key == first and a.error), record)
    return None


def failure_of(run: Run, attempts: list[AttemptRecord], errors: list[Cause], links: Links) -> Cause:
    """Why a failed run failed. Precedence: manual override, reported class, diagnosis."""
    status = lower_case(run.status)
    final = final_failure(run, attempts)
    corrected = run.corrected_class
    if final and final.error:
        found = Cause.of(final.error)
        corrected = found.error_class if final.error.is_corrected else ""
    elif status == LOST:
        found = Cause(LOST, "", "")
    elif errors and not attempts and status != "not_fixed":
        found = errors[-1]
    else:
        # With errors, the summary is about those, and they did not end the run.
        summary = None if errors or attempts else summary_of(run.stated).error_summary
        found = Cause(UNKNOWN, _last_line(summary), "")
    sent = known_class(run.stated.get("failure_class", ""), FAILURE_CLASSES)
    error_class = corrected or sent or found.error_class
    if found.key and error_class == found.error_class:
        return found
    return Cause.linked(error_class, found.cause, links, by_hand=corrected)


def _last_line(summary: Any) -> str:
    last = summary[-1] if summary and isinstance(summary, list) else summary
    if not last:
        return ""
    text = last if isinstance(last, str) else json.dumps(last, ensure_ascii=False)
    return text.strip().rpartition("\n")[2].strip()[:MAX_CAUSE_CHARS]


def _retry_count(attempts: list[AttemptRecord]) -> int:
    return len(attempts) - len({record.attempt.key[:2] for record in attempts})


def _had_trouble(attempts: list[AttemptRecord]) -> bool:
    """Whether there was a retry or a failure, leaving aside the stages that were skipped."""
    last_action = {record.attempt.stage: record.stated.get("action") for record in attempts}
    kept = [record for record in attempts if last_action[record.attempt.stage] != "skip"]
    return _retry_count(kept) > 0 or any(record.error for record in kept)


def _retries(attempts: list[AttemptRecord]) -> list[list[object]]:
    retries = []
    previous: dict[tuple[str, int], AttemptRecord] = {}
    for record in attempts:
        before = previous.get(record.attempt.key[:2])
        previous[record.attempt.key[:2]] = record
        if before and before.error and record.attempt.status in COUNTED:
            wait_s = before.stated.get("wait_s")
            retry = Retry(
                after_class=before.error.error_class,
                number=min(record.attempt.number, LAST_RETRY_NUMBER),
                status=record.attempt.status,
                wait_ms=None if wait_s is None else round(wait_s * 1000),
                duration_ms=duration_ms_of(record.stated),
                cost_nano_usd=_cost_nano_usd(cost_fields(record.stated)),
            )
            retries.append(list[object](retry))
    return retries


def _activity(record: RunRecord, attempts: list[AttemptRecord]) -> dict[str, int]:
    """What happened inside the run, as counts that can be added up across runs.

    A key of the form `name=value` is a filter, and finds the run. The others are sums.
    """
    run, counts = record.run, Counter[str]()
    for item in attempts:
        counts.update(item.stated.get(STEP_COUNTS, ()))
    for key in list(counts):
        if name := _FILTER_OF_SUM.get(":".join(key.split(":")[:2])):
            counts[f"{name}={key.split(':', 2)[2]}"] = 1
    in_steps = sum(n for key, n in counts.items() if key.startswith("internal:retries:"))
    if retries := max(record.total("internal_retries") or 0, in_steps):
        counts.update({"internal_retries": retries, "internal_retry=any": 1})
    is_honest = DOUBTS_DESPITE_A_CHECK.isdisjoint(run.stated.get("warnings", ()))
    if run.outcome == "succeeded" and run.stated.get("verified") and is_honest:
        counts["verified=true"] = 1
    elif run.outcome == "succeeded" and run.stated.get("warnings"):
        counts["doubtful=true"] = 1
    if (turns := record.total("turns")) and run.outcome in COUNTED:
        counts["turns"] = turns
    for item in attempts:
        counts |= Counter(f"session={name}" for name in sessions_of(item.stated))
        if FIRST_CALL in item.stated:
            counts[f"call={item.stated[FIRST_CALL]}"] = 1
    _count_resumptions(counts, attempts)
    return dict(counts)


def _count_resumptions(counts: Counter[str], attempts: list[AttemptRecord]) -> None:
    """A resumed attempt is a retry or, as the first of its call, a round after a failed check."""
    rounds = 0
    for before, item in pairwise(attempts):
        status = item.attempt.status
        if item.stated.get("resumed") and item.attempt.number > 1 and status in COUNTED:
            counts[f"resumed:{status}"] += 1
            counts["resumed=true"] = 1
        elif item.stated.get("resumed") and item.attempt.number == 1 and before.error:
            rounds = min(rounds + 1, LAST_RETRY_NUMBER)
            counts[f"rounds:{rounds}"] += 1
            counts[f"check_round={rounds}"] = 1
    if rounds and attempts[-1].attempt.status == "succeeded":
        counts[f"rounds_passed:{rounds}"] = 1
