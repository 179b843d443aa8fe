"""Accepting an invitation, which is the only way to a new account."""

from django.contrib.auth import login
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache

from nexusweb.accounts.forms import NewAccountForm
from nexusweb.accounts.passwords import provider_name
from nexusweb.error_pages import error_page
from runs.access import members
from runs.access.audit import audit
from runs.access.forms import posted
from runs.access.models import Invitation
from runs.access.permissions import public
from runs.access.tokens import digest_of

# Carries the invitation through a visit to the single sign-on provider.
SESSION_KEY = "invitation"


@public
@never_cache
def accept(request: HttpRequest, key: str) -> HttpResponse:
    if not (invitation := members.find_invitation(digest_of(key))):
        return _unusable_link()
    try:
        if isinstance(request.user, User):
            return _accept_signed_in(request, invitation, request.user)
        return _accept_with_new_account(request, invitation)
    except (ValidationError, IntegrityError):
        return _unusable_link()


@transaction.atomic
def create_invited_account(user: User, invitation: Invitation) -> None:
    user.save()
    audit(None, actor=user.username, action="account.created", detail="by invitation")
    members.accept(invitation, user)


def _accept_signed_in(request: HttpRequest, invitation: Invitation, user: User) -> HttpResponse:
    if request.method != "POST":
        return render(request, "accounts/invitation.html", {"invitation": invitation})
    members.accept(invitation, user)
    return redirect("project", invitation.project.slug)


def _accept_with_new_account(request: HttpRequest, invitation: Invitation) -> HttpResponse:
    form = NewAccountForm(posted(request), initial={"email": invitation.email})
    if not form.is_valid():
        if provider_name():
            request.session[SESSION_KEY] = invitation.digest
        context = {"invitation": invitation, "form": form, "provider": provider_name()}
        return render(request, "accounts/invitation.html", context)
    user = form.save(commit=False)
    create_invited_account(user, invitation)
    login(request, user)
    return redirect("project", invitation.project.slug)


def _unusable_link() -> HttpResponse:
    advice = _("It has been used, has expired or was withdrawn. Ask for another.")
    return error_page(404, _("This invitation does not work"), advice)
