"""The dimensions by which each day's runs are rolled up, and the sums for each bucket."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Set
from datetime import date
from typing import NamedTuple

from metrics.models import Rollup
from metrics.rollups.tallies import PARTS, Part, Tally, without_zeros
from runs.access.models import Project
from runs.days import day_of
from runs.facts import DIMENSIONS, LABEL_PREFIX, Change, RunFacts, digest
from runs.selectors.selection import Selection

Dimensions = tuple[str, ...]
Values = tuple[str, ...]

# These have few values, so they are also kept in combination, to compare one within another.
_COMBINED: Dimensions = ("task", "model", "agent", "agent_version")
_FIXED_SETS: tuple[Dimensions, ...] = ((), *((name,) for name in DIMENSIONS), _COMBINED)


def dimension_sets_of(run: RunFacts) -> Iterator[tuple[Dimensions, Values]]:
    """Each rollup of its day that the run is counted in."""
    for cut in _FIXED_SETS:
        yield cut, tuple(getattr(run, name) for name in cut)
    for name, value in run.labels.items():
        yield (LABEL_PREFIX + name,), (value,)


def dimensions_covering(names: Set[str]) -> Dimensions | None:
    """The smallest rolled-up set of dimensions that includes these, if there is one."""
    if len(names) == 1 and min(names).startswith(LABEL_PREFIX):
        return tuple(names)
    return next((cut for cut in _FIXED_SETS if names <= set(cut)), None)


def dimensions_name(cut: Dimensions) -> str:
    return ",".join(cut)


def bucket_digest(cut: Dimensions, values: Values) -> int:
    return digest(*cut, *values)


class Bucket(NamedTuple):
    day: date
    cut: Dimensions
    values: Values

    @property
    def key(self) -> tuple[date, int]:
        return self.day, bucket_digest(self.cut, self.values)

    def empty_rollup(self, project: Project) -> Rollup:
        return Rollup(
            project=project,
            day=self.day,
            cut=dimensions_name(self.cut),
            digest=self.key[1],
            values=list(self.values),
            **{str(part): {} for part in PARTS},
        )


Tallies = dict[Part, Tally]


def facts_of(selection: Selection) -> Iterator[Change]:
    """The selected runs, as changes from nothing."""
    rows = selection.runs().order_by().values_list(*RunFacts._fields)
    return ((+1, RunFacts._make(row)) for row in rows.iterator())


def add_up(changes: Iterable[Change]) -> dict[Bucket, Tallies]:
    buckets: dict[Bucket, Tallies] = defaultdict(lambda: {part: Counter() for part in PARTS})
    for sign, run in changes:
        day = day_of(run.started_at)
        entries = {part: list(entries_of(run)) for part, entries_of in PARTS.items()}
        for cut, values in dimension_sets_of(run):
            for part, tally in buckets[Bucket(day, cut, values)].items():
                for key, amount in entries[part]:
                    tally[key] = tally.get(key, 0) + sign * amount
    return buckets


def add_to(rollup: Rollup, tallies: Tallies) -> Rollup:
    for part, tally in tallies.items():
        total = Counter(getattr(rollup, part))
        total.update(tally)
        setattr(rollup, part, without_zeros(total))
    return rollup
