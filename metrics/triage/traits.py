"""What the runs of a failure group have in common, against the rest."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from datetime import timedelta
from functools import partial
from typing import Literal, NamedTuple

from metrics.dashboards.facets import MOST_UNROLLED_RUNS, limited_range
from metrics.dashboards.figures import Share
from metrics.periods import on_days
from metrics.rollups.dimensions import dimensions_covering, facts_of
from metrics.rollups.query import count_by, is_rolled_up, tally, tally_by_day
from metrics.statistics import Rate, change
from metrics.tasks.results import RunsByTask, judge, unexpired
from runs.facts import DIMENSIONS, LABEL_PREFIX
from runs.selectors.selection import Selection
from runs.selectors.urls import runs_url
from runs.templatetags.formats import day

DAY = "day"
_SAMPLED_RUNS = 200
_TELLING_SHARE = 0.2
_LEAST_LABEL_SHARE = 0.1


class Trait(NamedTuple):
    dimension: str
    value: str
    in_group: Share
    in_rest: Share
    explained_by: Literal["chance", "tasks", ""]

    @property
    def stands_out(self) -> bool:
        return not self.explained_by

    @property
    def gap(self) -> float:
        return (self.in_group.rate.value or 0) - (self.in_rest.rate.value or 0)


class Traits(NamedTuple):
    # What was asked for, or only its latest part if rollups cannot split it.
    selection: Selection
    found: list[Trait]


class _Part(NamedTuple):
    """Some runs, of which `in_group` have the failure."""

    selection: Selection
    value: str
    in_group: int
    runs: int

    @property
    def rest(self) -> int:
        # The two counts were read at different moments.
        return max(0, self.runs - self.in_group)


def traits_of(selection: Selection, key: str) -> Traits:
    """For each dimension, the value that most sets the group apart. The clearest come first."""
    names = (*DIMENSIONS, *_labels_of(selection.narrowed({"group": key})))
    dimensions = [name for name in names if name not in selection.where]
    if unrolled := [n for n in dimensions if dimensions_covering({*selection.where, n}) is None]:
        selection = _latest_part(selection, key, unrolled[0])
        splits = _from_runs(selection, key, dimensions)
    else:
        splits = {name: _from_rollups(selection, key, name) for name in dimensions}
    days = splits[DAY] = list(_days(selection, key))
    whole = _Part(selection, "", sum(d.in_group for d in days), sum(d.runs for d in days))
    if not (whole.in_group and whole.rest):
        return Traits(selection, [])
    comparisons = sum(map(len, splits.values()))
    found = [
        _trait(key, name, max(telling, key=lambda part: _gap(part, whole)), whole, comparisons)
        for name, parts in splits.items()
        if (telling := [part for part in parts if part.in_group and part.runs < whole.runs])
    ]
    return Traits(selection, sorted(found, key=lambda trait: (not trait.stands_out, -trait.gap)))


def _labels_of(group: Selection) -> list[str]:
    """Every label that the group's runs can be said to have in common, however rare elsewhere."""
    latest = list(group.runs().values_list("labels", flat=True)[:MOST_UNROLLED_RUNS])
    counts = Counter(name for labels in latest for name in labels)
    least = len(latest) * _LEAST_LABEL_SHARE
    return sorted(LABEL_PREFIX + name for name, count in counts.items() if count >= least)


def _latest_part(selection: Selection, key: str, dimension: str) -> Selection:
    """As many runs as can be read quickly, up to the last one that had the failure."""
    last = selection.narrowed({"group": key}).runs().first()
    reached = limited_range(selection, dimension)
    if last is None or reached == selection:
        return reached
    until = last.started_at + timedelta(microseconds=1)
    return limited_range(selection.between(selection.since, until), dimension)


def _from_rollups(selection: Selection, key: str, dimension: str) -> list[_Part]:
    if not is_rolled_up(selection, dimension):
        # Of very many values, only the commonest in the group can set it apart.
        latest = facts_of(selection.narrowed({"group": key}), newest=_SAMPLED_RUNS)
        values = Counter(run.value(dimension) for _, run in latest)
        [(value, count)] = values.most_common(1) or [(None, 0)]
        if not value or count < max(values.total() * _TELLING_SHARE, 2):
            return []
        narrowed = selection.narrowed({dimension: value})
        in_group = tally(narrowed, part="groups")[f"group={key}"]
        return [_Part(narrowed, value, in_group, tally(narrowed)["runs"])]
    in_groups = count_by(selection, dimension, f"group={key}", part="groups")
    return _parts(selection, dimension, in_groups, count_by(selection, dimension, "runs"))


def _from_runs(selection: Selection, key: str, dimensions: list[str]) -> dict[str, list[_Part]]:
    in_group: dict[str, Counter[str]] = defaultdict(Counter)
    runs: dict[str, Counter[str]] = defaultdict(Counter)
    for _, run in facts_of(selection):
        has_failure = key in run.group_keys()
        for name in dimensions:
            value = run.value(name) or ""
            runs[name][value] += 1
            in_group[name][value] += has_failure
    return {name: _parts(selection, name, in_group[name], runs[name]) for name in dimensions}


def _parts(
    selection: Selection, dimension: str, in_group: Counter[str], runs: Mapping[str, int]
) -> list[_Part]:
    return [
        _Part(selection.narrowed({dimension: value}), value, in_group[value], count)
        for value, count in sorted(runs.items())
        if value
    ]


def _days(selection: Selection, key: str) -> Iterator[_Part]:
    groups = tally_by_day(selection, part="groups")
    for date, figures in tally_by_day(selection).items():
        in_group = groups[date][f"group={key}"] if date in groups else 0
        yield _Part(on_days(selection, date, date), day(date), in_group, figures["runs"])


def _gap(part: _Part, whole: _Part) -> float:
    return part.in_group / whole.in_group - part.rest / whole.rest


def _trait(key: str, dimension: str, part: _Part, whole: _Part, comparisons: int) -> Trait:
    def share(count: int, of: int, **filters: str) -> Share:
        urls = (runs_url(each.selection.narrowed(filters)) for each in (part, whole))
        return Share(Rate(min(count, of), of), *urls)

    in_group = share(part.in_group, whole.in_group, group=key)
    in_rest = share(part.rest, whole.rest, without_group=key)
    found = change(in_group.rate, in_rest.rate, comparisons=comparisons)
    trait = partial(Trait, dimension, part.value, in_group, in_rest)
    if not (found and found.is_clear and found.difference.value > 0):
        return trait("chance")
    if dimension == "task" or _holds_within_tasks(key, part, whole, comparisons):
        return trait("")
    return trait("tasks")


def _holds_within_tasks(key: str, part: _Part, whole: _Part, comparisons: int) -> bool:
    """Whether the part has the failure more often than other runs of the same tasks."""
    asked = [part.selection, whole.selection]
    sides = [RunsByTask(selection) for selection in asked]
    if [side.selection for side in sides] != asked:
        # One side could not split its expired runs by task, so both leave them out.
        sides = [RunsByTask(unexpired(selection)) for selection in asked]
    inside, everywhere = (side.lacking(f"group={key}") for side in sides)
    within = judge(inside, everywhere - inside, comparisons=comparisons)
    return within is None or within.verdict == "worse"
