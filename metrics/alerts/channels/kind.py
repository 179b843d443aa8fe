"""The base class of channels, and the error of a failed delivery."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from django import forms
from django.conf import settings
from django.utils.translation import get_language
from django.utils.translation import gettext_lazy as _

from metrics.alerts.messages import Message
from metrics.alerts.models import Channel

if TYPE_CHECKING:
    from django_stubs_ext import StrOrPromise


class OutgoingMessage(NamedTuple):
    uid: str
    message: Message
    url: str


@dataclass
class Undelivered(Exception):
    """`problem` is a fixed sentence: a receiver's or a library's might repeat the destination."""

    problem: str
    status: int | None = None
    is_final: bool = False
    is_gone: bool = False
    retry_after_s: float = 0


class ChannelForm(forms.Form):
    """Its fields are named after the channel's. Each kind adds a `destination`."""

    name = forms.CharField(
        label=_("Name"),
        max_length=100,
        help_text=_("The destination is not shown again, so this is how you will know it."),
        widget=forms.TextInput({"autofocus": True}),
    )
    language = forms.ChoiceField(
        label=_("Language of its messages"),
        choices=settings.LANGUAGES,
        initial=get_language,
        required=False,
    )

    def clean_language(self) -> str:
        return str(self.cleaned_data["language"] or settings.LANGUAGE_CODE)


class ChannelKind(ABC):
    title: ClassVar["StrOrPromise"]
    instructions: ClassVar["StrOrPromise"]
    Form: ClassVar[type[ChannelForm]]

    @abstractmethod
    def send(self, channel: Channel, outgoing: OutgoingMessage) -> None:
        """Raises `Undelivered`. It runs in a thread of its own, and must not use the database."""

    @abstractmethod
    def hint(self, destination: str) -> str:
        """Enough of a destination to recognise it, and too little to use it."""

    def new_signing_secret(self) -> str:
        return ""
