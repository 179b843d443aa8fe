"""What happened inside a run, as counts that can be added up across runs.

A key of the form `name=value` is a filter, and finds the run. The others are sums.
"""

from collections import Counter
from itertools import pairwise

from runs.facts import COUNTED, LAST_RETRY_NUMBER
from runs.records import AttemptRecord, RunRecord
from runs.steps import STEP_COUNTS

_FILTER_OF_SUM = {
    "internal:retries": "internal_retry",
    "model:retries": "retried_model",
    "tool:calls": "tool",
    "tool:failed": "tool_failed",
    "tool:denied": "tool_denied",
}


def activity_of(record: RunRecord, attempts: list[AttemptRecord]) -> dict[str, int]:
    run, counts = record.run, Counter[str]()
    for item in attempts:
        counts.update(item.stated.get(STEP_COUNTS, ()))
    for key in list(counts):
        if name := _FILTER_OF_SUM.get(":".join(key.split(":")[:2])):
            counts[f"{name}={key.split(':', 2)[2]}"] = 1
    if retries := record.total("internal_retries"):
        counts.update({"internal_retries": retries, "internal_retry=any": 1})
    if run.outcome == "succeeded" and run.stated.get("verified"):
        counts["verified=true"] = 1
    elif run.outcome == "succeeded" and run.stated.get("warnings"):
        counts["doubtful=true"] = 1
    if (turns := record.total("turns")) and run.outcome in COUNTED:
        counts["turns"] = turns
    for item in attempts:
        if "session_id" in item.stated:
            counts[f"session={item.stated['session_id']}"] = 1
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
