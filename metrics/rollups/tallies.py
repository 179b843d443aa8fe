"""What one run adds to the figures. Tallies hold only counts and sums, so they can be added.

A key with "=" is a run-list filter and counts the runs that it finds. Other keys are sums.
Tallies are stored: after a change here, rollups must be rebuilt, and sealed days cannot be.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Literal

from runs.facts import COUNTED, Retry, RunFacts

Tally = Counter[str]
Part = Literal["figures", "groups", "retries"]
Entries = Iterator[tuple[str, int]]

MEASURES = ("duration_ms", "input_tokens", "output_tokens", "cost_nano_usd")
# The shortest wait, in seconds, of each band that retries are told apart by.
WAIT_BANDS_S = (0, 1, 2, 4, 8, 16, 32, 64)


def _figures(run: RunFacts) -> Entries:
    yield "runs", 1
    yield f"outcome={run.outcome}", 1
    yield f"retries={run.retry_count}", 1
    if run.outcome in COUNTED:
        yield "outcome=counted", 1
    if run.outcome == "succeeded":
        yield ("first_try=true" if run.first_try else "recovered=true"), 1
    if run.retry_count:
        yield "retries=1-", 1
        yield f"retries=1-&outcome={run.outcome}", 1
        yield "retry_count", run.retry_count
    if run.failure_class:
        yield f"failure_class={run.failure_class}", 1
    for error_class, count in Counter(error[0] for error in run.errors).items():
        yield f"class={error_class}", 1
        yield f"errors:{error_class}", count
    for measure in MEASURES:
        yield from _measured(f"{measure}:{run.outcome}", getattr(run, measure))
    if run.cost_estimated:
        yield "cost_estimated", 1


def _groups(run: RunFacts) -> Entries:
    if run.failure_group:
        yield f"failure_group={run.failure_group}", 1
    for key in run.group_keys():
        yield f"group={key}", 1
    for _, key in run.errors:
        yield f"errors:{key}", 1


def _retries(run: RunFacts) -> Entries:
    filters = set()
    for retry in map(Retry._make, run.retries):
        step = f"{retry.after_class}:{retry.number}"
        filters |= {retry.after_class, step, f"{step}:{retry.status}"}
        yield f"attempts:{step}:{retry.status}", 1
        yield from _measured(f"wait_ms:{step}", retry.wait_ms)
        yield from _measured(f"duration_ms:{step}", retry.duration_ms)
        yield from _measured(f"cost_nano_usd:{step}", retry.cost_nano_usd)
        if retry.wait_ms is not None:
            band = WAIT_BANDS_S[bisect_right(WAIT_BANDS_S, retry.wait_ms / 1000) - 1]
            yield f"waited:{step}:{band}:{retry.status}", 1
    for value in filters:
        yield f"retry={value}", 1


def _measured(key: str, amount: int | None) -> Entries:
    """A sum, with the number of its terms: an unknown amount is not a zero."""
    if amount is not None:
        yield key, amount
        yield f"{key}:known", 1


# Each part is a column of its own, so that a page reads only what it shows.
PARTS: Mapping[Part, Callable[[RunFacts], Entries]] = {
    "figures": _figures,
    "groups": _groups,
    "retries": _retries,
}


def without_zeros(tally: Mapping[str, int]) -> Tally:
    return Counter({key: amount for key, amount in tally.items() if amount})
