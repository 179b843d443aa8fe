"""Mistakes in a site's set-up that would otherwise show only as puzzling behaviour."""

from collections.abc import Iterator

from django.conf import settings
from django.contrib.sessions.backends.db import SessionStore
from django.contrib.sessions.models import Session
from django.core import signing


def start_up_advice(bind: str) -> Iterator[str]:
    if not settings.BASE_URL and not bind.startswith(("127.", "localhost", "[::1]")):
        yield (
            "Nexus answers only to localhost. For other machines to use it, set NEXUS_BASE_URL "
            "to the address that people will open."
        )
    if _latest_session_has_another_key():
        yield (
            "The latest sign-in was made under another secret key, and is not valid here. Nodes "
            "that share a database need the same NEXUS_SECRET_KEY."
        )


def _latest_session_has_another_key() -> bool:
    store = SessionStore()
    try:
        if latest := Session.objects.order_by("expire_date").last():
            signing.loads(latest.session_data, salt=store.key_salt)
    except signing.BadSignature:
        return True
    return False
