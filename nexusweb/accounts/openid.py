"""Single sign-on. django-allauth speaks the protocol; this module says who gets in.

An identity is tied to an account by an invitation or by its signed-in owner, never by an
email address, which not every provider has checked.
"""

import logging
from collections.abc import Callable
from datetime import timedelta
from typing import Any, NoReturn

from allauth.account.adapter import get_adapter
from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from allauth.socialaccount.models import SocialLogin
from allauth.socialaccount.providers.openid_connect import views
from django.contrib import messages
from django.contrib.auth import login
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import path, reverse
from django.utils import timezone
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST

from nexusweb.accounts import invitations
from nexusweb.error_pages import error_page
from runs.access.audit import audit
from runs.access.members import find_invitation
from runs.access.permissions import public

logger = logging.getLogger(__name__)

# The provider is asked again after this long, so someone whom it has disabled is soon out.
_SESSION_LASTS = timedelta(hours=12)


@public
@require_POST
def start(request: HttpRequest, provider_id: str) -> HttpResponse:
    return _with_provider(views.login, request, provider_id)


@public
def callback(request: HttpRequest, provider_id: str) -> HttpResponse:
    return _with_provider(views.callback, request, provider_id)


# allauth finds these by their names.
urlpatterns = [
    path("<slug:provider_id>/login/", start, name="openid_connect_login"),
    path("<slug:provider_id>/callback/", callback, name="openid_connect_callback"),
]


class InvitedOnlyAdapter(DefaultSocialAccountAdapter):  # type: ignore[misc]
    """Answers in place of allauth's own sign-up and sign-in pages, which the site does not have."""

    def pre_social_login(self, request: HttpRequest, sociallogin: SocialLogin) -> NoReturn:
        try:
            user = _account_for(request, sociallogin)
        except ValidationError as refusal:
            page = error_page(403, _("You cannot sign in this way"), refusal.messages[0])
            raise ImmediateHttpResponse(page) from refusal
        login(request, user)
        request.session.set_expiry(timezone.now() + _SESSION_LASTS)
        raise ImmediateHttpResponse(redirect(sociallogin.get_redirect_url(request) or "overview"))

    def on_authentication_error(
        self, request: HttpRequest, provider: Any, error: str, exception: Any, **_: Any
    ) -> NoReturn:
        raise ImmediateHttpResponse(_failure(request, exception or error))


def _account_for(request: HttpRequest, identity: SocialLogin) -> User:
    if identity.state.get("process") == "connect" and isinstance(request.user, User):
        return _connect(request, identity, request.user)
    if not identity.is_existing:
        return _join(request, identity)
    user: User = identity.user
    if not user.is_active:
        raise ValidationError(_("Your account is disabled."))
    return user


@transaction.atomic
def _connect(request: HttpRequest, identity: SocialLogin, user: User) -> User:
    if identity.is_existing and identity.user != user:
        raise ValidationError(_("That identity belongs to another account."))
    identity.connect(request, user)
    audit(None, actor=user.username, action="account.connected", detail=identity.provider.name)
    messages.success(request, _("You can now use single sign-on."))
    return user


@transaction.atomic
def _join(request: HttpRequest, identity: SocialLogin) -> User:
    invitation = find_invitation(request.session.pop(invitations.SESSION_KEY, ""))
    if not invitation:
        raise ValidationError(
            _(
                "No account has this identity. Open an invitation link first or, if you have a "
                "password, sign in with it and connect single sign-on on your password page."
            )
        )
    user: User = identity.user
    user.username = get_adapter().generate_unique_username([user.username, user.email, "user"])
    invitations.create_invited_account(user, invitation)
    identity.connect(request, user)
    identity.state["next"] = reverse("project", args=[invitation.project.slug])
    return user


def _with_provider(
    view: Callable[..., HttpResponse], request: HttpRequest, provider_id: str
) -> HttpResponse:
    try:
        return view(request, provider_id)
    except (OSError, KeyError) as error:
        # The provider is away, or the issuer is not one.
        return _failure(request, error)


def _failure(request: HttpRequest, cause: object) -> HttpResponse:
    logger.warning("Single sign-on failed; check the NEXUS_OIDC settings: %r", cause)
    messages.error(request, _("Single sign-on did not work. Try again, or use a password."))
    return redirect("login")
