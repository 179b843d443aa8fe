"""A selection's headline figures, as the API gives them."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, get_args

from django.db import connection

from metrics.changes import Changes
from metrics.rollups.query import tally
from metrics.rollups.tallies import Tally, under
from nexuscore.reporting.wire import Outcome
from nexuscore.taxonomy import FAILURE_CLASSES, FAMILY_NAMES, UNKNOWN, classes_in
from runs.access.models import Project
from runs.facts import UNRATED
from runs.selectors.selection import RECENT_WINDOW, Selection


def summary(selection: Selection) -> dict[str, Any]:
    figures = rated = tally(selection)
    if rated[f"outcome={UNRATED}"]:
        figures = tally(replace(selection, with_unrated=True))
    outcomes = {outcome: figures[f"outcome={outcome}"] for outcome in get_args(Outcome)}
    return {
        "runs": {"total": figures["runs"], **outcomes},
        "recent": recent_success(selection),
        "first_try_rate": _rate(rated["first_try=true"], rated["outcome=counted"]),
        "recovered": figures["recovered=true"],
        "retries": {"total": figures["retry_count"], "runs_by_count": runs_by_retries(figures)},
        "error_classes": error_classes(figures),
        "successes": successes(figures),
        "internal_retries": _internal_retries(selection, figures),
        "families": {name: {"failed_runs": runs} for name, runs in by_family(figures).items()},
        "changes": Changes.of(selection).as_json(),
        "cost_partial": is_cost_partial(figures),
        "cost_usd": {
            "total": _cost_usd(figures, *outcomes),
            "failed_runs": _cost_usd(figures, "failed"),
        },
    }


def recent_success(selection: Selection) -> dict[str, Any]:
    recent = selection.recent().values_list("outcome") if selection.where else None
    outcomes = [row[0] for row in (recent_runs(selection.project) if recent is None else recent)]
    succeeded = outcomes.count("succeeded")
    return {
        "window": RECENT_WINDOW,
        "counted": len(outcomes),
        "succeeded": succeeded,
        "rate": _rate(succeeded, len(outcomes)),
    }


def recent_runs(project: Project, columns: str = "outcome") -> list[tuple[Any, ...]]:
    """Some columns of `Selection(project).recent()`. Times may lack their zone.

    Every report's answer needs them, and the ORM takes longer to write this than it takes to run.
    """
    counted = "FROM runs_run WHERE project_id = %s AND counted_at IS NOT NULL"
    last_rated = f"SELECT 1 {counted} AND NOT is_unrated ORDER BY counted_at DESC LIMIT 1"
    statement = (
        f"SELECT {columns} {counted}"
        f" AND (NOT is_unrated OR ({last_rated}) IS NULL)"
        + (" AND started_at >= %s" if project.sealed_before else "")
        + f" ORDER BY counted_at DESC, run_id DESC LIMIT {RECENT_WINDOW}"
    )
    sealed = connection.ops.adapt_datetimefield_value(project.sealed_before)
    with connection.cursor() as cursor:
        cursor.execute(statement, [project.pk, project.pk, *filter(None, [sealed])])
        return list(cursor.fetchall())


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
    by_class = under(activity, "internal:retries")
    # An agent can count its retries and not say what they followed.
    by_class += +Counter({UNKNOWN: figures["internal_retries"] - by_class.total()})
    return {
        "total": figures["internal_retries"],
        "runs": figures["internal_retry=any"],
        "wait_s": sum(under(activity, "internal:ms").values()) / 1000,
        "by_class": by_class,
    }


def is_cost_partial(figures: Mapping[str, int], outcome: str = "") -> bool:
    """Whether some tokens of the runs, or of those with this outcome, have no cost."""
    starts = f"unpriced:{outcome}", f"partly_priced:{outcome}"
    return any(count and key.startswith(starts) for key, count in figures.items())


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
