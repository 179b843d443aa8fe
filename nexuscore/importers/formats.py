"""The formats that can be imported. To add one, write its module and name it in `FORMATS`."""

from collections.abc import Iterator
from importlib import import_module
from typing import Protocol, cast

from nexuscore.importers.source import Item, Source

# The first that recognises a file reads it, so the particular come before the general.
FORMATS = (
    "specdojo",
    "evidence",
    "junit",
    "history",
    "reports",
    "table",
)


class Format(Protocol):
    """What an importer's module holds. Its reports are checked, redacted and sent for it."""

    NAME: str

    def recognises(self, source: Source) -> bool: ...

    def read(self, source: Source) -> Iterator[Item]:
        """Yields as it reads, and may give up by raising `Unreadable`."""


def format_of(source: Source) -> Format | None:
    return next((each for each in all_formats() if each.recognises(source)), None)


def all_formats() -> Iterator[Format]:
    return (cast(Format, import_module(f"{__package__}.{name}")) for name in FORMATS)
