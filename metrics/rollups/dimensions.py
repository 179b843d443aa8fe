"""The ways in which each day's runs are split into rollups."""

from collections.abc import Iterator, Set

from runs.facts import DIMENSIONS, LABEL_PREFIX, RunFacts, digest

Cut = tuple[str, ...]
Values = tuple[str, ...]

# These have few values, so they are also kept in combination, to compare one within another.
_COMBINED: Cut = ("task", "model", "agent", "agent_version")
_FIXED_CUTS: tuple[Cut, ...] = ((), *((name,) for name in DIMENSIONS), _COMBINED)


def cuts_of(run: RunFacts) -> Iterator[tuple[Cut, Values]]:
    """Each rollup of its day that the run is counted in."""
    for cut in _FIXED_CUTS:
        yield cut, tuple(getattr(run, name) for name in cut)
    for name, value in run.labels.items():
        yield (LABEL_PREFIX + name,), (value,)


def cut_covering(names: Set[str]) -> Cut | None:
    """The coarsest cut that tells these dimensions apart, if any does."""
    if len(names) == 1 and min(names).startswith(LABEL_PREFIX):
        return tuple(names)
    return next((cut for cut in _FIXED_CUTS if names <= set(cut)), None)


def cut_name(cut: Cut) -> str:
    return ",".join(cut)


def bucket_digest(cut: Cut, values: Values) -> int:
    return digest(*cut, *values)
