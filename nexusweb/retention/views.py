"""The page on which an admin sets a project's retention."""

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext_lazy as _

from nexusweb.retention.services import older_runs, older_runs_with_logs
from runs.access.forms import KeepsOthersChanges, posted
from runs.access.models import Project, Role
from runs.access.permissions import ProjectRequest, project_view
from runs.access.projects import save_settings
from runs.selectors.selection import MAX_DAYS

_AFFECTED = {"log_retention_days": older_runs_with_logs, "run_retention_days": older_runs}


class RetentionForm(KeepsOthersChanges):
    log_retention_days = forms.IntegerField(
        label=_("Days to keep raw logs"),
        required=False,
        min_value=1,
        max_value=MAX_DAYS,
        widget=forms.NumberInput({"placeholder": _("For ever")}),
        help_text=_("Older runs keep their attempts, classes and causes."),
    )
    run_retention_days = forms.IntegerField(
        label=_("Days to keep runs"),
        required=False,
        min_value=1,
        max_value=MAX_DAYS,
        widget=forms.NumberInput({"placeholder": _("For ever")}),
        help_text=_("Older days keep their figures in the charts, and take no more reports."),
    )


@project_view(Role.ADMIN)
def retention(request: ProjectRequest, project: Project) -> HttpResponse:
    current = {name: getattr(project, name) for name in RetentionForm.base_fields}
    form = RetentionForm(posted(request), initial=current)
    context = {"project": project, "form": form}
    if not form.is_valid():
        return render(request, "retention/settings.html", context)
    changed = form.changes
    doomed = {
        name: _AFFECTED[name](project, days).count() for name, days in changed.items() if days
    }
    if any(doomed.values()) and "confirmed" not in request.POST:
        return render(request, "retention/confirm.html", {**context, "doomed": doomed})
    for name, days in changed.items():
        setattr(project, name, days)
    save_settings(project, list(changed), actor=request.user.username)
    messages.success(request, _("Saved."))
    return redirect("project-retention", project.slug)
