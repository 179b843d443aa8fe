"""The routes that read runs and logs."""

from typing import Annotated

from django.http import Http404, HttpResponse, JsonResponse
from django.urls import reverse
from ninja import Router
from pydantic import Field

from nexuscore.reporting.values import storable
from nexusweb.api import answers, openapi
from nexusweb.api.auth import ApiRequest, BearerToken
from nexusweb.links import absolute_url
from runs.access.models import Scope
from runs.models import LogArtifact
from runs.records import load_record
from runs.selectors.lists import PAGE_RUNS, page_of, search
from runs.selectors.selection import Selection
from runs.serializers import StoredRun, run_item, stored_run
from runs.visibility import visible_part

MAX_PAGE_RUNS = 500

router = Router(auth=BearerToken(Scope.READ), tags=["Runs"])


@router.get("/runs", response=answers.RunPage, openapi_extra=openapi.selection_parameters())
def list_runs(
    request: ApiRequest,
    q: str = "",
    cursor: str = "",
    limit: Annotated[int, Field(ge=1, le=MAX_PAGE_RUNS)] = PAGE_RUNS,
) -> JsonResponse:
    """Runs, newest first. `label.NAME=VALUE` filters by a label.

    `q` searches ids, commits and causes, and logs too if the token has the scope `logs`.
    """
    selection = Selection.parse(request.auth.project, request.GET)
    if text := storable(q).strip():
        page = search(selection, text, in_logs=request.auth.reads_logs, cursor=cursor, size=limit)
    else:
        page = page_of(selection, cursor=cursor, size=limit)
    items = [run_item(run, absolute_url(run.get_absolute_url(), request)) for run in page.runs]
    return JsonResponse(
        {"items": items, "next": page.next, "searched_back_to": page.searched_back_to}
    )


@router.get("/runs/{path:run_id}", response=StoredRun, by_alias=True)
def get_run(request: ApiRequest, run_id: str) -> JsonResponse:
    """A run with its attempts, in the order they were made."""
    run = Selection(request.auth.project).runs().filter(run_id=storable(run_id)).first()
    if run is None:
        raise Http404("The token's project has no run with this run_id.")
    answer = stored_run(
        visible_part(load_record(run), reads_logs=request.auth.reads_logs),
        absolute_url(run.get_absolute_url(), request),
        lambda log: absolute_url(reverse("api:get_log", args=[log.pk]), request),
    )
    return JsonResponse(answer)


@router.get(
    "/logs/{key}",
    auth=BearerToken(Scope.LOGS),
    openapi_extra={"responses": {200: {"content": {"text/plain": {"schema": {"type": "string"}}}}}},
)
def get_log(request: ApiRequest, key: int) -> HttpResponse:
    """One stream of one attempt, redacted. A run's `log_refs` give these addresses."""
    log = LogArtifact.objects.filter(pk=key, attempt__run__project=request.auth.project).first()
    if log is None:
        raise Http404("The token's project has no such log. It may have expired.")
    return HttpResponse(log.text, content_type="text/plain; charset=utf-8")
