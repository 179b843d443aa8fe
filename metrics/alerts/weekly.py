"""Mailing the weekly report."""

from datetime import datetime, time, timedelta

from django.db import transaction
from django.urls import reverse
from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import override

from metrics.alerts.delivery import queue
from metrics.alerts.messages import Message
from metrics.alerts.models import Channel
from metrics.dashboards.weekly import last_complete_week
from metrics.dashboards.weekly_markdown import weekly_markdown
from metrics.periods import monday_of
from runs.days import day_of

_SENT_AT = time(8)


def queue_weekly_reports(*, origin: str = "", now: datetime | None = None) -> None:
    """A server that was away on Monday morning sends the report when it is back."""
    now = now or timezone.now()
    owed = Channel.objects.filter(
        gets_weekly=True, weekly_queued_at__lt=_last_sending_time(now), project__is_deleted=False
    )
    for channel in owed.select_related("project"):
        with override(channel.language):
            message = _report(channel, origin or channel.origin, now)
        with transaction.atomic():
            as_read = Channel.objects.filter(
                pk=channel.pk, weekly_queued_at=channel.weekly_queued_at
            )
            if as_read.update(weekly_queued_at=now):
                queue(channel, message)


def _last_sending_time(now: datetime) -> datetime:
    this_week = datetime.combine(monday_of(day_of(now)), _SENT_AT, timezone.get_default_timezone())
    return this_week if this_week <= now else this_week - timedelta(weeks=1)


def _report(channel: Channel, origin: str, now: datetime) -> Message:
    project = channel.project
    return Message(
        kind="report.weekly",
        at=now,
        project=project.name,
        title=_("Weekly report"),
        path=f"{reverse('weekly', args=[project.slug])}?week={last_complete_week(now)}",
        markdown=weekly_markdown(project, link=lambda path: origin + path, now=now),
    )
