"""Removing what sign-in leaves behind."""

from django.contrib.sessions.backends.db import SessionStore


def forget_expired() -> None:
    SessionStore.clear_expired()
