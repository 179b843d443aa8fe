"""The part of a run that figures are made of, and that filters match."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from runs.models import FACET_CHARS, Run

COUNTED = ("succeeded", "failed")
DIMENSIONS = ("task", "model", "agent", "agent_version", "branch", "host")
LABEL_PREFIX = "label."
# The key in `activity` of a run that rates leave out, and the outcome that they see for it.
UNRATED = "unrated"
UNSTATED = "(none)"
# Later attempts are too rare to tell apart, and are counted with this one.
LAST_RETRY_NUMBER = 6
_OF_A_SUCCESS = ("verified=true", "doubtful=true")
_FILTER = re.compile(r"(\w+)=(.*)", re.DOTALL)


class Retry(NamedTuple):
    """A finished attempt that followed a failure in the same call."""

    after_class: str
    number: int
    status: str
    wait_ms: int | None
    duration_ms: int | None
    cost_nano_usd: int | None


class RunFacts(NamedTuple):
    """Each field is the column of the same name on Run."""

    started_at: datetime
    outcome: str
    first_try: bool
    retry_count: int
    failure_class: str
    failure_group: str
    task: str
    model: str
    agent: str
    agent_version: str
    branch: str
    host: str
    duration_ms: int | None
    input_tokens: int | None
    output_tokens: int | None
    cost_nano_usd: int | None
    cost_estimated: bool
    labels: dict[str, str]
    errors: list[list[str]]  # The class and group key of each error.
    retries: list[list[Any]]  # The fields of each Retry.
    # See runs/ingestion/derive.py. Changes that release 0.1 left pending have none.
    activity: Mapping[str, int] = {}

    @classmethod
    def of(cls, run: Run) -> "RunFacts":
        return cls._make(getattr(run, name) for name in cls._fields)

    def value(self, dimension: str) -> str | None:
        """The run's value for a dimension, or for a label that it may not have."""
        if dimension.startswith(LABEL_PREFIX):
            return self.labels.get(dimension.removeprefix(LABEL_PREFIX))
        return str(getattr(self, dimension))

    def tags(self) -> set[tuple[str, str]]:
        """The filters, as name and value, that find this run through RunTag."""
        return {
            *((LABEL_PREFIX + name, value) for name, value in self.labels.items()),
            *(("class", error_class) for error_class, _ in self.errors),
            *(("group", key) for key in self.group_keys()),
            *(("retry", ":".join(map(str, retry[:3]))) for retry in self.retries),
            *((found[1], found[2]) for key in self.activity if (found := _FILTER.fullmatch(key))),
        }

    def without_outcome(self) -> "RunFacts":
        """The run as rates see it if it is unrated: with its cost and tools, and no ending."""
        activity = {key: n for key, n in self.activity.items() if key not in _OF_A_SUCCESS}
        blank: dict[str, Any] = {"first_try": False, "failure_class": "", "failure_group": ""}
        return self._replace(outcome=UNRATED, activity=activity, **blank)

    def group_keys(self) -> set[str]:
        return {self.failure_group, *(key for _, key in self.errors)} - {""}


Change = tuple[int, RunFacts]  # -1 for facts that no longer hold, +1 for new ones.


def encode_changes(changes: Iterable[Change]) -> list[list[Any]]:
    return [[sign, facts.started_at.isoformat(), *facts[1:]] for sign, facts in changes]


def decode_changes(entries: Iterable[list[Any]]) -> Iterator[Change]:
    for sign, started_at, *rest in entries:
        yield sign, RunFacts(datetime.fromisoformat(started_at), *rest)


def is_interactive(labels: Mapping[str, str]) -> bool:
    return labels.get("interactive") == "true"


def facet(text: str) -> str:
    """Text short enough to index. Different texts stay different."""
    if len(text) <= FACET_CHARS:
        return text
    return f"{text[: FACET_CHARS - 9]}…{_hash(text).hex()[:8]}"


def dimension_value(text: str | None) -> str:
    return "" if text is None or text == UNSTATED else facet(text)


def digest(*parts: str) -> int:
    """A 64-bit stand-in for some texts, as a compact index key."""
    return int.from_bytes(_hash("\x00".join(parts)), signed=True)


def _hash(text: str) -> bytes:
    return hashlib.blake2b(text.encode(), digest_size=8).digest()
