"""A project's tokens. A new one is shown in the answer that makes it, and never again."""

import json
import shlex
from datetime import timedelta

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import get_script_prefix
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache

from runs.access.forms import RotationForm, TokenForm, posted, show_secret
from runs.access.models import Project, Role, Scope
from runs.access.permissions import ProjectRequest, project_view
from runs.access.tokens import issue_token, revoke_token, rotate_token


@project_view(Role.ADMIN)
@never_cache
def tokens(request: ProjectRequest, project: Project) -> HttpResponse:
    form = TokenForm(posted(request))
    if not form.is_valid():
        listed = sorted(project.tokens.order_by("-id"), key=lambda token: not token.is_usable)
        context = {"project": project, "form": form, "tokens": listed}
        return render(request, "access/tokens.html", context)
    name, scopes = form.cleaned_data["name"], form.cleaned_data["scopes"]
    text = issue_token(
        project, actor=request.user.username, name=name, scopes=scopes, expires_at=form.expires_at
    )
    return _show_once(request, text, name=name, scopes=scopes)


@project_view(Role.ADMIN)
@never_cache
def rotate(request: ProjectRequest, project: Project, key: int) -> HttpResponse:
    token = get_object_or_404(project.tokens, pk=key)
    if not token.is_usable:
        messages.error(request, _("That token no longer works, so it cannot be rotated."))
        return redirect("project-tokens", project.slug)
    form = RotationForm(posted(request))
    if not form.is_valid():
        context = {"project": project, "form": form, "token": token}
        return render(request, "access/rotate_token.html", context)
    overlap = timedelta(hours=form.cleaned_data["overlap_hours"])
    text = rotate_token(token, actor=request.user.username, overlap=overlap)
    if not text:
        messages.error(request, _("That token has been rotated already."))
        return redirect("project-tokens", project.slug)
    return _show_once(request, text, name=token.name, scopes=token.scopes)


@project_view(Role.ADMIN)
def revoke(request: ProjectRequest, project: Project, key: int) -> HttpResponse:
    token = get_object_or_404(project.tokens, pk=key)
    if request.method != "POST":
        return render(request, "access/revoke_token.html", {"project": project, "token": token})
    revoke_token(token, actor=request.user.username)
    messages.success(request, _("Revoked the token “%(name)s”.") % {"name": token.name})
    return redirect("project-tokens", project.slug)


def _show_once(request: ProjectRequest, text: str, *, name: str, scopes: list[str]) -> HttpResponse:
    context: dict[str, object] = {"project": request.project, "name": name, "text": text}
    if Scope.INGEST in scopes:
        site_url = request.build_absolute_uri(get_script_prefix())
        context["commands"] = first_run_commands(site_url, text)
    return show_secret(request, "access/new_token.html", context)


def first_run_commands(site_url: str, text: str) -> dict[str, str]:
    report = json.dumps({"run_id": "hello-1", "task": "hello", "status": "succeeded"})
    exports = f"export NEXUS_URL={shlex.quote(site_url.rstrip('/'))}\nexport NEXUS_TOKEN={text}"
    return {
        "setup_command": f"pip install ./nexuscore\n{exports}",
        "import_command": "nexus import",
        "runner_command": "nexus run --task hello -- echo hello",
        "curl_command": (
            f"curl {shlex.quote(site_url + 'api/v1/runs')} \\\n"
            f"  -H 'Authorization: Bearer {text}' \\\n"
            "  -H 'Content-Type: application/json' \\\n"
            f"  -d '{report}'"
        ),
    }
