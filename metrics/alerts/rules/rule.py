"""The base class of alert rules, and their findings."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import BaseModel, Field

from metrics.alerts.snapshot import LiveRun, ProjectSnapshot
from runs.access.forms import KeepsOthersChanges

if TYPE_CHECKING:
    from django_stubs_ext import StrOrPromise


class Finding(BaseModel):
    rule: str
    subject: str = ""  # Tells it from the rule's other findings.
    at: datetime  # It is not told again until this has moved on.
    since: datetime
    is_ready: bool = True  # Until then it may join an open alert, but sends nothing itself.
    count: int = 0
    of: int = 0
    is_partial: bool = False  # The true amount is at least `of`.
    level: float = 0  # What the count was held against.
    filters: dict[str, str] = {}  # Of the run list that shows it.
    suspects: list[str] = []  # The classes that brought it about.
    error_class: str = ""  # These three name the main cause.
    group: str = ""
    cause: str = Field("", exclude=True)

    @property
    def key(self) -> str:
        return f"{self.rule}:{self.subject}"


class AlertRule(ABC):
    """A rule with one project's settings, which are the values of its `Form`."""

    name: ClassVar[str]
    title: ClassVar["StrOrPromise"]
    recovery: ClassVar["StrOrPromise"] = ""  # The title of the message that says it is over.
    Form: ClassVar[type[KeepsOthersChanges]] = KeepsOthersChanges
    page = "runs"  # Where its alert leads, unless a finding has filters.
    is_stateful = True  # What it finds is a state that ends, and not a piece of news.
    is_urgent = False  # It calls for an act of its own, so another alert never stands for it.
    shares_alert = False  # What it finds in one check goes out as one alert.
    means_outage = False  # Other findings of the time are probably the same trouble.

    def __init__(self, saved: Mapping[str, Any]) -> None:
        defaults = {name: field.initial for name, field in self.Form.base_fields.items()}
        self.settings = {"is_on": True, **defaults, **saved}

    @property
    def is_on(self) -> bool:
        return bool(self.settings["is_on"])

    def findings(self, snapshot: ProjectSnapshot) -> Iterator[Finding]:
        """What happened before the rule was switched on is history."""
        since = datetime.fromisoformat(self.settings.get("on_since", snapshot.since.isoformat()))
        return self.find(replace(snapshot, since=max(since, snapshot.since)))

    @abstractmethod
    def find(self, snapshot: ProjectSnapshot) -> Iterator[Finding]: ...

    def reworded(self, finding: Finding, snapshot: ProjectSnapshot) -> Finding:
        """The finding, with any words of Nexus's own in the active language."""
        return finding

    def is_over(self, finding: Finding, snapshot: ProjectSnapshot) -> bool:
        return True

    def is_withdrawn(self, finding: Finding, snapshot: ProjectSnapshot) -> bool:
        """Whether a change of settings has ended it, which cures nothing."""
        return not self.is_on

    def mention(self, finding: Finding) -> str:
        """The finding in a line of another's alert."""
        return self.headline(finding)

    def recovery_evidence(self, finding: Finding) -> str:
        return ""

    @abstractmethod
    def headline(self, finding: Finding) -> str:
        """It is kept in the delivery log, and so holds no reported text."""

    @abstractmethod
    def evidence(self, finding: Finding) -> str: ...

    @abstractmethod
    def explanation(self, snapshot: ProjectSnapshot) -> str:
        """When it fires and recovers, with these settings."""

    @abstractmethod
    def current_state(self, snapshot: ProjectSnapshot) -> str:
        """The rule's current reading, for the settings page."""

    def finding(self, runs: Sequence[LiveRun], **fields: Any) -> Finding:
        """A finding about these runs, latest first, put down to their commonest failure."""
        [(group, _)] = Counter(run.failure_group for run in runs).most_common(1)
        typical = next(run for run in runs if run.failure_group == group)
        usual = {
            "at": runs[0].finished_at,
            "since": min(run.started_at for run in runs),
            "count": len(runs),
            "suspects": [typical.failure_class],
            "error_class": typical.failure_class,
            "group": group,
            "cause": typical.cause,
        }
        return Finding(rule=self.name, **usual | fields)

    def finding_of_class(self, name: str, runs: Sequence[LiveRun], **fields: Any) -> Finding:
        """Likewise for runs that met an error of one class, which need not have ended them."""
        found = self.finding(runs, subject=name, **fields)
        if found.error_class not in ("", name):
            found.group = found.cause = ""
        found.error_class, found.suspects = name, [name]
        return found
