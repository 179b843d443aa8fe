"""Mark runs as lost when their runner stops reporting."""

from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import F
from django.utils import timezone

from runs.access.models import Project
from runs.models import Run, Uptime
from runs.records import RunRecord
from runs.services.corrections import revise

# A longer pause between two checks means that the server or its database was away.
_MAX_GAP = timedelta(seconds=5)


def mark_lost_runs(*, now: datetime | None = None) -> int:
    """Call this every second: only the time between close calls counts as silence."""
    now = now or timezone.now()
    if not Run.objects.filter(lost_after__isnull=False).exists():
        return 0
    _allow_for_downtime(now)
    overdue = Run.objects.filter(lost_after__lte=now)
    projects = Project.objects.filter(pk__in=overdue.values("project"))
    return sum(revise(p, overdue.filter(project=p), _mark_lost) for p in projects)


@transaction.atomic
def _allow_for_downtime(now: datetime) -> None:
    uptime, is_first = Uptime.objects.select_for_update().get_or_create(
        pk=1, defaults={"last_seen_at": now}
    )
    if not is_first and now - uptime.last_seen_at > _MAX_GAP:
        awaited = Run.objects.filter(lost_after__isnull=False)
        awaited.filter(last_contact_at__lte=uptime.last_seen_at).update(
            lost_after=F("lost_after") + (now - uptime.last_seen_at)
        )
        # These were heard from during the pause, so their silence starts now.
        for run in awaited.filter(last_contact_at__gt=uptime.last_seen_at).defer("stated"):
            unchanged = awaited.filter(pk=run.pk, last_contact_at=run.last_contact_at)
            unchanged.update(lost_after=F("lost_after") + (now - run.last_contact_at))
    uptime.last_seen_at = max(now, uptime.last_seen_at)
    uptime.save()


def _mark_lost(record: RunRecord) -> bool:
    record.run.is_lost = True
    return True
