"""Removing the sessions, invitations and sign-in tries whose time has passed."""

from django.contrib.sessions.backends.db import SessionStore
from django.utils import timezone

from nexusweb.accounts.throttle import WINDOW
from runs.access.models import Invitation, SignInTry


def forget_expired() -> None:
    now = timezone.now()
    SessionStore.clear_expired()
    Invitation.objects.filter(expires_at__lte=now).delete()
    SignInTry.objects.filter(at__lte=now - WINDOW).delete()
