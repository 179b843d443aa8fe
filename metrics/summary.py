"""A selection's headline figures, as the API gives them."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, get_args

from metrics.rollups.query import tally
from metrics.rollups.tallies import Tally, under
from nexuscore.core.taxonomy import FAILURE_CLASSES, FAMILY_NAMES, classes_in
from nexuscore.reporting.wire import Outcome
from runs.access.models import Project
from runs.ingestion.sql import fetch
from runs.selectors.selection import RECENT_WINDOW, Selection


def summary(selection: Selection) -> dict[str, Any]:
    figures = tally(selection)
    outcomes = {outcome: figures[f"outcome={outcome}"] for outcome in get_args(Outcome)}
    return {
        "runs": {"total": figures["runs"], **outcomes},
        "recent": recent_success(selection),
        "first_try_rate": _rate(figures["first_try=true"], figures["outcome=counted"]),
        "recovered": figures["recovered=true"],
        "retries": {"total": figures["retry_count"], "runs_by_count": runs_by_retries(figures)},
        "error_classes": error_classes(figures),
        "successes": successes(figures),
        "internal_retries": _internal_retries(selection, figures),
        "families": {name: {"failed_runs": runs} for name, runs in by_family(figures).items()},
        "cost_usd": {
            "total": _cost_usd(figures, *outcomes),
            "failed_runs": _cost_usd(figures, "failed"),
        },
    }


def recent_success(selection: Selection) -> dict[str, Any]:
    outcomes = [outcome for [outcome] in _recent_outcomes(selection)]
    succeeded = outcomes.count("succeeded")
    return {
        "window": RECENT_WINDOW,
        "counted": len(outcomes),
        "succeeded": succeeded,
        "rate": _rate(succeeded, len(outcomes)),
    }


def _recent_outcomes(selection: Selection) -> Iterable[tuple[str]]:
    if selection.where:
        return selection.recent().values_list("outcome")
    return fetch(*_recent_statement(selection.project, selection.project.sealed_before))


@lru_cache(maxsize=256)
def _recent_statement(project: Project, sealed_before: object) -> tuple[str, Sequence[Any]]:
    """Every report's answer needs it, and it takes longer to write than to run."""
    return Selection(project).recent().values_list("outcome").query.sql_with_params()


def runs_by_retries(figures: Tally) -> dict[str, int]:
    counts = (key.removeprefix("retries=") for key in figures if key.startswith("retries="))
    ordered = sorted(filter(str.isdigit, counts), key=int)
    return {count: figures[f"retries={count}"] for count in ordered}


def error_classes(figures: Tally) -> dict[str, dict[str, int]]:
    classes = {
        name: {"errors": figures[f"errors:{name}"], "failed_runs": figures[f"failure_class={name}"]}
        for name in FAILURE_CLASSES
    }
    return {name: counts for name, counts in classes.items() if any(counts.values())}


def successes(figures: Mapping[str, int]) -> dict[str, int]:
    verified, doubtful = (figures.get(f"{name}=true", 0) for name in ("verified", "doubtful"))
    unchecked = figures.get("outcome=succeeded", 0) - verified - doubtful
    return {"verified": verified, "doubtful": doubtful, "unchecked": unchecked}


def _internal_retries(selection: Selection, figures: Tally) -> dict[str, Any]:
    activity = tally(selection, part="activity") if figures["internal_retries"] else Tally()
    return {
        "total": figures["internal_retries"],
        "runs": figures["internal_retry=any"],
        "wait_s": sum(under(activity, "internal:ms").values()) / 1000,
        "by_class": under(activity, "internal:retries"),
    }


def by_family(figures: Tally) -> dict[str, int]:
    """Failed runs. Rollups keep classes only, so that this holds for sealed days too."""
    runs = {
        f: sum(figures[f"failure_class={name}"] for name in classes_in(f)) for f in FAMILY_NAMES
    }
    return {family: count for family, count in runs.items() if count}


def _cost_usd(figures: Tally, *outcomes: str) -> float | None:
    """None if there are such runs, and none has a known cost."""
    known = sum(figures[f"cost_nano_usd:{outcome}:known"] for outcome in outcomes)
    if not known and any(figures[f"outcome={outcome}"] for outcome in outcomes):
        return None
    return sum(figures[f"cost_nano_usd:{outcome}"] for outcome in outcomes) / 1e9


def _rate(count: int, of: int) -> float | None:
    return count / of if of else None
