from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.utils.translation import gettext_lazy as _

from nexuscore.redaction import holds_credential
from runs.models import FACET_CHARS

AMOUNTS = ("input_usd", "output_usd", "cache_read_usd", "cache_write_usd")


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
