"""The audit trail's pages. They put the names that entries are stored with into words."""

import re
from collections.abc import Mapping
from functools import partial
from typing import Any

from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.functional import lazy
from django.utils.translation import gettext_lazy as _

from nexuscore.taxonomy import ALL_CLASSES
from runs.access.audit import COMMAND_LINE
from runs.access.models import AuditEntry, Project, Role, Scope
from runs.access.permissions import project_view, site_admin_view
from runs.models import FailureGroup
from runs.templatetags.formats import class_name

_PAGE_SIZE = 50
ACTIONS = {
    "account.connected": _("Connected single sign-on"),
    "account.created": _("Created an account"),
    "account.demoted": _("Removed a site administrator"),
    "account.disabled": _("Disabled an account"),
    "account.email_changed": _("Changed their email address"),
    "account.enabled": _("Enabled an account"),
    "account.promoted": _("Made a site administrator"),
    "alert_rule.changed": _("Changed an alert rule"),
    "badge.published": _("Gave the badge an address"),
    "badge.withdrawn": _("Turned the badge off"),
    "channel.added": _("Added a channel"),
    "channel.taken_over": _("Took over a channel"),
    "channel.removed": _("Removed a channel"),
    "failure.corrected": _("Changed a failure’s class"),
    "invitation.created": _("Invited someone"),
    "invitation.taken_over": _("Took over an invitation"),
    "invitation.withdrawn": _("Withdrew an invitation"),
    "member.joined": _("Joined"),
    "member.removed": _("Removed a member"),
    "member.role_changed": _("Changed a role"),
    "password.changed": _("Changed their password"),
    "password.link_made": _("Made a password-reset link"),
    "password.reset": _("Reset their password"),
    "policy.advice_applied": _("Applied the retry advice"),
    "policy.advice_undone": _("Undid the retry advice"),
    "policy.changed": _("Changed the runner policy"),
    "policy.paused": _("Paused runs"),
    "policy.resumed": _("Resumed runs"),
    "price.removed": _("Removed a price"),
    "price.set": _("Set a price"),
    "project.changed": _("Changed the settings"),
    "project.created": _("Created the project"),
    "project.deleted": _("Deleted the project"),
    "retention.applied": _("Removed expired data"),
    "runs.deleted": _("Deleted runs"),
    "runs.reclassified": _("Reclassified runs"),
    "sandbox.violation": _("Sandbox violation"),
    "site.scrubbed": _("Scrubbed a secret"),
    "task.restored": _("Brought back a task"),
    "task.retired": _("Retired a task"),
    "task.scheduled": _("Set a task’s schedule"),
    "token.created": _("Created a token"),
    "token.limited": _("Limited a token to sending reports"),
    "token.revoked": _("Revoked a token"),
    "token.rotated": _("Rotated a token"),
    "token.taken_over": _("Took over a token"),
}
_FIELDS = {
    "name": _("Name"),
    "target_rate": _("Target success rate"),
    "rules_toml": _("Diagnosis rules"),
    "log_retention_days": _("Days to keep logs"),
    "run_retention_days": _("Days to keep runs"),
    "is_on": _("On"),
    "window": _("Runs to look at"),
    "min_runs": _("Fewest runs"),
    "recovery_percent": _("Recovery level (%)"),
    "counts_recovered": _("Also count errors that a run got past"),
    "hours": _("Hours without a run"),
    "skips_weekends": _("Expect no runs on Saturdays and Sundays"),
    "budget_percent": _("Share of the daily budget, in percent"),
    "times_usual": _("Times the cost of a usual day"),
}
_VALUES = {"True": _("Yes"), "False": _("No"), "None": _("Not set")}
_ACTORS = {COMMAND_LINE: _("command line"), "retention": _("retention"), "runner": _("runner")}
_CLASS_NAMES = {name: lazy(class_name, str)(name) for name in ALL_CLASSES}
_RULES = {
    "person": _("A key, a quota or the sandbox needs attention"),
    "rate": _("The success rate is below target"),
    "surge": _("An error class is surging"),
    "new_failure": _("A failure is new or regressed"),
    "doubtful": _("Successes are doubtful"),
    "paused": _("Runs are paused"),
    "spend": _("Spending is high"),
    "missed": _("A task missed its run"),
    "silence": _("No runs have come"),
}
_PHRASES = {
    "by invitation": _("By invitation"),
    "first administrator": _("The first administrator"),
    "Every task": _("Every task"),
    "Task": _("Task"),
    "no limits": _("No limits"),
    "input": _("Input"),
    "output": _("Output"),
    "cache read": _("Cache read"),
    "cache write": _("Cache write"),
    "a million tokens": _("a million tokens"),
    "Runs": _("Runs"),
    "Logs of other runs": _("Logs of other runs"),
    "matching": _("matching"),
    "Run": _("Run"),
    "Applied": _("Applied"),
    "Stopped while applying": _("Stopped while applying"),
    "today's rules": _("today's rules"),
    "the removal of one value": _("the removal of one value"),
    "Changed": _("Changed"),
    "nothing": _("nothing"),
    "ended the pause by hand": _("ended the pause by hand"),
    "lifted the daily budget": _("lifted the daily budget"),
    "ended the pause after failures": _("ended the pause after failures"),
}
# For each kind of entry: where in its detail our own names stand, and their words.
_PLACES: dict[str, list[tuple[str, Mapping[str, object]]]] = {
    "project.changed": [(r"(?:^|(?<=; ))\w+(?=: )", _FIELDS), (r"(?<=_days: )None", _VALUES)],
    "alert_rule": [(r"^\w+", _RULES), (r"\w+(?=: )", _FIELDS), (r"(?<=: )\w+", _VALUES)],
    "member.role_changed": [(r"(?<= )\w+", dict(Role.choices))],
    "member.joined": [(r"^\w+", dict(Role.choices))],
    "invitation": [(r"^\w+", dict(Role.choices))],
    "token.created": [(r"\w+(?=(, \w+)*\)$)", dict(Scope.choices))],
    "account.created": [(r".+", _PHRASES)],
    "channel": [(r"\w+(?=\)$)", {"email": _("Email"), "slack": "Slack", "webhook": _("Webhook")})],
    "failure.corrected": [(r"(?<= )\w+", _CLASS_NAMES)],
    "price.set": [(r"(?<=[:,] )[a-z ]+(?= \$)|a million tokens$", _PHRASES)],
    "retention.applied": [(r"Runs|Logs of other runs", _PHRASES)],
    "runs.deleted": [(r"(?<=\d )matching(?= )", _PHRASES)],
    "sandbox.violation": [(r"^Run", _PHRASES)],
    "site.scrubbed": [
        (r"^Applied|^Stopped while applying|today's rules|the removal of one value", _PHRASES),
        (r"Changed|nothing(?=\.$)", _PHRASES),
    ],
    "policy.resumed": [(r"^Every task|^Task|(?<=: )[a-z ]+$", _PHRASES)],
    "policy": [(r"^Every task|^Task|no limits$", _PHRASES)],
}
_TARGET = re.compile(r"(?:^|(?<=; ))target_rate: ([\d.]+)")
# Release 0.2 noted a task's limits with its pause.
_LIMITS = re.compile(r": (no limits|--.*)$")


