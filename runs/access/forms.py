"""The forms of a project's settings pages."""

from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import render
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from nexuscore.diagnosis import RuleError, parse_rules
from runs.access.models import Project, Role, Scope
from runs.access.projects import is_name_taken, slug_for
from runs.access.tokens import DEFAULT_SCOPES

_EXAMPLE_RULE = """[[rule]]
name = "gateway-busy"
class = "rate_limit"
pattern = "gateway: all upstreams busy"
"""


def show_secret(request: HttpRequest, template: str, context: dict[str, Any]) -> HttpResponse:
    """A page that no address leads back to, since it shows a secret that is not kept."""
    response = render(request, template, context | {"shows_secret": True})
    vars(response)["shows_secret"] = True
    return response


def confirm(
    request: HttpRequest, question: str, effect: str, *, button: str, cancel_url: str, **more: Any
) -> HttpResponse:
    """Ask before acting on a POST. A yes sends the same fields again, with `sure` among them."""
    project = getattr(request, "project", None)
    context = {
        "layout": "access/settings_base.html" if project else "access/site_base.html",
        "project": project,
        "fields": [item for item in request.POST.items() if item[0] != "csrfmiddlewaretoken"],
    }
    words = {"question": question, "effect": effect, "button": button, "cancel_url": cancel_url}
    return render(request, "access/confirm.html", context | words | more)


def posted(request: HttpRequest) -> QueryDict | None:
    """A form's data. Unlike `request.POST or None`, it tells an empty form from no form."""
    return request.POST if request.method == "POST" else None


class KeepsOthersChanges(forms.Form):
    """Sends back the values that it showed, so that saving it undoes nothing that was set since."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for name, field in self.fields.items():
            field.show_hidden_initial = not self.is_bound or f"initial-{name}" in self.data

    @property
    def changes(self) -> dict[str, Any]:
        return {name: self.cleaned_data[name] for name in self.changed_data}


class NewProjectForm(forms.Form):
    name = forms.CharField(
        label=_("Name"),
        max_length=100,
        help_text=_("Usually one repository or one agent."),
        widget=forms.TextInput({"autofocus": True}),
    )

    def clean_name(self) -> str:
        name: str = self.cleaned_data["name"]
        if is_name_taken(name):
            raise ValidationError(_("A project with this name exists. Choose another."))
        return name


class ProjectSettingsForm(KeepsOthersChanges):
    """Its fields are named after the project's."""

    name = forms.CharField(
        label=_("Name"),
        max_length=100,
        validators=[slug_for],  # type: ignore[list-item]
        help_text=_("Renaming keeps the project's address and its tokens."),
    )
    target_rate = forms.DecimalField(
        label=_("Target success rate (%)"),
        min_value=1,
        max_value=100,
        decimal_places=2,
        help_text=_("Charts show the success rate against this line."),
    )
    rules_toml = forms.CharField(
        label=_("Diagnosis rules"),
        required=False,
        max_length=50_000,
        help_text=_(
            "TOML. These rules come before the built-in ones, for runs reported from now on."
        ),
        widget=forms.Textarea({"rows": 9, "spellcheck": "false", "placeholder": _EXAMPLE_RULE}),
    )

    def __init__(self, project: Project, data: QueryDict | None) -> None:
        percent = Decimal(f"{project.target_rate * 100:.4g}")
        initial = {"name": project.name, "target_rate": percent, "rules_toml": project.rules_toml}
        super().__init__(data, initial=initial)
        self.project = project

    def clean_name(self) -> str:
        name: str = self.cleaned_data["name"]
        if name != self.project.name and is_name_taken(name, by_other_than=self.project):
            raise ValidationError(_("A project with this name exists. Choose another."))
        return name

    def clean_target_rate(self) -> float:
        return float(self.cleaned_data["target_rate"] / 100)

    def clean_rules_toml(self) -> str:
        text: str = self.cleaned_data["rules_toml"].removeprefix("\ufeff").replace("\r\n", "\n")
        try:
            parse_rules(text)
        except RuleError as error:
            raise ValidationError(str(error)) from error
        return text


class DeletionForm(forms.Form):
    slug = forms.CharField(widget=forms.TextInput({"autocomplete": "off"}))

    def __init__(self, project: Project, data: QueryDict | None) -> None:
        super().__init__(data)
        self.project = project
        self.fields["slug"].label = _("Type “%(slug)s” to confirm") % {"slug": project.slug}

    def clean_slug(self) -> None:
        if self.cleaned_data["slug"] != self.project.slug:
            raise ValidationError(_("That does not match, so nothing was deleted."))


class TokenForm(forms.Form):
    name = forms.CharField(
        label=_("Name"), max_length=100, help_text=_("Where it will be used, such as “CI”.")
    )
    scopes = forms.MultipleChoiceField(
        label=_("It may"),
        choices=Scope,
        initial=list(DEFAULT_SCOPES),
        widget=forms.CheckboxSelectMultiple,
        error_messages={"required": _("Choose at least one.")},
    )
    days = forms.TypedChoiceField(
        label=_("Expires"),
        required=False,
        coerce=int,
        empty_value=None,
        choices=[
            ("", _("Never")),
            (7, _("In 7 days")),
            (30, _("In 30 days")),
            (90, _("In 90 days")),
            (365, _("In a year")),
        ],
    )

    @property
    def expires_at(self) -> datetime | None:
        days = self.cleaned_data["days"]
        return timezone.now() + timedelta(days=days) if days else None


class RotationForm(forms.Form):
    overlap_hours = forms.TypedChoiceField(
        label=_("The old token stops working"),
        coerce=int,
        initial=0,
        widget=forms.RadioSelect,
        choices=[(0, _("Now")), (24, _("In 24 hours, which leaves time to replace it"))],
    )


class RoleForm(forms.Form):
    role = forms.ChoiceField(
        label=_("Role"),
        choices=Role,
        help_text=_(
            "A viewer sees figures and causes. An engineer also reads raw logs and triages "
            "failures. An admin also manages members, tokens and settings."
        ),
    )


class InvitationForm(RoleForm):
    email = forms.EmailField(label=_("Email address (optional)"), required=False, max_length=254)
