from typing import Any

from django.core.management.commands import migrate

from nexusweb.schema import all_or_nothing, finish_upgrade


class Command(migrate.Command):
    help = "Bring the database up to date. It is safe to interrupt, and to run on several nodes."

    def handle(self, *args: Any, **options: Any) -> None:
        with all_or_nothing():
            super().handle(*args, **options)
            finish_upgrade()
