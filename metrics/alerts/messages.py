"""The text of alerts, in a form that every channel can send."""

from collections.abc import Iterable
from datetime import datetime

from django.urls import reverse
from django.utils.text import Truncator
from django.utils.translation import gettext as _
from django.utils.translation import ngettext
from pydantic import BaseModel

from metrics.alerts.incidents import Event, Incident, Rules
from metrics.alerts.rules.rule import Finding
from metrics.alerts.snapshot import ProjectSnapshot
from metrics.rollups.query import tally
from metrics.templatetags.figures import rate_words
from metrics.triage.groups import ranked_keys
from runs.access.models import Project
from runs.selectors.selection import Selection
from runs.selectors.urls import page_url, runs_url
from runs.templatetags.formats import class_name, duration

TEST = "test"
_MOST_LISTED = 5
_CAUSE_CHARS = 300


class Message(BaseModel):
    kind: str
    at: datetime
    project: str
    title: str
    lines: list[str] = []
    path: str
    markdown: str = ""  # A whole document, in place of `lines`.
    alert_id: str | None = None  # An alert and its recovery share it.
    rule: str | None = None
    count: int | None = None
    error_class: str | None = None
    cause: str | None = None


def message_of(event: Event, project: Project, snapshot: ProjectSnapshot, rules: Rules) -> Message:
    first, *others = event.incident.findings.values()
    others = [rules[found.rule].reworded(found, snapshot) for found in others]
    rule = rules[first.rule]
    first = rule.reworded(first, snapshot)
    message = Message(
        kind=event.kind,
        at=snapshot.now,
        project=project.name,
        title=rule.headline(first),
        lines=[rule.evidence(first)],
        path=runs_url(Selection(project, first.since, where=first.filters)),
        alert_id=str(event.incident.uid),
        rule=first.rule,
        count=first.count,
        error_class=first.error_class or None,
        cause=first.cause,
    )
    if not first.filters:
        message.path = page_url(rule.page, Selection(project))
    if event.kind == "alert.recovered":
        message.title = str(rule.recovery)
        _word_recovery(message, event.incident, project)
        message.lines[:0] = filter(None, [rule.recovery_evidence(first)])
    message.cause = Truncator(" ".join((message.cause or "").split())).chars(_CAUSE_CHARS) or None
    message.lines += [*_cause_and_rate(message, snapshot, rules), *_listed(others, rules)]
    return message


def sample_message(project: Project, *, now: datetime) -> Message:
    return Message(
        kind=TEST,
        at=now,
        project=project.name,
        title=_("A test from Nexus"),
        lines=[_("This channel works. Nothing is wrong.")],
        path=reverse("project", args=[project.slug]),
    )


def _word_recovery(message: Message, incident: Incident, project: Project) -> None:
    """A recovery covers the whole incident, and links to its runs."""
    ended_at = incident.clear_since or message.at
    time = duration((ended_at - incident.opened_at).total_seconds() * 1000)
    message.lines = [_("The alert lasted %(time)s.") % {"time": time}]
    if not incident.first.filters:
        return
    since = min(found.since for found in incident.findings.values())
    selection = Selection(project, since, message.at, {"outcome": "failed"})
    message.count = count = selection.runs().count()
    failed = ngettext("%(count)d run failed in all.", "%(count)d runs failed in all.", count)
    message.lines.append(failed % {"count": count})
    if count:
        message.path = runs_url(selection)
        worst = ranked_keys(tally(Selection(project, since, message.at), part="groups"))[:1]
        for group in project.groups.filter(key__in=worst):
            message.error_class, message.cause = group.error_class, group.pattern


def _cause_and_rate(message: Message, snapshot: ProjectSnapshot, rules: Rules) -> Iterable[str]:
    if message.error_class:
        cause = ": ".join(filter(None, [class_name(message.error_class), message.cause]))
        yield _("Main cause: %(cause)s") % {"cause": cause}
        rate = rate_words(snapshot.success_rate(rules["rate"].settings["window"]))
        yield _("Recent success rate: %(rate)s") % {"rate": rate}


def _listed(findings: list[Finding], rules: Rules) -> Iterable[str]:
    for found in findings[:_MOST_LISTED]:
        yield _("Also: %(finding)s") % {"finding": rules[found.rule].mention(found)}
    if more := len(findings[_MOST_LISTED:]):
        yield _("Further findings: %(count)d") % {"count": more}
