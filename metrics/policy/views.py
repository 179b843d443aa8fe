"""The settings page of the policy, and the buttons that change it from other pages."""

from django.contrib import messages
from django.core.exceptions import BadRequest
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils import timezone
from django.utils.http import url_has_allowed_host_and_scheme
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST

from metrics.policy import services
from metrics.policy.forms import LimitsForm, PolicyForm, limits_text
from metrics.policy.selectors import Policies
from nexuscore.core.retry.policy import ProjectPolicy
from nexuscore.redaction import redact_sensitive_text
from nexuscore.reporting.values import storable
from runs.access.forms import posted
from runs.access.models import Project, Role
from runs.access.permissions import ProjectRequest, project_view
from runs.facts import dimension_value

_PAGE_PAUSES = 50


@project_view(Role.ADMIN)
def settings(request: ProjectRequest, project: Project) -> HttpResponse:
    policies = Policies(project, timezone.now())
    initial = {name: getattr(policies.shared, name) for name in services.FLAGS}
    initial |= {name: limits_text(initial[name]) for name in LimitsForm.base_fields}
    form = PolicyForm(posted(request), initial=initial)
    if form.is_valid():
        services.change(project, None, form.changes, actor=request.user.username)
        messages.success(request, _("Saved."))
        return redirect("project-policy", project.slug)
    own = {task: services.flags_of(row) for task, row in policies.rows.items() if task is not None}
    context = {"project": project, "form": form, "policies": policies}
    context["tasks"] = [(task, flags) for task, flags in own.items() if flags]
    return render(request, "policy/settings.html", context)


@project_view(Role.VIEWER)
def pauses(request: ProjectRequest, project: Project) -> HttpResponse:
    in_force = Policies(project, timezone.now()).pauses()
    page = Paginator(in_force, _PAGE_PAUSES).get_page(request.GET.get("page"))
    context = {"project": project, "page": page, "may_resume": request.role.is_admin}
    return render(request, "policy/all_pauses.html", context)


@project_view(Role.ADMIN)
@require_POST
def act(request: ProjectRequest, project: Project) -> HttpResponse:
    """Without a `task`, it acts on the whole project."""
    try:
        return _act(request, project)
    except services.NoSuchTask as error:
        words = _("Nothing was changed: there is no such task. Did you mean “%(task)s”?")
        messages.error(request, words % {"task": error})
        return _back(request)


def _act(request: ProjectRequest, project: Project) -> HttpResponse:
    actor, named = request.user.username, request.POST.get("task", "").strip()
    task = dimension_value(redact_sensitive_text(storable(named))) if named else None
    match request.POST.get("action"):
        case "pause":
            services.pause(project, task, actor=actor)
        case "resume":
            try:
                ended = services.resume(project, task, request.POST.get("kind"), actor=actor)
            except services.SeveralPauses:
                raise BadRequest("kind must say which of several pauses to end") from None
            if not ended:
                messages.info(request, _("That pause had already ended."))
                return _back(request)
        case "apply" if (form := LimitsForm(request.POST)).is_valid():
            services.apply_advice(project, task, ProjectPolicy(**form.cleaned_data), actor=actor)
        case "undo":
            services.undo_advice(project, task, actor=actor)
        case "clear":
            none: dict[str, object] = {"class_limits": {}, "class_delays": {}, "base_delay": None}
            services.change(project, task, none, actor=actor)
        case _:
            raise BadRequest("action must be pause, resume, undo, clear, or apply with limits")
    messages.success(request, _("Runners follow this from their next run."))
    return _back(request)


def _back(request: ProjectRequest) -> HttpResponse:
    back = request.POST.get("next", "")
    is_ours = back.startswith("/") and url_has_allowed_host_and_scheme(back, allowed_hosts=None)
    return redirect(back if is_ours else reverse("project-policy", args=[request.project.slug]))
