"""A project's members and open invitations."""

import logging
from functools import partial

from django.conf import settings
from django.contrib import messages
from django.core.mail import send_mail
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from nexusweb.accounts.handover import Handover
from runs.access import members
from runs.access.forms import InvitationForm, RoleForm, posted, show_secret
from runs.access.models import Project, Role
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
    if not form.is_valid():
        messages.error(request, _("Choose one of the listed roles."))
        return _back(request)
    role, person = form.cleaned_data["role"], membership.user
    is_demotion = membership.role == Role.ADMIN != role and not person.is_superuser
    handover = Handover(request, person, [project] if is_demotion else [])
    ask = partial(handover.ask, cancel_url=reverse("project-members", args=[project.slug]))
    if is_demotion and person == request.user and not handover.is_confirmed:
        effect = _("You can no longer open these settings, and only an admin can give it back.")
        return ask(_("Give up the role of admin?"), effect, button=_("Change my role"))
    if handover.items and not handover.is_confirmed:
        question = _("Take the role of admin from %(name)s?") % {"name": person.username}
        return ask(question, "", button=_("Change the role"))
    with transaction.atomic():
        members.change_role(membership, role, actor=request.user.username)
        handover.carry_out()
    messages.success(request, _("Saved."))
    return _back(request)


@project_view(Role.ADMIN)
@require_POST
def remove(request: ProjectRequest, project: Project, key: int) -> HttpResponse:
    membership = get_object_or_404(project.memberships, pk=key)
    person, name = membership.user, {"name": membership.user.username}
    stays_admin = person.is_superuser and person.is_active
    handover = Handover(request, person, [] if stays_admin else [project])
    if not handover.is_confirmed:
        effect = _("They can no longer see it, and need a new invitation to come back.")
        return handover.ask(
            _("Remove %(name)s from this project?") % name,
            _("As a site administrator, they can still see it.") if stays_admin else effect,
            button=_("Remove"),
            cancel_url=reverse("project-members", args=[project.slug]),
        )
    with transaction.atomic():
        members.remove(membership, actor=request.user.username)
        handover.carry_out()
    messages.success(request, _("Removed %(name)s.") % name)
    return _back(request)


@project_view(Role.ADMIN)
@require_POST
def withdraw(request: ProjectRequest, project: Project, key: int) -> HttpResponse:
    members.withdraw(get_object_or_404(project.invitations, pk=key), actor=request.user.username)
    messages.success(request, _("The invitation no longer works."))
    return _back(request)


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
