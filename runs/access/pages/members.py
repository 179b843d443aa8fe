"""A project's members and open invitations."""

import logging

from django.conf import settings
from django.contrib import messages
from django.core.mail import send_mail
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from runs.access import members
from runs.access.forms import InvitationForm, RoleForm, posted, show_secret
from runs.access.models import Membership, Project, Role
from runs.access.pages.project import confirm
from runs.access.permissions import ProjectRequest, project_view, role_of

logger = logging.getLogger(__name__)


@project_view(Role.ADMIN)
@never_cache
def listing(request: ProjectRequest, project: Project) -> HttpResponse:
    form = InvitationForm(posted(request))
    if form.is_valid():
        return _invite(request, **form.cleaned_data)
    context = {
        "project": project,
        "form": form,
        "roles": Role.choices,
        "memberships": project.memberships.select_related("user").order_by("user__username"),
        "invitations": members.open_invitations().filter(project=project).order_by("-id"),
    }
    return render(request, "access/members.html", context)


@project_view(Role.ADMIN)
@require_POST
def change_role(request: ProjectRequest, project: Project, key: int) -> HttpResponse:
    membership = get_object_or_404(project.memberships, pk=key)
    form = RoleForm(request.POST)
    is_demotion = membership.role == Role.ADMIN != request.POST.get("role")
    if (
        form.is_valid()
        and is_demotion
        and _is_own(request, membership)
        and "sure" not in request.POST
    ):
        question = _("Give up the role of admin?")
        effect = _("You can no longer open these settings, and only an admin can give it back.")
        return confirm(request, question, effect, button=_("Change my role"))
    if form.is_valid():
        members.change_role(membership, form.cleaned_data["role"], actor=request.user.username)
        messages.success(request, _("Saved."))
    else:
        messages.error(request, _("Choose one of the listed roles."))
    return _back(request)


@project_view(Role.ADMIN)
@require_POST
def remove(request: ProjectRequest, project: Project, key: int) -> HttpResponse:
    membership = get_object_or_404(project.memberships, pk=key)
    if "sure" not in request.POST:
        question = _("Remove %(name)s from this project?") % {"name": membership.user.username}
        effect = _("They can no longer see it, and need a new invitation to come back.")
        return confirm(request, question, effect, button=_("Remove"))
    members.remove(membership, actor=request.user.username)
    messages.success(request, _("Removed %(name)s.") % {"name": membership.user.username})
    return _back(request)


@project_view(Role.ADMIN)
@require_POST
def withdraw(request: ProjectRequest, project: Project, key: int) -> HttpResponse:
    members.withdraw(get_object_or_404(project.invitations, pk=key), actor=request.user.username)
    messages.success(request, _("The invitation no longer works."))
    return _back(request)


def _is_own(request: ProjectRequest, membership: Membership) -> bool:
    return membership.user == request.user and not request.user.is_superuser


def _invite(request: ProjectRequest, *, role: str, email: str) -> HttpResponse:
    key = members.invite(request.project, by=request.user, role=role, email=email)
    context = {
        "project": request.project,
        "inviter": request.user.username,
        "link": request.build_absolute_uri(reverse("invitation", args=[key])),
        "days": members.INVITATION_DAYS,
    }
    if email and settings.EMAIL_HOST:
        _mail(request, email, render_to_string("access/invitation_mail.txt", context))
    return show_secret(request, "access/new_invitation.html", context)


def _mail(request: ProjectRequest, email: str, body: str) -> None:
    subject = _("Join %(project)s on Nexus") % {"project": request.project.name}
    try:
        send_mail(subject, body, None, [email])
    except OSError as error:
        logger.warning("Could not mail an invitation; check NEXUS_SMTP_URL: %s", error)
        messages.error(request, _("The mail could not be sent. Pass on the link yourself."))
    else:
        messages.success(request, _("The link was mailed to %(email)s.") % {"email": email})


def _back(request: ProjectRequest) -> HttpResponse:
    """An admin who has just given up that role cannot see the members' page any more."""
    if role_of(request.user, request.project) == Role.ADMIN:
        return redirect("project-members", request.project.slug)
    return redirect("overview")
