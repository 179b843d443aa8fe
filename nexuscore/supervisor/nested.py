"""Reads what a Nexus inside the command said on stderr, which is all that an outer one sees."""

import re

from nexuscore.core.retry.loop import RETRIED_ALREADY
from nexuscore.core.retry.policy import KILLED

_PREFIX = "nexus: "
_ALL_BUT_THE_CAUSE = re.compile(rf"^{_PREFIX}(?:failed \(\w+\): |.*)", re.MULTILINE)


def without_inner_remarks(stderr: str) -> str:
    """Every line in its place, but with nothing of Nexus's own except the cause that it quoted."""
    return _ALL_BUT_THE_CAUSE.sub("", stderr)


def gave_up_itself(stderr: str) -> bool:
    """Whether the command died of a failure on which it had spent retries of its own."""
    return _ends_with(stderr, RETRIED_ALREADY)


def was_killed_inside(stderr: str) -> bool:
    return _ends_with(stderr, KILLED)


def _ends_with(stderr: str, remark: str) -> bool:
    """Whether nothing but Nexus's own lines follows `remark`."""
    _, found, rest = stderr.rpartition(remark)
    return bool(found) and all(line.startswith(_PREFIX) for line in rest.strip().splitlines())
