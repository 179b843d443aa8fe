"""Sentences whose numbers are links, written once for both a page and Markdown."""

from collections.abc import Callable
from typing import NamedTuple

from django.utils.html import escape, format_html
from django.utils.safestring import mark_safe

from nexuscore.integration.markdown import inert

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


class Name(NamedTuple):
    """Text that a run or a person supplied."""

    text: str

    def __str__(self) -> str:
        return format_html("<bdi>{}</bdi>", self.text)

    def markdown(self, link: MakeLink) -> str:
        return inert(self.text)


class Sentence:
    """A translated text with `%(name)s` places. A plain string among its values is our own."""

    def __init__(self, text: str, /, **values: "str | Link | Name") -> None:
        self.text, self.values = text, values

    def __str__(self) -> str:
        values = {name: escape(v) if isinstance(v, str) else v for name, v in self.values.items()}
        return mark_safe(escape(self.text) % values)

    def markdown(self, link: MakeLink) -> str:
        return self.text % {
            name: value if isinstance(value, str) else value.markdown(link)
            for name, value in self.values.items()
        }
