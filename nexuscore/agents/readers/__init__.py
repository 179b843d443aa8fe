"""Readers of agent CLIs' output. Each module here with a subclass of `Reader` adds an agent."""

import importlib
import pkgutil
from functools import cache

from nexuscore.agents.readers.reader import Reader


@cache
def readers() -> dict[str, type[Reader]]:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    found = (reader for reader in Reader.__subclasses__() if reader.__module__.startswith(__name__))
    return {reader.name: reader for reader in sorted(found, key=lambda reader: reader.name)}
