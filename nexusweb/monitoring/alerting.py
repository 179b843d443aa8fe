"""The alert jobs that make links, which only the site knows how to do."""

from django.conf import settings

from metrics.alerts import delivery, weekly
from nexusweb.links import absolute_url


def send_deliveries() -> None:
    delivery.send_due(origin=_origin())


def queue_weekly_reports() -> None:
    weekly.queue_weekly_reports(origin=_origin())


def _origin() -> str:
    """Without a public address, each channel keeps to the one that its maker used."""
    return absolute_url("") if settings.BASE_URL else ""
