"""The site administrators' page of all accounts, and a person's own email address."""

from django.contrib import messages
from django.contrib.auth import SESSION_KEY
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from django.core.exceptions import BadRequest, PermissionDenied
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils import timezone
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from nexusweb.accounts.forms import EmailForm
from nexusweb.accounts.handover import Handover
from nexusweb.accounts.passwords import reset_path
from nexusweb.links import absolute_url
from runs.access.audit import audit
from runs.access.forms import posted, show_secret
from runs.access.models import Project, Role
from runs.access.permissions import SignedInRequest, signed_in, site_admin_view

# Each change, by its name in the audit trail.
_CHANGES = {
    "disabled": {"is_active": False},
    "enabled": {"is_active": True},
    "promoted": {"is_superuser": True},
    "demoted": {"is_superuser": False},
}


@site_admin_view
def listing(request: SignedInRequest) -> HttpResponse:
    people = User.objects.order_by("-is_active", "username")
    context = {"people": people.prefetch_related("memberships__project")}
    return render(request, "accounts/people.html", context)


@site_admin_view
@require_POST
def change(request: SignedInRequest, key: int) -> HttpResponse:
    person = get_object_or_404(User, pk=key)
    if (name := request.POST.get("change")) not in _CHANGES:
        raise BadRequest
    if person == request.user:
        # So the site always keeps an administrator.
        raise PermissionDenied(_("Another site administrator must change your own account."))
    handover = Handover(request, person, _projects_lost(person, name))
    if handover.items and not handover.is_confirmed:
        return _ask(handover, is_disabling=name == "disabled")
    with transaction.atomic():
        handover.carry_out()
        User.objects.filter(pk=key).update(**_CHANGES[name])
        if name == "disabled" or not person.is_active:
            _end_sessions(person)
        audit(None, actor=request.user.username, action=f"account.{name}", detail=person.username)
    messages.success(request, _("Saved."))
    return redirect("people")


@site_admin_view
@require_POST
@never_cache
def reset_link(request: SignedInRequest, key: int) -> HttpResponse:
    person = get_object_or_404(User, pk=key)
    if not person.is_active:
        messages.error(request, _("This account is disabled. Enable it, and then make the link."))
        return redirect("people")
    audit(None, actor=request.user.username, action="password.link_made", detail=person.username)
    context = {"person": person, "link": absolute_url(reset_path(person), request)}
    return show_secret(request, "accounts/reset_link.html", context)


@signed_in
def change_email(request: SignedInRequest) -> HttpResponse:
    form = EmailForm(request.user, posted(request))
    if not form.is_valid():
        return render(request, "accounts/email_change.html", {"form": form})
    with transaction.atomic():
        User.objects.filter(pk=request.user.pk).update(email=form.cleaned_data["email"])
        audit(None, actor=request.user.username, action="account.email_changed")
    messages.success(request, _("Saved."))
    return redirect("overview")


def _projects_lost(person: User, change: str) -> QuerySet[Project]:
    """Those of which the person is no admin after the change."""
    projects = Project.objects.filter(is_deleted=False).order_by("name")
    if change == "demoted":
        return projects.exclude(pk__in=person.memberships.filter(role=Role.ADMIN).values("project"))
    return projects if change == "disabled" else projects.none()


def _ask(handover: Handover, *, is_disabling: bool) -> HttpResponse:
    question, button = (
        (_("Disable the account of %(name)s?"), _("Disable account"))
        if is_disabling
        else (_("Remove %(name)s as site administrator?"), _("Remove as site administrator"))
    )
    name = {"name": handover.person.username}
    return handover.ask(question % name, "", button=button, cancel_url=reverse("people"))


def _end_sessions(person: User) -> None:
    """Otherwise they would work again when the account is enabled."""
    sessions = Session.objects.filter(expire_date__gt=timezone.now())
    own = [s.pk for s in sessions if s.get_decoded().get(SESSION_KEY) == str(person.pk)]
    Session.objects.filter(pk__in=own).delete()
