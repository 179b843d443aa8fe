"""Changing a project's rules and channels. The audit trail never gets a destination."""

from collections.abc import Mapping
from typing import Any

from django.db import transaction
from django.utils import timezone

from metrics.alerts.channels import KINDS
from metrics.alerts.models import Channel, Watch
from metrics.alerts.rules import rules_with
from runs.access.audit import audit
from runs.access.models import Project


@transaction.atomic
def save_rule(project: Project, name: str, settings: Mapping[str, Any], *, actor: str) -> None:
    watch = _locked_watch(project)
    before = rules_with(watch.rules)[name]
    watch.rules[name] = {**before.settings, **settings}
    if watch.rules[name]["is_on"] and not before.is_on:
        watch.rules[name]["on_since"] = timezone.now().isoformat()
    watch.save()
    changes = [f"{key}: {new}" for key, new in settings.items() if new != before.settings.get(key)]
    if changes:
        detail = f"{name} ({'; '.join(changes)})"
        audit(project, actor=actor, action="alert_rule.changed", detail=detail)


@transaction.atomic
def add_channel(project: Project, kind: str, *, actor: str, origin: str, **fields: Any) -> Channel:
    watch = _locked_watch(project)
    if not project.channels.filter(gets_alerts=True, is_gone=False).exists():
        # Nobody has been listening, and what happened meanwhile is history.
        watch.since, watch.memory = timezone.now(), {}
    watch.save()
    secret = KINDS[kind].new_signing_secret()
    channel = project.channels.create(
        kind=kind, origin=origin, signing_secret=secret, created_by=actor, **fields
    )
    audit(project, actor=actor, action="channel.added", detail=_label(channel))
    return channel


@transaction.atomic
def remove_channel(channel: Channel, *, actor: str) -> None:
    _locked_watch(channel.project).save()
    audit(channel.project, actor=actor, action="channel.removed", detail=_label(channel))
    channel.delete()


@transaction.atomic
def take_over_channel(channel: Channel, *, actor: str) -> None:
    Channel.objects.filter(pk=channel.pk).update(created_by=actor)
    audit(channel.project, actor=actor, action="channel.taken_over", detail=_label(channel))


def _locked_watch(project: Project) -> Watch:
    """Saving it voids a check that is under way, and asks for another."""
    watch, _ = Watch.objects.select_for_update().get_or_create(project=project)
    watch.version += 1
    watch.checked_at = None
    return watch


def _label(channel: Channel) -> str:
    return f"{channel.name} ({channel.kind})"
