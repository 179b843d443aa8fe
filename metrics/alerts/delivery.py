"""The queue of deliveries. A sender leases a row, and marks it only when the try is over."""

import logging
from concurrent.futures import ThreadPoolExecutor, as_completed
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone
from django.utils.translation import gettext_noop, override

from metrics.alerts.channels import KINDS
from metrics.alerts.channels.kind import OutgoingMessage, Undelivered
from metrics.alerts.messages import TEST, Message, sample_message
from metrics.alerts.models import Channel, Delivery

logger = logging.getLogger(__name__)

LEASE = timedelta(minutes=3)
# The waits after each failed try, in seconds: a little over a day in all.
WAITS_S = (5, 30, 120, 600, 1800, *[3600] * 24)
KEPT_FOR = timedelta(days=90)
_AT_ONCE = 16


def queue(channel: Channel, message: Message, *, due_at: datetime | None = None) -> Delivery:
    return channel.deliveries.create(
        kind=message.kind,
        title=message.title,
        message=message.model_dump(mode="json"),
        created_at=message.at,
        due_at=due_at or message.at,
    )


def send_due(*, origin: str = "", now: datetime | None = None) -> None:
    """Try the next delivery of each channel, side by side. Links begin with `origin`."""
    claimed = [each for each in due(now or timezone.now()) if claim(each, now or timezone.now())]
    if claimed:
        with ThreadPoolExecutor(len(claimed)) as pool:
            tries = {pool.submit(_try, each, origin): each for each in claimed}
            for done in as_completed(tries):
                _record(tries[done], done.result(), now or timezone.now())


def send_test(channel: Channel, *, origin: str) -> Delivery:
    """Try once, at once, so that the person who asked sees the answer."""
    now = timezone.now()
    with override(channel.language):
        delivery = queue(channel, sample_message(channel.project, now=now), due_at=now + LEASE)
    claim(delivery, now)
    _record(delivery, _try(delivery, origin), now)
    delivery.refresh_from_db()
    return delivery


def due(now: datetime) -> list[Delivery]:
    waiting = Delivery.objects.filter(state=Delivery.State.WAITING)
    # A recovery must not overtake its alert.
    earlier = waiting.filter(channel=OuterRef("channel"), pk__lt=OuterRef("pk"))
    ready = waiting.filter(~Exists(earlier), due_at__lte=now, channel__project__is_deleted=False)
    return list(ready.select_related("channel").order_by("due_at")[:_AT_ONCE])


def claim(delivery: Delivery, now: datetime) -> bool:
    """Of all who read the row as it was, one gets it."""
    as_read = _as_read(delivery)
    delivery.tries += 1
    return bool(as_read.update(tries=delivery.tries, due_at=now + LEASE))


def forget_old_deliveries() -> None:
    ended = [Delivery.State.SENT, Delivery.State.FAILED]
    Delivery.objects.filter(state__in=ended, created_at__lt=timezone.now() - KEPT_FOR).delete()


def _as_read(delivery: Delivery) -> QuerySet[Delivery]:
    return Delivery.objects.filter(
        pk=delivery.pk, state=Delivery.State.WAITING, tries=delivery.tries
    )


def _try(delivery: Delivery, origin: str) -> Undelivered | None:
    channel = delivery.channel
    try:
        message = Message.model_validate(delivery.message)
        url = (origin or channel.origin) + message.path
        with override(channel.language):
            KINDS[channel.kind].send(channel, OutgoingMessage(delivery.uid.hex, message, url))
    except Undelivered as failure:
        return failure
    except Exception as error:
        # Its text might hold the destination.
        logger.error("Delivery %d failed with %s.", delivery.pk, type(error).__name__)
        return Undelivered(gettext_noop("Nexus failed. The server's log says how."))
    return None


@transaction.atomic
def _record(delivery: Delivery, failure: Undelivered | None, now: datetime) -> None:
    row, channel = _as_read(delivery), Channel.objects.filter(pk=delivery.channel_id)
    if failure is None:
        row.update(state=Delivery.State.SENT, message={}, problem="", status=None)
        channel.filter(is_gone=True).update(is_gone=False)
        return
    row.update(problem=failure.problem, status=failure.status)
    if failure.is_final or delivery.kind == TEST or delivery.tries > len(WAITS_S):
        row.update(state=Delivery.State.FAILED, message={})
        logger.warning("Gave up delivery %d: %s", delivery.pk, failure.problem)
    else:
        wait_s = max(WAITS_S[delivery.tries - 1], min(failure.retry_after_s, WAITS_S[-1]))
        row.update(due_at=now + timedelta(seconds=wait_s))
    if failure.is_gone:
        channel.update(is_gone=True)
