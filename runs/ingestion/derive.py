"""Derive a run's columns from what its reports have stated."""

from datetime import timedelta

from nexuscore.reporting.values import MAX_INT64, lower_case
from nexuscore.reporting.wire import OUTCOME_OF_STATUS
from runs.facts import COUNTED, DIMENSIONS, LAST_RETRY_NUMBER, Retry, dimension_value, facet
from runs.ingestion.activity import activity_of
from runs.ingestion.failures import errors_of, failure_of
from runs.ingestion.links import Links
from runs.models import COMMIT_CHARS, Run
from runs.prices.estimates import Prices, cost_fields, estimate_of_run, price_attempts
from runs.records import AttemptRecord, RunRecord, Stated, duration_ms_of, summary_of, time_of

MISSED_BEATS = 10
SILENCE_WITHOUT_HEARTBEAT = timedelta(hours=24)


def derive(record: RunRecord, prices: Prices, links: Links) -> None:
    run, attempts = record.run, record.in_order()
    run.outcome = OUTCOME_OF_STATUS[lower_case(run.status)]
    run.imported = run.stated.get("imported", False)
    _derive_times(run)
    _derive_dimensions(run, attempts)
    _derive_usage(record, attempts, prices)
    _derive_errors(record, attempts, links)
    run.retries = _retries(attempts)
    run.activity = activity_of(record, attempts)


def _derive_times(run: Run) -> None:
    started_at, finished_at = time_of(run.stated, "started_at"), time_of(run.stated, "finished_at")
    run.started_at = started_at or finished_at or run.received_at
    run.finished_at = run.last_contact_at if run.is_lost else finished_at or run.started_at
    run.duration_ms = duration_ms_of(run.stated)
    run.lost_after = None
    if run.outcome == "running":
        run.finished_at = None
        run.lost_after = run.last_contact_at + _silence_allowed(run.stated)
    if lower_case(run.status) in ("running", "lost"):
        run.duration_ms = None
    run.counted_at = run.finished_at if run.outcome in COUNTED else None


def _silence_allowed(stated: Stated) -> timedelta:
    if "heartbeat_s" in stated:
        return timedelta(seconds=stated["heartbeat_s"] * MISSED_BEATS)
    return SILENCE_WITHOUT_HEARTBEAT


def _derive_dimensions(run: Run, attempts: list[AttemptRecord]) -> None:
    for name in DIMENSIONS:
        setattr(run, name, dimension_value(run.stated.get(name)))
    models = [record.stated["model"] for record in attempts if "model" in record.stated]
    if models and not run.model:
        run.model = dimension_value(models[-1])
    run.repo = dimension_value(run.stated.get("repo"))
    run.pr_number = run.stated.get("pr_number")
    run.commit = run.stated.get("commit", "").lower()[:COMMIT_CHARS] or None
    labels = run.stated.get("labels", {})
    run.labels = {facet(name): facet(value) for name, value in labels.items() if name and value}


def _derive_usage(record: RunRecord, attempts: list[AttemptRecord], prices: Prices) -> None:
    run = record.run
    run.input_tokens = record.total("input_tokens")
    run.output_tokens = record.total("output_tokens")
    price_attempts(record, prices)
    own = cost_fields(run.stated) or estimate_of_run(record, prices)
    parts = [own] if own else [cost_fields(a.stated) for a in attempts]
    costs = [cost for part in parts if (cost := _cost_nano_usd(part)) is not None]
    run.cost_nano_usd = min(sum(costs), MAX_INT64) if costs else None
    run.cost_estimated = any(part.get("cost_estimated") for part in parts)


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
