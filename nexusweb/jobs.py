"""The background worker's jobs. Every node runs them, so each must be idempotent."""

from django.conf import settings
from django.contrib.sessions.backends.db import SessionStore
from django.utils import timezone

from metrics.alerts import delivery, weekly
from nexusweb.accounts.throttle import WINDOW
from nexusweb.links import absolute_url
from runs.access.models import Invitation, SignInTry

# The dotted path of a function without arguments, and the seconds between two calls of it.
JOBS: dict[str, float] = {
    "metrics.rollups.rebuild.update_rollups": 0.5,
    "metrics.tasks.services.update_tasks": 2,
    "runs.services.lost_runs.mark_lost_runs": 1,
    "runs.prices.services.reprice_runs": 2,
    "runs.traces.service.expire_traces": 60,
    "nexusweb.jobs.forget_expired": 3600,
    "nexusweb.resubmission.forget_submissions": 60,
    "nexusweb.retention.services.purge_deleted_projects": 5,
    "nexusweb.retention.services.apply_retention": 5,
    "metrics.alerts.evaluate.check_projects": 2,
    "nexusweb.jobs.send_deliveries": 1,
    "nexusweb.jobs.queue_weekly_reports": 60,
    "metrics.alerts.delivery.forget_old_deliveries": 3600,
}


def send_deliveries() -> None:
    delivery.send_due(origin=_origin())


def queue_weekly_reports() -> None:
    weekly.queue_weekly_reports(origin=_origin())


def _origin() -> str:
    """Without a public address, each channel keeps to the one that its maker used."""
    return absolute_url("") if settings.BASE_URL else ""


def forget_expired() -> None:
    """Remove the sessions, invitations and sign-in tries whose time has passed."""
    now = timezone.now()
    SessionStore.clear_expired()
    Invitation.objects.filter(expires_at__lte=now).delete()
    SignInTry.objects.filter(at__lte=now - WINDOW).delete()
