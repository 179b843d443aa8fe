"""Decide which findings send a message. Findings about one problem share one incident."""

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from typing import Literal, NamedTuple
from uuid import UUID, uuid4

from pydantic import BaseModel, Field

from metrics.alerts.rules.new_failure import NEW_FOR
from metrics.alerts.rules.rule import AlertRule, Finding
from metrics.alerts.snapshot import ProjectSnapshot

Rules = Mapping[str, AlertRule]

# An older incident has become the usual state of things, and must not hide the next one.
_YOUNG_FOR = timedelta(days=1)
_RELAPSE_WITHIN = timedelta(days=1)
_PROOF_AFTER_RELAPSE = timedelta(hours=1)
_BETWEEN_NOTICES = timedelta(hours=1)


class Incident(BaseModel):
    uid: UUID = Field(default_factory=uuid4)
    opened_at: datetime
    findings: dict[str, Finding]  # By key. The first is the one that was announced.
    unresolved: set[str] = set()
    is_relapse: bool = False
    clear_since: datetime | None = None

    @property
    def first(self) -> Finding:
        return next(iter(self.findings.values()))


class AlertState(BaseModel):
    """The state that is kept between two checks."""

    incidents: list[Incident] = []
    told: dict[str, datetime] = {}  # The `at` of each finding that has been dealt with.
    recovered_at: dict[str, datetime] = {}
    noticed_at: datetime | None = None
    heard_at: datetime | None = None  # Kept, since deleting runs is no silence.
    awake_since: datetime | None = None
    backlog_since: datetime | None = None


class Event(NamedTuple):
    kind: Literal["alert.fired", "alert.recovered", "alert.notice"]
    incident: Incident


def decide(memory: AlertState, snapshot: ProjectSnapshot, rules: Rules) -> list[Event]:
    """Update `memory`, and return the events to announce."""
    findings = [found for rule in rules.values() if rule.is_on for found in rule.findings(snapshot)]
    _drop_withdrawn(memory, snapshot, rules)
    events = [
        *_open_or_join(memory, findings, snapshot.now, rules),
        *_notice(
            memory, [found for found in findings if not rules[found.rule].is_stateful], snapshot
        ),
        *_recover(memory, snapshot, rules),
    ]
    current = {found.key for found in findings}
    memory.told = {
        k: at for k, at in memory.told.items() if k in current or snapshot.now - at < NEW_FOR
    }
    return events


def _drop_withdrawn(memory: AlertState, snapshot: ProjectSnapshot, rules: Rules) -> None:
    """Switching a rule off cures nothing, so it sends no recovery."""
    for incident in list(memory.incidents):
        off = {
            key
            for key, found in incident.findings.items()
            if key in incident.unresolved and rules[found.rule].is_withdrawn(found, snapshot)
        }
        incident.unresolved -= off
        for key in off:
            memory.told.pop(key, None)
        if off and not incident.unresolved:
            memory.incidents.remove(incident)


def _open_or_join(
    memory: AlertState, findings: list[Finding], now: datetime, rules: Rules
) -> Iterator[Event]:
    for finding in _unreported(memory, findings):
        is_stateful = rules[finding.rule].is_stateful
        home = _incident_for(finding, memory.incidents, now, rules)
        if home is None and is_stateful and finding.is_ready:
            home = _open(memory, finding, now)
            yield Event("alert.fired", home)
        if home:
            home.findings.setdefault(finding.key, finding)
            memory.told[finding.key] = finding.at
            if is_stateful:
                home.unresolved.add(finding.key)
                home.clear_since = None


def held_until(memory: AlertState, rule: AlertRule, snapshot: ProjectSnapshot) -> datetime | None:
    """When a message of this rule will go, if one is being held back for an hour."""
    for incident in memory.incidents:
        if incident.clear_since and any(f.rule == rule.name for f in incident.findings.values()):
            return incident.clear_since + _PROOF_AFTER_RELAPSE
    if rule.is_stateful or not memory.noticed_at:
        return None
    is_waiting = any(found.is_ready for found in _unreported(memory, [*rule.findings(snapshot)]))
    return memory.noticed_at + _BETWEEN_NOTICES if is_waiting else None


def _unreported(memory: AlertState, findings: list[Finding]) -> list[Finding]:
    return [f for f in findings if f.key not in memory.told or f.at > memory.told[f.key]]


def _open(memory: AlertState, finding: Finding, now: datetime) -> Incident:
    recovered_at = memory.recovered_at.get(finding.key)
    is_relapse = recovered_at is not None and now - recovered_at < _RELAPSE_WITHIN
    incident = Incident(opened_at=now, findings={finding.key: finding}, is_relapse=is_relapse)
    memory.incidents.append(incident)
    return incident


def _incident_for(
    finding: Finding, incidents: list[Incident], now: datetime, rules: Rules
) -> Incident | None:
    holding = [each for each in incidents if finding.key in each.unresolved]
    covering = (each for each in incidents if _covers(each, finding, now, rules))
    return holding[0] if holding else next(covering, None)


def _covers(incident: Incident, finding: Finding, now: datetime, rules: Rules) -> bool:
    """Whether someone who has read the incident's alert would learn little from this."""
    rule, is_young = rules[finding.rule], now - incident.opened_at < _YOUNG_FOR
    if finding.key in incident.findings and (is_young or incident.clear_since):
        return True
    if rule.shares_alert and incident.first.rule == rule.name:
        return incident.opened_at == now
    if rule.is_urgent or not incident.unresolved:
        return False
    same_class = incident.first.error_class in finding.suspects
    if is_young:
        return same_class or any(rules[f.rule].means_outage for f in incident.findings.values())
    return same_class and (rule.is_stateful or finding.group == incident.first.group)


def _notice(
    memory: AlertState, findings: list[Finding], snapshot: ProjectSnapshot
) -> Iterator[Event]:
    ripe = {found.key: found for found in _unreported(memory, findings) if found.is_ready}
    if ripe and not (memory.noticed_at and snapshot.now - memory.noticed_at < _BETWEEN_NOTICES):
        memory.noticed_at = snapshot.now
        memory.told |= {key: found.at for key, found in ripe.items()}
        yield Event("alert.notice", Incident(opened_at=snapshot.now, findings=ripe))


def _recover(memory: AlertState, snapshot: ProjectSnapshot, rules: Rules) -> Iterator[Event]:
    for incident in list(memory.incidents):
        incident.unresolved -= {
            key
            for key, found in incident.findings.items()
            if key in incident.unresolved and rules[found.rule].is_over(found, snapshot)
        }
        if incident.unresolved:
            continue
        incident.clear_since = incident.clear_since or snapshot.now
        if not incident.is_relapse or snapshot.now - incident.clear_since >= _PROOF_AFTER_RELAPSE:
            memory.incidents.remove(incident)
            lasting = [key for key, f in incident.findings.items() if rules[f.rule].is_stateful]
            memory.recovered_at |= dict.fromkeys(lasting, snapshot.now)
            yield Event("alert.recovered", incident)
