"""The run page, and what can be done from it."""

from typing import Any
from urllib.parse import urlencode

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.http import content_disposition_header
from django.utils.text import slugify
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST

from runs.access.audit import audit
from runs.access.models import Project, Role
from runs.access.permissions import ProjectRequest, project_view
from runs.ingestion.derive import final_failure
from runs.models import LogArtifact, Run
from runs.pages import summary
from runs.pages.change import change_card
from runs.pages.log_lines import shown_logs
from runs.pages.timeline import (
    attempt_holding,
    default_attempt,
    requested_attempt,
    session_rows,
    steps_of,
    timeline_of,
)
from runs.records import AttemptRecord, ErrorSummary, RunRecord, load_record
from runs.selectors.selection import Selection
from runs.selectors.urls import carried
from runs.services.corrections import delete_runs
from runs.templatetags.navigation import query_with
from runs.visibility import visible_part


@project_view(Role.VIEWER)
def run_page(request: ProjectRequest, project: Project, key: int) -> HttpResponse:
    whole = load_record(_run(project, key))
    record = visible_part(whole, reads_logs=request.role.reads_logs)
    attempts = record.in_order()
    opened = _attempt_to_open(request, record, attempts)
    context = {
        "run": record.run,
        "answer": summary.answer(record.run, attempts),
        "usage": summary.usage(record),
        "facts": summary.context_facts(record.run),
        "labels": summary.label_facts(record.run),
        "timeline": timeline_of(record, attempts, opened),
        "steps": opened and steps_of(record.run, opened),
        "sessions": opened and session_rows(whole.attempts[opened.attempt.key]),
        "doubts": summary.doubts(record.run),
        "change": change_card(record.run),
        "guidance": summary.guidance(project, *_class_in_view(record.run, opened)),
        "carried": urlencode(carried(request.GET)),
        "list_query": urlencode(query_with(request.GET, {"attempt": None})),
    }
    if request.role.reads_logs:
        context |= _raw_output(record, opened)
    if request.role.is_engineer:
        context["can_correct_run"] = _has_own_class(record.run, attempts)
    return render(request, "runs/run.html", context)


@project_view(Role.ENGINEER)
def download_log(request: ProjectRequest, project: Project, key: int) -> HttpResponse:
    logs = LogArtifact.objects.filter(attempt__run__project=project).select_related("attempt__run")
    log = get_object_or_404(logs, pk=key)
    run = _run(project, log.attempt.run_id)
    stage, call, number = log.attempt.key
    name = slugify(f"{run.run_id[:80]}-{stage[:40]}-call-{call}-attempt-{number}")
    disposition = content_disposition_header(True, f"{name}.{log.stream}.log")
    headers = {"Content-Disposition": disposition}
    return HttpResponse(log.text, content_type="text/plain; charset=utf-8", headers=headers)


@project_view(Role.ADMIN)
@require_POST
def delete(request: ProjectRequest, project: Project, key: int) -> HttpResponse:
    run = _run(project, key)
    delete_runs(project, project.runs.filter(pk=run.pk))
    audit(project, actor=request.user.get_username(), action="runs.deleted", detail=run.run_id)
    messages.success(request, _("The run %(run_id)s was deleted.") % {"run_id": run.run_id})
    return redirect("runs", project.slug)


def _run(project: Project, key: int) -> Run:
    return get_object_or_404(Selection(project).runs(), pk=key)


def _attempt_to_open(
    request: ProjectRequest, record: RunRecord, attempts: list[AttemptRecord]
) -> AttemptRecord | None:
    text = request.GET.get("q", "").strip() if request.role.reads_logs else ""
    return (
        requested_attempt(attempts, request.GET)
        or (attempt_holding(attempts, text) if text else None)
        or default_attempt(record, attempts)
    )


def _class_in_view(run: Run, opened: AttemptRecord | None) -> tuple[str, str]:
    """With the rule that chose it."""
    if opened and opened.error and not run.is_lost:
        return opened.error.error_class, opened.error.rule
    return run.failure_class or ("" if opened else run.last_error_class), ""


def _has_own_class(run: Run, attempts: list[AttemptRecord]) -> bool:
    """Whether the run has a class that comes from none of its attempts."""
    if run.failure_class:
        return final_failure(run, attempts) is None
    return bool(run.last_error_class) and not attempts


def _raw_output(record: RunRecord, opened: AttemptRecord | None) -> dict[str, Any]:
    """Logs, and free text that may hold log output. A viewer's page leaves these out."""
    in_timeline = ErrorSummary.model_fields if record.attempts else ()
    raw: dict[str, Any] = {"details": summary.details(record.run.stated, without=in_timeline)}
    if opened:
        message = opened.stated.get("error", {}).get("message", "").strip()
        in_a_table = ["sessions"] if session_rows(opened) else []
        raw |= {
            "logs": shown_logs(opened),
            "command": opened.stated.get("command"),
            "message": "" if opened.error and message in opened.error.cause else message,
            "attempt_details": summary.details(opened.stated, without=in_a_table),
        }
    return raw
