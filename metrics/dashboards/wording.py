"""Sentences whose numbers are links, written once for both a page and Markdown."""

from collections.abc import Callable
from typing import NamedTuple

from django.utils.html import escape, format_html
from django.utils.safestring import mark_safe

from metrics.statistics import Rate
from metrics.templatetags.figures import counts, rate_words
from nexuscore.integration.markdown import inert
from runs.templatetags.formats import percent

MakeLink = Callable[[str], str]


class Link(NamedTuple):
    """Words of our own, such as a count, and the path that they lead to."""

    text: str
    url: str

    def __str__(self) -> str:
        return format_html('<a href="{}">{}</a>', self.url, self.text)

    def markdown(self, link: MakeLink) -> str:
        text = self.text.replace("<", "\\<")
        return f"[{text}]({link(self.url)})"


class RateLink(NamedTuple):
    """A rate with its counts, which a page sets smaller."""

    rate: Rate
    url: str

    def __str__(self) -> str:
        markup = '<a class="nowrap" href="{}">{} <small>({})</small></a>'
        return format_html(markup, self.url, percent(self.rate.value), counts(self.rate))

    def markdown(self, link: MakeLink) -> str:
        return Link(rate_words(self.rate), self.url).markdown(link)


class Name(NamedTuple):
    """Text that a run or a person supplied."""

    text: str

    def __str__(self) -> str:
        return format_html("<bdi>{}</bdi>", self.text)

    def markdown(self, link: MakeLink) -> str:
        return inert(self.text)


class Sentence:
    """A translated text with `%(name)s` places. A plain string among its values is our own."""

    def __init__(self, text: str, /, **values: str | Link | RateLink | Name) -> None:
        self.text, self.values = text, values

    def __str__(self) -> str:
        values = {name: escape(v) if isinstance(v, str) else v for name, v in self.values.items()}
        return mark_safe(escape(self.text) % values)

    def markdown(self, link: MakeLink) -> str:
        return self.text % {
            name: value if isinstance(value, str) else value.markdown(link)
            for name, value in self.values.items()
        }
