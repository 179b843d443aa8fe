"""The settings page on which an admin prices models."""

from collections import Counter
from importlib.metadata import version
from typing import Any

from django import forms
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.translation import gettext_lazy as _

from nexuscore.redaction import holds_credential
from nexuscore.reporting.usage import PRICES_AS_OF
from runs.access.forms import posted
from runs.access.models import Project, Role
from runs.access.permissions import ProjectRequest, project_view
from runs.models import FACET_CHARS, Attempt, Run
from runs.prices.estimates import unpriced_tokens
from runs.prices.models import ModelPrice
from runs.prices.services import remove_price, set_price

AMOUNTS = ("input_usd", "output_usd", "cache_read_usd", "cache_write_usd")
_SURVEYED_RUNS = 1000
_SUGGESTIONS = 50


def _dollars(label: Any, *, required: bool = True) -> forms.DecimalField:
    return forms.DecimalField(
        label=label,
        required=required,
        min_value=0,
        max_value=10_000,
        decimal_places=6,
        help_text="" if required else _("Left empty, these tokens cost the same as other input."),
        widget=forms.NumberInput({"step": "any"}),
    )


class PriceForm(forms.Form):
    model = forms.CharField(
        label=_("Model"),
        max_length=FACET_CHARS,
        help_text=_("Exactly as runs report it."),
        widget=forms.TextInput({"spellcheck": "false", "autocapitalize": "none"}),
    )
    input_usd = _dollars(_("Input"))
    output_usd = _dollars(_("Output"))
    cache_read_usd = _dollars(_("Cache read"), required=False)
    cache_write_usd = _dollars(_("Cache write"), required=False)

    def clean_model(self) -> str:
        model: str = self.cleaned_data["model"]
        if not model.isprintable():
            raise ValidationError(_("A model's name is one line of visible characters."))
        if holds_credential(model):
            raise ValidationError(_("This looks like a credential, not a model's name."))
        return model


@project_view(Role.ADMIN)
def prices(request: ProjectRequest, project: Project) -> HttpResponse:
    listed = {price.model: price for price in project.prices.order_by("model")}
    initial: dict[str, Any] = {"model": (chosen := request.GET.get("model", ""))}
    if chosen in listed:
        initial |= zip(AMOUNTS, listed[chosen].amounts, strict=True)
    form = PriceForm(posted(request), initial=initial)
    is_renamed = form.is_valid() and chosen in listed and chosen != form.cleaned_data["model"]
    if is_renamed and form.cleaned_data["model"] in listed:
        form.add_error("model", _("That model has a price already. Edit or remove it first."))
    if form.is_valid():
        set_price(project, actor=request.user.username, **form.cleaned_data)
        messages.success(request, _("Saved the price of “%(model)s”.") % form.cleaned_data)
        if is_renamed:
            _remove(request, listed[chosen])
        return redirect("project-prices", project.slug)
    uncosted = [model for model in _uncosted_models(project) if model not in listed]
    context = {
        "project": project,
        "form": form,
        "prices": listed.values(),
        "uncosted": uncosted[:_SUGGESTIONS],
        "more_uncosted": len(uncosted[_SUGGESTIONS:]),
        "price_list": {"version": version("genai-prices"), "day": PRICES_AS_OF},
        "is_repricing": project.repricings.exists(),
    }
    return render(request, "prices/prices.html", context)


@project_view(Role.ADMIN)
def remove(request: ProjectRequest, project: Project, key: int) -> HttpResponse:
    price = get_object_or_404(project.prices, pk=key)
    if request.method != "POST":
        return render(request, "prices/remove.html", {"project": project, "price": price})
    _remove(request, price)
    return redirect("project-prices", project.slug)


def _remove(request: ProjectRequest, price: ModelPrice) -> None:
    remove_price(price, actor=request.user.username)
    messages.success(request, _("Removed the price of “%(model)s”.") % {"model": price.model})


def _uncosted_models(project: Project) -> list[str]:
    """The models whose tokens went unpriced in recent runs, the commonest first."""
    recent = project.runs.order_by("-started_at", "-pk").values_list("pk", "activity")
    keys = [key for key, activity in recent[:_SURVEYED_RUNS] if "cost_partial" in activity]
    runs = Run.objects.filter(pk__in=keys).values_list("stated", "model")
    attempts = Attempt.objects.filter(run__in=keys).values_list("stated", "run__model")
    counts = Counter(name for each in (*runs, *attempts) for name in unpriced_tokens(*each))
    return [model for model, _count in counts.most_common()]
