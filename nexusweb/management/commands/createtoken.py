from argparse import ArgumentParser
from typing import Any

from django.core.exceptions import ValidationError
from django.core.management.base import BaseCommand, CommandError

from nexusweb.schema import migrate_once
from runs.access.audit import COMMAND_LINE
from runs.access.models import Scope
from runs.access.projects import find_or_create_project
from runs.access.tokens import DEFAULT_SCOPES, issue_token


class Command(BaseCommand):
    help = "Print a new API token for a project, which is created if it is new."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("project", help="the project's slug or name")
        parser.add_argument(
            "--scope",
            action="append",
            choices=Scope.values,
            help="what the token may do; repeat for more (default: ingest and read)",
        )
        parser.add_argument("--name", default="Command line", help="its name on the tokens page")

    def handle(self, *, project: str, scope: list[str] | None, name: str, **_: Any) -> None:
        migrate_once()
        try:
            owner = find_or_create_project(project, actor=COMMAND_LINE)
        except ValidationError as error:
            raise CommandError(" ".join(error.messages)) from error
        scopes = scope or DEFAULT_SCOPES
        self.stdout.write(issue_token(owner, actor=COMMAND_LINE, name=name[:100], scopes=scopes))
