"""Signing in with a password."""

from typing import Any

from django.conf import settings
from django.contrib.auth.views import LoginView
from django.core.exceptions import NON_FIELD_ERRORS
from django.http import HttpResponse

from nexusweb.accounts import first_admin, throttle
from nexusweb.accounts.forms import SignInForm


class SignInView(LoginView):
    form_class = SignInForm
    template_name = "accounts/login.html"

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        extra = {"has_no_accounts": first_admin.is_needed(), "provider": provider_name()}
        return super().get_context_data(**kwargs) | extra

    def form_valid(self, form: Any) -> HttpResponse:
        response = super().form_valid(form)
        throttle.remember_browser(response, form.get_user().username)
        return response

    def form_invalid(self, form: Any) -> HttpResponse:
        response = super().form_invalid(form)
        if form.has_error(NON_FIELD_ERRORS, "throttled"):
            response.status_code = 429
        return response


def provider_name() -> str | None:
    """What to call the single sign-on provider, if there is one."""
    return settings.OPENID_PROVIDER["name"] if settings.OPENID_PROVIDER else None
