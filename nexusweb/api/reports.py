"""The routes that take reports in."""

from functools import partial
from typing import Any

from django.http import JsonResponse

from metrics.summary import recent_success
from nexuscore.redaction import redact_sensitive_text
from nexuscore.reporting.values import MAX_NAME_CHARS, storable
from nexuscore.reporting.wire import MAX_BATCH_REPORTS
from nexusweb.api import answers, openapi, stored
from nexusweb.api.auth import ApiRequest, BearerToken
from nexusweb.api.bodies import read_json
from nexusweb.api.problems import unprocessable
from nexusweb.links import absolute_url
from runs.access.models import Scope
from runs.ingestion.parse import field_error
from runs.ingestion.service import Receipt, ingest
from runs.selectors.selection import Selection
from runs.serializers import run_item

# The router is shared because django-ninja needs all methods of one path on the same one.
router = stored.router
_post = partial(router.post, auth=BearerToken(Scope.INGEST), tags=["Reports"])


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
    item = run_item(run, absolute_url(run.get_absolute_url(), request))
    answer = {name: value for name, value in item.items() if name in answers.RECEIPT_FIELDS}
    answer["recent"] = recent_success(Selection(run.project))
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
