"""The dimensions by which each day's runs are rolled up, and the sums for each bucket."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Set
from datetime import date
from typing import NamedTuple

from metrics.models import Rollup
from metrics.rollups.tallies import PARTS, Part, Tally, entries_of, without_zeros
from runs.access.models import Project
from runs.days import day_of
from runs.facts import DIMENSIONS, LABEL_PREFIX, Change, RunFacts, digest
from runs.selectors.lists import older_than
from runs.selectors.selection import Selection

Dimensions = tuple[str, ...]
Values = tuple[str, ...]

# These have few values, so they are also kept in combination, to compare one within another.
_COMBINED: Dimensions = ("task", "model", "agent", "agent_version")
_FIXED_SETS: tuple[Dimensions, ...] = (
    (),
    *((name,) for name in DIMENSIONS),
    # Without the task as well, so that thousands of tasks do not push these into the overflow.
    _COMBINED[1:],
    _COMBINED,
)


# A day has rollups for this many values of a dimension. Further values share one, the overflow.
MOST_VALUES = 50
_MOST_COMBINATIONS = 200
_RUNS_PER_QUERY = 5000
OVERFLOW: Values = ()
# A day has rollups for this many label names. Further names share one overflow, which has no name.
MOST_LABEL_NAMES = 50
OTHER_LABELS: Dimensions = (LABEL_PREFIX,)


def dimension_sets_of(run: RunFacts) -> Iterator[tuple[Dimensions, Values]]:
    """Each rollup of its day that the run is counted in."""
    for cut in _FIXED_SETS:
        yield cut, tuple(getattr(run, name) for name in cut)
    for name, value in run.labels.items():
        yield (LABEL_PREFIX + name,), (value,)


def dimensions_covering(names: Set[str]) -> Dimensions | None:
    """The smallest rolled-up set of dimensions that includes these, if there is one."""
    if is_label(tuple(names)):
        return tuple(names)
    return next((cut for cut in _FIXED_SETS if names <= set(cut)), None)


def is_label(cut: Dimensions) -> bool:
    return len(cut) == 1 and cut[0].startswith(LABEL_PREFIX)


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

    @property
    def overflow(self) -> "Bucket":
        return self._replace(values=OVERFLOW)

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


def facts_of(selection: Selection, *, newest: int | None = None) -> Iterator[Change]:
    """The selected runs, as changes from nothing."""
    runs = rest = selection.runs().values_list(*RunFacts._fields, "pk")
    while rows := list(rest[: newest or _RUNS_PER_QUERY]):
        yield from ((+1, RunFacts._make(row[:-1])) for row in rows)
        if newest or len(rows) < _RUNS_PER_QUERY:
            return
        rest = older_than(runs, rows[-1][0], rows[-1][-1])


def add_up(changes: Iterable[Change]) -> dict[Bucket, Tallies]:
    """Runs that agree in every dimension are summed first, since that is much the quicker."""
    alike: dict[tuple[Bucket, ...], Tallies] = defaultdict(_no_tallies)
    for sign, run in changes:
        day = day_of(run.started_at)
        tallies = alike[tuple(Bucket(day, *each) for each in dimension_sets_of(run))]
        for part, tally in tallies.items():
            for key, amount in entries_of(run, part):
                tally[key] = tally.get(key, 0) + sign * amount
    buckets: dict[Bucket, Tallies] = defaultdict(_no_tallies)
    for some, tallies in alike.items():
        for bucket in some:
            _add(buckets[bucket], tallies)
    return buckets


def bounded(
    buckets: Mapping[Bucket, Tallies], stored: Iterable[tuple[date, str, int]], *, grow: bool = True
) -> dict[Bucket, Tallies]:
    """Move to the overflow each value that has no rollup, unless there is room for one.

    `stored` gives the day, dimensions and digest of the rollups that exist. Once a day has an
    overflow it admits no new value, so a value's runs are either all in it or all outside.
    The names of labels are bounded in the same way.
    """
    keys, sizes = set(), Counter[tuple[date, str]]()
    labels: dict[date, set[str]] = defaultdict(set)
    for day, name, key in stored:
        keys.add((day, key))
        sizes[day, name] += 1
        if is_label((name,)):
            labels[day].add(name)
    kept: dict[Bucket, Tallies] = defaultdict(_no_tallies)
    for bucket in sorted(buckets, key=lambda bucket: -buckets[bucket]["figures"]["runs"]):
        place = bucket.day, dimensions_name(bucket.cut)
        most = _MOST_COMBINATIONS if len(bucket.cut) > 1 else MOST_VALUES
        if is_label(bucket.cut) and not _admit(bucket.cut[0], labels[bucket.day], grow=grow):
            _add(kept[Bucket(bucket.day, OTHER_LABELS, OVERFLOW)], buckets[bucket])
        elif bucket.key in keys:
            kept[bucket] = buckets[bucket]
        elif grow and sizes[place] < most and bucket.overflow.key not in keys:
            kept[bucket] = buckets[bucket]
            sizes[place] += 1
        else:
            _add(kept[bucket.overflow], buckets[bucket])
    return kept


def _admit(name: str, names: set[str], *, grow: bool) -> bool:
    """Whether a label has rollups of its own on a day, which it is given if there is room."""
    if grow and len(names) < MOST_LABEL_NAMES and names.isdisjoint(OTHER_LABELS):
        names.add(name)
    return name in names


def _no_tallies() -> Tallies:
    return {part: Counter() for part in PARTS}


def _add(total: Tallies, addend: Tallies) -> None:
    for part, tally in total.items():
        tally.update(addend[part])


def add_to(rollup: Rollup, tallies: Tallies) -> Rollup:
    for part, tally in tallies.items():
        total = Counter(getattr(rollup, part))
        total.update(tally)
        setattr(rollup, part, without_zeros(total))
    return rollup
