"""Changing classes from the pages: of a run's errors, of a group, or of a project's history."""

from urllib.parse import urlencode

from django.contrib import messages
from django.core.exceptions import BadRequest
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.translation import gettext as _
from django.utils.translation import ngettext
from django.views.decorators.http import require_POST

from nexuscore.taxonomy import ERROR_CLASSES
from runs.access.audit import audit
from runs.access.models import Project, Role
from runs.access.permissions import ProjectRequest, project_view
from runs.models import Attempt, FailureGroup, Run
from runs.selectors.selection import Selection
from runs.selectors.urls import carried
from runs.services.corrections import correct_class
from runs.services.groups import correct_group, reclassify_project
from runs.templatetags.formats import class_name, number


@project_view(Role.ENGINEER)
@require_POST
def correct(request: ProjectRequest, project: Project, key: int) -> HttpResponse:
    run = get_object_or_404(Selection(project).runs(), pk=key)
    error_class = posted_class(request)
    failed = {str(each.pk): each for each in run.attempts.filter(error__isnull=False)}
    named = request.POST.get("attempt", "")
    if named and named not in failed:
        raise BadRequest("attempt must be a failed attempt of this run")
    attempt = failed.get(named)
    before = _class_of(run, attempt)
    if attempt and "whole_group" in request.POST:
        if attempt.corrected_class:
            correct_class(run, "", attempt=attempt)
        group_key = run.attempts.values_list("error__group_key", flat=True).get(pk=attempt.pk)
        correct_whole_group(request, project.groups.get(key=group_key), error_class)
    else:
        correct_class(run, error_class, attempt=attempt)
        _announce(request, before, _class_of(run, attempt))
    query = carried(request.GET) | ({"attempt": named} if named else {})
    return redirect(f"{run.get_absolute_url()}?{urlencode(query)}")


def _class_of(run: Run, attempt: Attempt | None) -> str:
    if attempt:
        return str(run.attempts.values_list("error__error_class", flat=True).get(pk=attempt.pk))
    run.refresh_from_db()
    return run.failure_class or run.last_error_class


def posted_class(request: ProjectRequest) -> str:
    error_class = request.POST.get("class")
    if error_class is None or error_class not in ("", *ERROR_CLASSES):
        raise BadRequest(f"class must be blank or one of {', '.join(ERROR_CLASSES)}")
    return error_class


def correct_whole_group(request: ProjectRequest, group: FailureGroup, error_class: str) -> None:
    before = group.error_class
    correct_group(group, error_class)
    if group.error_class != before:
        detail = f"{group.key}: {before} → {group.error_class}"
        audit(group.project, actor=request.user.username, action="failure.corrected", detail=detail)
    _announce(request, before, group.error_class)


def _announce(request: ProjectRequest, before: str, after: str) -> None:
    name = {"name": class_name(after)}
    if after == before:
        messages.info(request, _("The class is still “%(name)s”.") % name)
    else:
        done = _("The class is now “%(name)s”. Statistics have been updated.")
        messages.success(request, done % name)


@project_view(Role.ADMIN)
def reclassify(request: ProjectRequest, project: Project) -> HttpResponse:
    moves = reclassify_project(project, dry_run=request.method != "POST")
    if request.method != "POST":
        context = {"moves": moves.most_common(), "total": moves.total()}
        return render(request, "runs/reclassify.html", context)
    if count := moves.total():
        audit(project, actor=request.user.username, action="runs.reclassified", detail=str(count))
    done = ngettext("%(count)s error was changed.", "%(count)s errors were changed.", count)
    messages.success(request, done % {"count": number(count)})
    return redirect("project-settings", project.slug)
