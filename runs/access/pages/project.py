"""Creating a project, its general settings, and deleting it."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext as _

from runs.access.forms import DeletionForm, NewProjectForm, ProjectSettingsForm, posted
from runs.access.models import Project, Role
from runs.access.permissions import ProjectRequest, SignedInRequest, project_view, site_admin_view
from runs.access.projects import create_project, delete_project, save_settings


@site_admin_view
def new(request: SignedInRequest) -> HttpResponse:
    form = NewProjectForm(posted(request))
    if not form.is_valid():
        return render(request, "access/new_project.html", {"form": form})
    project = create_project(form.cleaned_data["name"], actor=request.user.username)
    messages.success(request, _("The project is ready. Create a token to send it runs."))
    return redirect("project-tokens", project.slug)


@project_view(Role.ADMIN)
def general(request: ProjectRequest, project: Project) -> HttpResponse:
    form = ProjectSettingsForm(project, posted(request))
    if not form.is_valid():
        return render(request, "access/general.html", {"project": project, "form": form})
    changed = [name for name, value in form.changes.items() if getattr(project, name) != value]
    for name in changed:
        setattr(project, name, form.cleaned_data[name])
    save_settings(project, changed, actor=request.user.username)
    messages.success(request, _("Saved."))
    return redirect("project-settings", project.slug)


@project_view(Role.ADMIN)
def delete(request: ProjectRequest, project: Project) -> HttpResponse:
    form = DeletionForm(project, posted(request))
    if not form.is_valid():
        return render(request, "access/delete_project.html", {"project": project, "form": form})
    delete_project(project, actor=request.user.username)
    messages.success(request, _("Deleted the project “%(name)s”.") % {"name": project.name})
    return redirect("overview")
