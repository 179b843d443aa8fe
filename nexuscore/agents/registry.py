"""Find the agents that Nexus can read. Each module with a subclass of `Reader` adds one."""

import importlib
import pkgutil
from functools import cache

from nexuscore import agents
from nexuscore.agents.reader import Reader

# `BaseAgent` is slow to import, and is not an agent CLI.
_SKIPPED_MODULES = ("base_agent", "sdk")


@cache
def readers() -> dict[str, type[Reader]]:
    for module in pkgutil.iter_modules(agents.__path__):
        if module.name not in _SKIPPED_MODULES:
            importlib.import_module(f"{agents.__name__}.{module.name}")
    found = (
        each for each in Reader.__subclasses__() if each.__module__.startswith(agents.__name__)
    )
    return {reader.name: reader for reader in sorted(found, key=lambda reader: reader.name)}
