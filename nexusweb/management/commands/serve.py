from argparse import ArgumentParser
from collections.abc import Iterator
from typing import Any

from django.conf import settings
from django.contrib.sessions.backends.db import SessionStore
from django.contrib.sessions.models import Session
from django.core import signing
from django.core.management.base import BaseCommand, CommandError

from nexusweb.accounts.first_admin import is_needed, setup_path
from nexusweb.links import DEFAULT_BIND, absolute_url
from nexusweb.schema import migrate_once
from nexusweb.server import Server


class Command(BaseCommand):
    help = "Migrate the database, then run the site and its background worker."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--bind", default=DEFAULT_BIND, help="HOST:PORT to listen on (default: %(default)s)"
        )
        parser.add_argument(
            "--workers", type=int, default=2, help="web processes (default: %(default)s)"
        )

    def handle(self, *, bind: str, workers: int, **_: Any) -> None:
        if workers < 1:
            raise CommandError("--workers must be at least 1.")
        if migrate_once():
            self.stdout.write("Migrated the database.")
        for advice in start_up_advice(bind):
            self.stderr.write(advice)
        self.setup_path = setup_path() if is_needed() else None
        Server(bind=bind, workers=workers, when_ready=self.announce).run()

    def announce(self, listener: str) -> None:
        local = listener.replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:")
        self.stdout.write(f"Nexus is running at {settings.BASE_URL or local}/")
        if path := self.setup_path:
            link = absolute_url(path) if settings.BASE_URL else local + path
            self.stdout.write(f"Create the first administrator with this one-time link:\n  {link}")
        self.stdout.flush()


def start_up_advice(bind: str) -> Iterator[str]:
    """Mistakes in the set-up that would otherwise show only as puzzling behaviour."""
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
