"""The routes that take reports in, and those that read runs and logs."""

from functools import partial
from typing import Annotated, Any

from django.db.models import prefetch_related_objects
from django.http import Http404, HttpResponse, JsonResponse
from django.urls import reverse
from ninja import Router
from pydantic import Field

from metrics.summary import recent_success
from nexuscore.redaction import redact_sensitive_text
from nexuscore.reporting.values import MAX_NAME_CHARS, storable
from nexuscore.reporting.wire import MAX_BATCH_REPORTS
from nexusweb.api import answers, openapi
from nexusweb.api.auth import ApiRequest, BearerToken
from nexusweb.api.bodies import read_json
from nexusweb.api.problems import unprocessable
from nexusweb.links import absolute_url
from runs.access.models import Scope
from runs.ingestion.parse import field_error
from runs.ingestion.service import Receipt, ingest
from runs.models import LogArtifact
from runs.records import load_record
from runs.selectors.lists import PAGE_RUNS, page_of, search
from runs.selectors.selection import Selection
from runs.serializers import StoredRun, run_item, stored_run
from runs.visibility import visible_part

MAX_PAGE_RUNS = 500

router = Router(auth=BearerToken(Scope.READ), tags=["Runs"])
_post = partial(router.post, auth=BearerToken(Scope.INGEST), tags=["Reports"])


@router.get("/runs", response=answers.RunPage, openapi_extra=openapi.selection_parameters())
def list_runs(
    request: ApiRequest,
    q: str = "",
    cursor: str = "",
    limit: Annotated[int, Field(ge=1, le=MAX_PAGE_RUNS)] = PAGE_RUNS,
) -> JsonResponse:
    """Runs, newest first. `label.NAME=VALUE` filters by a label.

    `q` searches ids, commits, tasks, branches, sessions and causes, and with the scope `logs` also
    commands and logs. It stops after two seconds, and `next` goes on from `searched_back_to`.
    """
    selection = Selection.parse(request.auth.project, request.GET)
    if text := storable(q).strip():
        page = search(selection, text, in_logs=request.auth.reads_logs, cursor=cursor, size=limit)
    else:
        page = page_of(selection, cursor=cursor, size=limit)
    prefetch_related_objects(page.runs, "change")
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


@_post(
    "/runs",
    response={201: answers.RunReceipt, 200: answers.RunReceipt},
    openapi_extra=openapi.json_body(openapi.REPORT),
)
def send_report(request: ApiRequest) -> JsonResponse:
    """Store a report: 201 for a new run, else 200. Sending it again changes nothing."""
    [receipt] = ingest(request.auth.project, [read_json(request)])
    if not (run := receipt.run):
        raise unprocessable(receipt.errors)
    answer = {
        "run_id": run.run_id,
        "url": absolute_url(run.get_absolute_url(), request),
        "outcome": run.outcome,
        "retry_count": run.retry_count,
        "last_error_class": run.last_error_class or None,
        "recent": recent_success(Selection(run.project)),
    }
    return _stored(request, answer, status=_status(receipt))


@_post("/batches", response=answers.BatchReceipt, openapi_extra=openapi.json_body(openapi.BATCH))
def send_batch(request: ApiRequest) -> JsonResponse:
    """Store several reports. Results come in their order, and a bad one stops no other."""
    body = read_json(request)
    reports = body.get("runs") if isinstance(body, dict) else None
    if not isinstance(reports, list) or len(reports) > MAX_BATCH_REPORTS:
        problem = f"must be a list of at most {MAX_BATCH_REPORTS} reports"
        raise unprocessable([field_error(["runs"], problem)])
    results = [
        {
            "run_id": receipt.run.run_id if receipt.run else _refused_run_id(report),
            "status": _status(receipt),
            "url": receipt.run and absolute_url(receipt.run.get_absolute_url(), request),
            "errors": receipt.errors,
        }
        for report, receipt in zip(reports, ingest(request.auth.project, reports), strict=True)
    ]
    return _stored(request, {"results": results}, status=200)


def _status(receipt: Receipt) -> int:
    return 422 if receipt.errors else 201 if receipt.created else 200


def _refused_run_id(report: Any) -> str | None:
    run_id = report.get("run_id") if isinstance(report, dict) else None
    if not isinstance(run_id, str | int):
        return None
    return redact_sensitive_text(storable(str(run_id)))[:MAX_NAME_CHARS]


def _stored(request: ApiRequest, answer: dict[str, Any], *, status: int) -> JsonResponse:
    # Runners learn from this header whose reports a token delivers.
    headers = {"Nexus-Project": str(request.auth.project.uid)}
    return JsonResponse(answer, status=status, headers=headers)
