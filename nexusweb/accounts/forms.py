"""Django's account forms, throttled and in fewer words."""

from typing import Any

from django import forms
from django.contrib.auth import forms as auth_forms
from django.contrib.auth.models import User
from django.http import QueryDict
from django.utils.translation import gettext_lazy as _

from nexusweb.accounts import throttle

_PASSWORD_HELP = _("At least 8 characters, and not a common password.")


class SignInForm(auth_forms.AuthenticationForm):
    error_messages = auth_forms.AuthenticationForm.error_messages | {
        "invalid_login": _("That username and password do not match.")
    }

    def clean(self) -> dict[str, Any]:
        if self.errors:
            return self.cleaned_data
        assert self.request
        throttle.count_try(self.request, self.cleaned_data["username"])
        cleaned = super().clean()
        throttle.reset_tries(self.request, self.cleaned_data["username"])
        return cleaned


class NewAccountForm(auth_forms.UserCreationForm):  # type: ignore[type-arg]
    class Meta:
        model = User
        fields = ("username", "email")
        field_classes = {"username": auth_forms.UsernameField}
        labels = {"email": _("Email address (optional)")}
        help_texts = {"username": "", "email": _("Used only to reset your password.")}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["password1"].help_text = _PASSWORD_HELP
        self.fields["password2"].help_text = ""


class EmailForm(forms.Form):
    """Whoever controls the address can reset the password, so changing it takes the password."""

    email = forms.EmailField(
        label=_("Email address (optional)"),
        required=False,
        max_length=254,
        help_text=_("Used only to reset your password."),
    )
    password = forms.CharField(label=_("Your password"), strip=False, widget=forms.PasswordInput)

    def __init__(self, user: User, data: QueryDict | None) -> None:
        super().__init__(data, initial={"email": user.email})
        self.user = user
        if not user.has_usable_password():
            del self.fields["password"]

    def clean_password(self) -> None:
        if not self.user.check_password(self.cleaned_data["password"]):
            raise forms.ValidationError(_("That is not your password."))


class _ShortPasswordHelp:
    fields: dict[str, Any]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["new_password1"].help_text = _PASSWORD_HELP
        self.fields["new_password2"].help_text = ""


class NewPasswordForm(_ShortPasswordHelp, auth_forms.SetPasswordForm):  # type: ignore[type-arg]
    pass


class ChangePasswordForm(_ShortPasswordHelp, auth_forms.PasswordChangeForm):
    pass
