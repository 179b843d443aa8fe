"""The audit trail of one project, and of the whole site."""

from typing import Any

from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from runs.access.audit_words import action_words, detail_words
from runs.access.models import AuditEntry, Project, Role
from runs.access.permissions import project_view, site_admin_view

_PAGE_SIZE = 50


@project_view(Role.ADMIN)
def of_project(request: HttpRequest, project: Project) -> HttpResponse:
    context = {"project": project, **_listing(request, project.audit_entries.all())}
    return render(request, "access/audit.html", context)


@site_admin_view
def of_site(request: HttpRequest) -> HttpResponse:
    return render(request, "access/site_audit.html", _listing(request, AuditEntry.objects.all()))


def _listing(request: HttpRequest, entries: QuerySet[AuditEntry]) -> dict[str, Any]:
    actions = sorted(entries.values_list("action", flat=True).distinct())
    action = request.GET["action"] if request.GET.get("action") in actions else None
    if action:
        entries = entries.filter(action=action)
    page = Paginator(entries.order_by("-id"), _PAGE_SIZE).get_page(request.GET.get("page"))
    return {
        "page": page,
        "entries": [(entry, action_words(entry.action), detail_words(entry)) for entry in page],
        "actions": [(name, action_words(name), name == action) for name in actions],
        "chosen": action and action_words(action),
    }
