"""What one run adds to the figures. Tallies hold only counts and sums, so they can be added.

A key with "=" is a run-list filter and counts the runs that it finds. Other keys are sums.
Tallies are stored: after a change here, rollups must be rebuilt, and sealed days cannot be.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from math import log
from typing import Literal

from nexuscore.taxonomy import classes_in
from runs.facts import COUNTED, UNRATED, Retry, RunFacts

Tally = Counter[str]
Part = Literal["figures", "groups", "retries", "activity", "tasks", "task_costs"]
Entries = Iterator[tuple[str, int]]

_ONLY_FOR_SEARCH = ("session=", "call=", "spent_on=")
_IF_RATED = "+"
MEASURES = ("duration_ms", "input_tokens", "output_tokens", "cost_nano_usd")
# The shortest wait, in seconds, of each band that retries are told apart by.
WAIT_BANDS_S = (0, 1, 2, 4, 8, 16, 32, 64)
# Durations are counted in bands this much apart, so that percentiles are within 5%.
_DURATION_BAND = 1.1
_LONGEST_RUN_MS = 30 * 86_400_000
_WITH_FIGURES = ("verified=true", "doubtful=true", "internal_retries", "internal_retry=any")

# The starts of the keys that end in a task. They are short, since a day can have thousands.
SUCCEEDED, FAILED, EXTERNAL, UNCOUNTED = "s:", "f:", "e:", "u:"
COST, PRICED_SUCCESSES, PRICED_OTHERS, UNPRICED = "c:", "p:", "o:", "l:"
# The failures that an outage brings.
EXTERNAL_CLASSES = frozenset([*classes_in("provider"), *classes_in("account")])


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
        amount = _duration_ms(run) if measure == "duration_ms" else getattr(run, measure)
        yield from _measured(f"{measure}:{run.outcome}", amount)
    for key in _WITH_FIGURES:
        if key in run.activity:
            yield key, run.activity[key]
    if run.cost_estimated:
        yield "cost_estimated", 1
    if "cost_partial" in run.activity:
        yield f"{'unpriced' if run.cost_nano_usd is None else 'partly_priced'}:{run.outcome}", 1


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


def _activity(run: RunFacts) -> Entries:
    for key, amount in run.activity.items():
        if not key.startswith(_ONLY_FOR_SEARCH) and key not in _WITH_FIGURES:
            yield key, amount
    # What successes needed, to be held against the limits.
    if run.outcome == "succeeded" and (turns := run.activity.get("turns")):
        yield f"turns:succeeded:{float(f'{turns:.2g}'):.0f}", 1
    if run.outcome == "succeeded" and (ms := _duration_ms(run)) is not None:
        band = round(log(max(ms, 1), _DURATION_BAND))
        yield f"took:succeeded:{round(_DURATION_BAND**band)}", 1


def task_entries(task: str, outcome: str, failure_class: str) -> Entries:
    if outcome not in COUNTED:
        yield UNCOUNTED + task, 1
        return
    yield "counted", 1
    yield (SUCCEEDED if outcome == "succeeded" else FAILED) + task, 1
    if failure_class in EXTERNAL_CLASSES:
        yield "external", 1
        yield EXTERNAL + task, 1


def _task_costs(run: RunFacts) -> Entries:
    if "cost_partial" in run.activity:
        yield UNPRICED + run.task, 1
    if run.cost_nano_usd is not None:
        yield COST + run.task, run.cost_nano_usd
        yield (PRICED_SUCCESSES if run.outcome == "succeeded" else PRICED_OTHERS) + run.task, 1


def _duration_ms(run: RunFacts) -> int | None:
    """A longer one comes from a wrong clock, and would swamp every mean."""
    return run.duration_ms if (run.duration_ms or 0) <= _LONGEST_RUN_MS else None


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
    "activity": _activity,
    "tasks": lambda run: task_entries(run.task, run.outcome, run.failure_class),
    "task_costs": _task_costs,
}


def entries_of(run: RunFacts, part: Part) -> Entries:
    """An unrated run adds no outcome. What it would add otherwise is kept apart, for `as_rated`."""
    if UNRATED not in run.activity:
        yield from PARTS[part](run)
        return
    yield _IF_RATED, 1
    rest: Tally = Counter()
    for key, amount in PARTS[part](run):
        rest[key] += amount
    for key, amount in PARTS[part](run.without_outcome()):
        rest[key] -= amount
        yield key, amount
    yield from ((_IF_RATED + key, amount) for key, amount in rest.items() if amount)


def has_unrated(tally: Mapping[str, int]) -> bool:
    return _IF_RATED in tally


def as_rated(tally: Mapping[str, int], *, rates_all: bool) -> Tally:
    """A stored tally, with its unrated runs' outcomes added or left out."""
    shown: Tally = Counter()
    for key, amount in tally.items():
        if key != _IF_RATED and (rates_all or not key.startswith(_IF_RATED)):
            shown[key.removeprefix(_IF_RATED)] += amount
    return shown


def without_zeros(tally: Mapping[str, int]) -> Tally:
    return Counter({key: amount for key, amount in tally.items() if amount})


def under(tally: Mapping[str, int], prefix: str) -> Tally:
    """The entries whose keys begin with `prefix` and a colon, by the rest of the key."""
    start = f"{prefix}:"
    return Counter({k.removeprefix(start): n for k, n in tally.items() if k.startswith(start)})


def total_cost(tally: Mapping[str, int]) -> int:
    """Of runs of every outcome, in billionths of a dollar."""
    return sum(n for key, n in under(tally, "cost_nano_usd").items() if ":" not in key)
