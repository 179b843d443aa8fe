from typing import Any

from django.core.management.commands import migrate

from nexusweb.schema import all_or_nothing


class Command(migrate.Command):
    """Django's own, made safe to interrupt and to run on several nodes at once."""

    def handle(self, *args: Any, **options: Any) -> None:
        with all_or_nothing():
            super().handle(*args, **options)
