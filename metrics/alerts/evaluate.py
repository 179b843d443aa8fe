"""Checking projects against their rules. Ingestion has no part in it."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import BigIntegerField, Exists, F, OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Coalesce
from django.utils import timezone
from django.utils.translation import override

from metrics.alerts.delivery import queue
from metrics.alerts.incidents import AlertState, Event, Rules, decide
from metrics.alerts.messages import Message, message_of
from metrics.alerts.models import Channel, Watch
from metrics.alerts.rules import rules_with
from metrics.alerts.selectors import take_snapshot
from metrics.alerts.snapshot import ProjectSnapshot
from metrics.policy.selectors import Policies
from runs.models import Run

logger = logging.getLogger(__name__)

# Time alone can change an answer, and so can a run that is not the newest.
_ANYWAY_AFTER = timedelta(minutes=1)
_AWAY_AFTER = timedelta(minutes=5)
_LATE_AFTER = timedelta(minutes=10)
_BACKLOG_PAUSE = timedelta(seconds=30)
_LONGEST_BACKLOG = timedelta(minutes=5)


def check_projects(*, now: datetime | None = None) -> None:
    """One query, unless a run has come or a minute has passed."""
    for watch in _due(now or timezone.now()):
        try:
            check(watch, now=now or timezone.now())
        except Exception:
            logger.exception("Could not check the alert rules of %s.", watch.project.slug)


def listening_channels() -> QuerySet[Channel]:
    return Channel.objects.filter(
        gets_alerts=True, is_gone=False, project__is_sample=False, project__is_deleted=False
    )


def check(watch: Watch, *, now: datetime) -> None:
    """All that it changes is in one transaction, which is void if another write came first."""
    memory, rules = AlertState.model_validate(watch.memory), rules_with(watch.rules)
    if watch.checked_at and now - watch.checked_at > _AWAY_AFTER:
        memory.awake_since = now
    snapshot = take_snapshot(watch, memory, now=now)
    memory.heard_at = snapshot.heard_at
    events = [] if _waits_for_backlog(memory, snapshot) else decide(memory, snapshot, rules)
    messages = [
        (channel, _in_its_language(channel, event, snapshot, rules))
        for event in events
        for channel in _audience(watch, event)
    ]
    with transaction.atomic():
        if Watch.objects.filter(pk=watch.pk, version=watch.version).update(
            version=F("version") + 1,
            memory=memory.model_dump(mode="json"),
            checked_at=now,
            newest_run=watch.newest_run,
        ):
            for channel, message in messages:
                queue(channel, message)


def _in_its_language(
    channel: Channel, event: Event, snapshot: ProjectSnapshot, rules: Rules
) -> Message:
    with override(channel.language):
        if snapshot.pauses:
            # Each has its reason in words.
            snapshot = replace(snapshot, pauses=Policies(channel.project, snapshot.now).pauses())
        return message_of(event, channel.project, snapshot, rules)


def _audience(watch: Watch, event: Event) -> QuerySet[Channel]:
    channels = listening_channels().filter(project=watch.project)
    if event.kind == "alert.recovered":
        # A channel that did not get an alert would be puzzled by its recovery.
        return channels.filter(created_at__lte=event.incident.opened_at)
    return channels


def _due(now: datetime) -> Sequence[Watch]:
    counted = Run.objects.filter(project=OuterRef("pk"), counted_at__isnull=False)
    newest = Subquery(counted.order_by("-counted_at", "-run_id").values("pk")[:1])
    watches = Watch.objects.filter(Exists(listening_channels().filter(project=OuterRef("pk"))))
    stale = Q(checked_at=None) | Q(checked_at__lte=now - _ANYWAY_AFTER)
    watches = watches.annotate(newest=Coalesce(newest, 0, output_field=BigIntegerField()))
    due = list(watches.filter(stale | ~Q(newest=F("newest_run"))).select_related("project"))
    for watch in due:
        watch.newest_run = watch.newest
    return due


def _waits_for_backlog(memory: AlertState, snapshot: ProjectSnapshot) -> bool:
    """While an outbox empties, its newest run so far says nothing about the present."""
    if any(
        run.arrived_at - run.finished_at > _LATE_AFTER
        and snapshot.now - run.arrived_at < _BACKLOG_PAUSE
        for run in snapshot.runs[:1]
    ):
        memory.backlog_since = memory.backlog_since or snapshot.now
        if snapshot.now - memory.backlog_since < _LONGEST_BACKLOG:
            return True
    memory.backlog_since = None
    return False
