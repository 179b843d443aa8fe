"""The routes that describe a project and its figures."""

import re
from typing import Annotated, Any

from django.urls import reverse
from ninja import Router
from pydantic import Field

from metrics.changes import Changes
from metrics.dashboards.comparison import Row, compare
from metrics.policy.recommendation import Recommendation
from metrics.rollups.query import tally, tally_by_day
from metrics.summary import summary
from metrics.tasks.listing import TaskList, TaskRow
from metrics.triage.groups import ranked_keys, summarise
from metrics.triage.retries import advised_policy, retried_classes
from nexuscore.reporting.values import storable
from nexusweb.api import answers, openapi
from nexusweb.api.auth import ApiRequest, BearerToken
from nexusweb.api.runs import MAX_PAGE_RUNS
from nexusweb.links import absolute_url
from runs.access.models import Scope
from runs.selectors.lists import PAGE_RUNS
from runs.selectors.selection import BadSelection, Selection

router = Router(auth=BearerToken(Scope.READ), tags=["Figures"])


@router.get("/project", auth=BearerToken(None), response=answers.ProjectInfo)
def get_project(request: ApiRequest) -> dict[str, Any]:
    """The token's project, and what the token may do there."""
    project = request.auth.project
    return {
        "slug": project.slug,
        "name": project.name,
        "uid": str(project.uid),
        "url": absolute_url(reverse("project", args=[project.slug]), request),
        "target_rate": project.target_rate,
        "scopes": request.auth.scopes,
    }


@router.get(
    "/metrics/summary", response=answers.Summary, openapi_extra=openapi.selection_parameters()
)
def get_summary(request: ApiRequest) -> dict[str, Any]:
    """Counts, rates, retries and error classes. `recent` ignores the range."""
    return summary(Selection.parse(request.auth.project, request.GET))


@router.get(
    "/metrics/compare", response=answers.Compared, openapi_extra=openapi.selection_parameters()
)
def get_comparison(
    request: ApiRequest, by: str = "", baseline: str = "", on: str = ""
) -> dict[str, Any]:
    """Each value's success rate against the baseline's, within the tasks that both ran.

    `by` is a filter's name, or `date` with `on`, the first day after a change.
    """
    selection = Selection.parse(request.auth.project, request.GET)
    compared = compare(selection, by=storable(by), baseline=storable(baseline), on=on)
    if by == "date" and not on:
        raise BadSelection("on", "given with by=date")
    if baseline and compared.baseline and compared.baseline.value != baseline:
        raise BadSelection("baseline", "a value that has finished runs in the range")
    return {
        "by": compared.dimension,
        "baseline": compared.baseline and compared.baseline.value,
        "agent": compared.agent or None,
        "since": compared.selection.since,
        "baseline_changes": next(
            (_changes(row.changes) for row in compared.rows if not row.change), None
        ),
        "values": [_compared_value(row) for row in compared.rows if row.change],
    }


def _compared_value(row: Row) -> dict[str, Any]:
    assert row.change
    rate, found, outage = row.figures.success.rate, row.change.difference, row.change.outage
    return {
        "value": row.side.value,
        "counted": rate.of,
        "succeeded": rate.count,
        "shared_tasks": row.change.shared_tasks,
        "difference": found and found.value,
        "interval": found and tuple(found.interval),
        "verdict": row.change.verdict,
        "outage": outage and outage._asdict(),
        "changes": _changes(row.changes),
    }


def _changes(changes: Changes | None) -> dict[str, Any] | None:
    return changes.as_json() if changes else None


@router.get("/tasks", response=answers.TaskPage, openapi_extra=openapi.selection_parameters())
def list_tasks(
    request: ApiRequest,
    q: str = "",
    cursor: str = "",
    limit: Annotated[int, Field(ge=1, le=MAX_PAGE_RUNS)] = PAGE_RUNS,
) -> dict[str, Any]:
    """Tasks: first those that missed a run, then those that fail most. `q` searches names."""
    if not re.fullmatch("[0-9]{0,9}", cursor):
        raise BadSelection("cursor", "the `next` value of an earlier answer")
    listing = TaskList(Selection.parse(request.auth.project, request.GET))
    rows, start = listing.matching(storable(q).strip()), int(cursor or 0)
    return {
        "items": [_task_item(row) for row in listing.in_full(rows[start : start + limit])],
        "next": str(start + limit) if start + limit < len(rows) else None,
    }


def _task_item(row: TaskRow) -> dict[str, Any]:
    assert row.task
    return {
        "task": row.name or None,
        "counted": row.rate.of,
        "succeeded": row.rate.count,
        "cost_usd": None if row.spent is None else row.spent / 1e9,
        "last_run_at": row.task.last_run_at,
        "expected_at": row.task.expected_at,
        "missed": row.task.is_missed,
        "changes": _changes(row.changes),
    }


@router.get(
    "/failures",
    response=answers.FailureList,
    by_alias=True,
    openapi_extra=openapi.selection_parameters(),
)
def list_failures(
    request: ApiRequest, limit: Annotated[int, Field(ge=1, le=100)] = 20
) -> dict[str, Any]:
    """Failure groups, ranked by the runs that they ended."""
    selection = Selection.parse(request.auth.project, request.GET)
    counts = tally(selection, part="groups")
    slug = selection.project.slug
    items = [
        {
            "group": group.key,
            "class": group.error_class,
            "pattern": group.pattern,
            "state": group.shown_state,
            "failed_runs": group.failed_runs,
            "runs": group.runs,
            "url": absolute_url(reverse("failure", args=[slug, group.key]), request),
        }
        for group in summarise(selection, ranked_keys(counts)[:limit], counts)
    ]
    return {"items": items}


@router.get("/advice", response=answers.Advice, openapi_extra=openapi.selection_parameters())
def get_advice(request: ApiRequest) -> dict[str, Any]:
    """How often a retry cures each class, the limits that this suggests, and their effect."""
    selection = Selection.parse(request.auth.project, request.GET)
    classes = retried_classes(selection)
    advice = Recommendation(selection, advised_policy(classes), tally_by_day(selection))
    effect = advice.effect
    return vars(advice.policy) | {
        "classes": {
            each.name: {"retries": each.share.rate.of, "succeeded": each.share.rate.count}
            for each in classes
        },
        "flags": advice.snippets()["flags"],
        "is_applied": advice.is_applied,
        "effect": effect
        and {
            "retries_saved": effect.retries_saved,
            "seconds_saved": (effect.ms_saved - effect.ms_added) / 1000,
            "usd_saved": effect.nano_usd_saved and effect.nano_usd_saved / 1e9,
            "successes_lost": effect.runs_lost,
            "evidence_until": effect.latest_at,
        },
    }