@project_view(Role.ADMIN)
def of_project(request: HttpRequest, project: Project) -> HttpResponse:
    context = {"project": project, **_listing(request, project.audit_entries.all())}
    return render(request, "access/audit.html", context)


@site_admin_view
def of_site(request: HttpRequest) -> HttpResponse:
    return render(request, "access/site_audit.html", _listing(request, AuditEntry.objects.all()))


def _listing(request: HttpRequest, entries: QuerySet[AuditEntry]) -> dict[str, Any]:
    actions = sorted(entries.values_list("action", flat=True).distinct())
    action = request.GET["action"] if request.GET.get("action") in actions else None
    if action:
        entries = entries.filter(action=action)
    page = Paginator(entries.order_by("-id"), _PAGE_SIZE).get_page(request.GET.get("page"))
    return {
        "page": page,
        "entries": [
            (
                each,
                _ACTORS.get(each.actor, each.actor),
                action_words(each.action),
                detail_words(each),
            )
            for each in page
        ],
        "actions": [(name, action_words(name), name == action) for name in actions],
        "chosen": action and action_words(action),
    }


def action_words(action: str) -> str:
    return str(ACTIONS.get(action, action))


def detail_words(entry: AuditEntry) -> str:
    places = _PLACES.get(entry.action) or _PLACES.get(entry.action.partition(".")[0], [])
    detail = _LIMITS.sub("", entry.detail) if entry.action == "policy.paused" else entry.detail
    if entry.action == "project.changed":
        detail = _TARGET.sub(lambda rate: f"target_rate: {float(rate[1]) * 100:.4g}%", detail)
    for pattern, words in reversed(places):
        detail = re.sub(pattern, partial(_in_words, words), detail)
    if entry.project_id and entry.action == "failure.corrected":
        return _with_title(entry, detail)
    return detail


def _with_title(entry: AuditEntry, detail: str) -> str:
    """The entry holds only the failure's key, since a title can quote a secret."""
    key, _colon, change = detail.partition(": ")
    group = FailureGroup.objects.filter(project=entry.project_id, key=key).first()
    return f"{group.pattern}: {change}" if group and group.pattern else detail


def _in_words(words: Mapping[str, object], name: re.Match[str]) -> str:
    return str(words.get(name[0], name[0]))
