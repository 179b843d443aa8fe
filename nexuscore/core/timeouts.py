"""The default timeout for each kind of work, which the environment can set."""

import math
import os

from nexuscore.core.taxonomy import Kind

_TIMEOUT_SETTINGS = {
    "llm": ("NEXUS_LLM_TIMEOUT_SEC", "0"),
    "agent": ("NEXUS_LLM_TIMEOUT_SEC", "0"),
    "sandbox": ("NEXUS_SANDBOX_TIMEOUT_SEC", "300"),
}


def default_timeout_s(kind: Kind) -> float | None:
    """The timeout that the environment sets for a kind of stage, if any."""
    if kind not in _TIMEOUT_SETTINGS:
        return None
    name, default = _TIMEOUT_SETTINGS[kind]
    setting = os.environ.get(name, "").strip() or default
    try:
        seconds = float(setting)
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds < math.inf:
        raise ValueError(f"{name} must be a number of seconds, or 0 for no limit, not {setting!r}")
    return seconds or None
