"""What a selection can be filtered or compared by."""

from collections import Counter

from metrics.rollups.counting import tally_by
from metrics.rollups.tallies import Tally
from runs.facts import DIMENSIONS, LABEL_PREFIX, UNSTATED
from runs.selection import Selection

_RUNS_FOR_LABELS = 300
_MOST_LABELS = 12


def dimensions_of(selection: Selection) -> list[str]:
    """The fixed dimensions, then the commonest labels of the range's latest runs."""
    in_range = Selection(selection.project, selection.since, selection.until)
    latest = in_range.runs().values_list("labels", flat=True)[:_RUNS_FOR_LABELS]
    names = Counter(name for labels in latest for name in labels).most_common(_MOST_LABELS)
    return [*DIMENSIONS, *sorted(LABEL_PREFIX + name for name, _ in names)]


def is_dimension(name: str) -> bool:
    return name in DIMENSIONS or (name.startswith(LABEL_PREFIX) and name.isprintable())


def values_of(selection: Selection, dimension: str) -> Counter[str]:
    """The runs for each value that a filter on the dimension could take instead."""
    others = {name: value for name, value in selection.where.items() if name != dimension}
    widened = Selection(selection.project, selection.since, selection.until, others)
    return Counter({value: tally["runs"] for value, tally in split(widened, dimension).items()})


def split(selection: Selection, dimension: str) -> dict[str, Tally]:
    """Tallies by the filter value that finds their runs. No filter finds a blank label."""
    tallies = tally_by(selection, dimension).items()
    return {
        value or UNSTATED: tally for value, tally in tallies if value or dimension in DIMENSIONS
    }
