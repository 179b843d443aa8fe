"""Adding runs up into the contents of rollup rows."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import date
from typing import NamedTuple

from metrics.models import Rollup
from metrics.rollups.dimensions import Cut, Values, bucket_digest, cut_name, cuts_of
from metrics.rollups.tallies import PARTS, Part, Tally, without_zeros
from runs.access.models import Project
from runs.days import day_of
from runs.facts import Change, RunFacts
from runs.selectors.selection import Selection


class Bucket(NamedTuple):
    day: date
    cut: Cut
    values: Values

    @property
    def key(self) -> tuple[date, int]:
        return self.day, bucket_digest(self.cut, self.values)

    def empty_rollup(self, project: Project) -> Rollup:
        return Rollup(
            project=project,
            day=self.day,
            cut=cut_name(self.cut),
            digest=self.key[1],
            values=list(self.values),
            figures={},
            groups={},
            retries={},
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
        for cut, values in cuts_of(run):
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
