"""What a selection can be filtered or compared by."""

from collections import Counter, defaultdict

from metrics.rollups.query import count_by, count_by_each, is_rolled_up, rolled_up_labels, tally_by
from metrics.rollups.tallies import Tally
from runs.facts import DIMENSIONS, LABEL_PREFIX, UNSTATED
from runs.selectors.selection import Selection

MOST_UNROLLED_RUNS = 2000
_RUNS_FOR_LABELS = 300
_MOST_AGENTS = 12
_VERSION_OF_AGENT = ("agent", "agent_version")


def every_dimension(selection: Selection) -> list[str]:
    """The fixed dimensions, then the labels of the range."""
    in_range = Selection(selection.project, selection.since, selection.until)
    latest = in_range.runs().values_list("labels", flat=True)[:_RUNS_FOR_LABELS]
    names = {LABEL_PREFIX + name for labels in latest for name in labels}
    return [*DIMENSIONS, *sorted(names | rolled_up_labels(selection))]


def is_dimension(name: str) -> bool:
    return name in DIMENSIONS or (name.startswith(LABEL_PREFIX) and name.isprintable())


def limited_range(selection: Selection, dimension: str) -> Selection:
    """The selection, or only its latest part if splitting it means reading many runs."""
    if is_rolled_up(selection, dimension):
        return selection
    starts = selection.runs().values_list("started_at", flat=True)
    limits = [*starts[MOST_UNROLLED_RUNS - 1 : MOST_UNROLLED_RUNS], selection.project.sealed_before]
    since = max(filter(None, (selection.since, *limits)), default=None)
    return selection.between(since, selection.until)


def values_of(selection: Selection, dimension: str) -> list[tuple[str, int | None]]:
    """Other values for a filter on the dimension, commonest first, with their runs if known."""
    others = {name: value for name, value in selection.where.items() if name != dimension}
    widened = Selection(selection.project, selection.since, selection.until, others)
    reached = limited_range(widened, dimension)
    return [
        (value or UNSTATED, count if reached == widened else None)
        for value, count in sorted(count_by(reached, dimension, "runs").items(), key=_commonest)
        if count and (value or dimension in DIMENSIONS)
    ]


def _commonest(counted: tuple[str, int]) -> tuple[int, str]:
    return -counted[1], counted[0]


def split(selection: Selection, dimension: str) -> dict[str, Tally]:
    """Tallies by the filter value that finds their runs. No filter finds a blank label."""
    tallies = tally_by(selection, dimension).items()
    return {
        value or UNSTATED: tally for value, tally in tallies if value or dimension in DIMENSIONS
    }


def agents_of(selection: Selection) -> list[str]:
    """Those with counted runs, the busiest first."""
    return [agent or UNSTATED for agent in _counted(selection, "agent")]


def versions_by_agent(selection: Selection) -> dict[str, set[str]]:
    """The versions with counted runs of each of the busiest agents, the busiest first."""
    if not is_rolled_up(selection, *_VERSION_OF_AGENT):
        return {
            agent: set(_counted(selection.narrowed({"agent": agent}), "agent_version"))
            for agent in agents_of(selection)[:_MOST_AGENTS]
        }
    runs, versions = Counter[str](), defaultdict(set)
    counts = +count_by_each(selection, _VERSION_OF_AGENT, "counted", part="tasks")
    for (agent, version), count in counts.items():
        runs[agent] += count
        versions[agent].add(version)
    busiest = sorted(runs.items(), key=_commonest)[:_MOST_AGENTS]
    return {agent or UNSTATED: versions[agent] for agent, _runs in busiest}


def _counted(selection: Selection, dimension: str) -> list[str]:
    counts = +count_by(limited_range(selection, dimension), dimension, "outcome=counted")
    return [value for value, _runs in sorted(counts.items(), key=_commonest)]
