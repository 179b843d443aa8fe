"""Signing in with a password, changing it, and resetting it by a link."""

from typing import Any

from allauth.socialaccount.models import SocialAccount
from django.conf import settings
from django.contrib import messages
from django.contrib.auth import views
from django.contrib.auth.models import User
from django.contrib.auth.tokens import default_token_generator
from django.contrib.auth.views import LoginView
from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.http import HttpResponse
from django.urls import reverse, reverse_lazy
from django.utils.http import urlsafe_base64_encode
from django.utils.translation import gettext as _

from nexusweb.accounts import first_admin, throttle
from nexusweb.accounts.forms import ChangePasswordForm, NewPasswordForm, SignInForm
from runs.access.audit import audit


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


def reset_path(user: User) -> str:
    """It works for a day, until the person signs in or has a new password."""
    uid = urlsafe_base64_encode(str(user.pk).encode())
    return reverse("password-reset-confirm", args=[uid, default_token_generator.make_token(user)])


class ChangeView(views.PasswordChangeView):
    form_class = ChangePasswordForm
    template_name = "accounts/password_change.html"
    success_url = reverse_lazy("overview")

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        is_connected = SocialAccount.objects.filter(user=self.request.user).exists()
        extra = {"provider": provider_name(), "is_connected": is_connected}
        return super().get_context_data(**kwargs) | extra

    def form_valid(self, form: Any) -> HttpResponse:
        audit(None, actor=form.user.username, action="password.changed")
        messages.success(
            self.request, _("Your password is changed, and other browsers are signed out.")
        )
        return super().form_valid(form)


class ResetView(views.PasswordResetView):
    template_name = "accounts/password_reset.html"
    subject_template_name = "accounts/password_reset_subject.txt"
    email_template_name = "accounts/password_reset_mail.txt"
    success_url = reverse_lazy("login")

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        return super().get_context_data(**kwargs) | {"can_mail": bool(settings.EMAIL_HOST)}

    def form_valid(self, form: Any) -> HttpResponse:
        if not settings.EMAIL_HOST:
            return self.form_invalid(form)
        try:
            throttle.count_mail(self.request, form.cleaned_data["email"])
        except ValidationError as error:
            form.add_error(None, error)
            return self.form_invalid(form)
        messages.success(self.request, _("If an account has that address, a link is on its way."))
        return super().form_valid(form)


class ResetConfirmView(views.PasswordResetConfirmView):
    form_class = NewPasswordForm
    template_name = "accounts/password_reset_confirm.html"
    success_url = reverse_lazy("login")

    def get_user(self, uidb64: str) -> Any:
        """A new password would not let a disabled account in, so its links do not work."""
        user = super().get_user(uidb64)
        return user if user and user.is_active else None

    def form_valid(self, form: Any) -> HttpResponse:
        audit(None, actor=form.user.username, action="password.reset")
        messages.success(self.request, _("Your password is set. Sign in with it."))
        response = super().form_valid(form)
        throttle.remember_browser(response, form.user.username)
        return response
