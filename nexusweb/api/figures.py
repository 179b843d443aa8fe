"""The routes that describe a project and its figures."""

from typing import Annotated, Any

from django.urls import reverse
from ninja import Router
from pydantic import Field

from metrics.policy.recommendation import Recommendation
from metrics.rollups.query import tally
from metrics.summary import summary
from metrics.triage.groups import ranked_keys, summarise
from metrics.triage.retries import advised_policy, retried_classes
from nexusweb.api import answers, openapi
from nexusweb.api.auth import ApiRequest, BearerToken
from nexusweb.links import absolute_url
from runs.access.models import Scope
from runs.selectors.selection import Selection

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
    advice = Recommendation(selection, advised_policy(classes))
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
