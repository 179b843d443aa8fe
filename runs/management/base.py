"""What the commands that work through projects have in common."""

from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from django.core.management.base import BaseCommand, CommandError
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from runs.access.models import Project


class ProjectsCommand(BaseCommand):
    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--project", metavar="SLUG", help="only this project (default: all)")

    def projects(self, slug: str | None) -> list[Project]:
        projects = Project.objects.order_by("slug")
        if slug and not projects.filter(slug=slug).exists():
            known = ", ".join(projects.values_list("slug", flat=True)) or "none"
            raise CommandError(f"There is no project {slug}. The projects are: {known}.")
        return list(projects.filter(slug=slug) if slug else projects)


def whole_number(text: str, *, least: int = 1, most: int) -> int:
    if not text.isdecimal() or not least <= int(text) <= most:
        raise ArgumentTypeError(f"must be a whole number from {least} to {most:,}")
    return int(text)


@contextmanager
def progress_bar(title: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with each amount done. The bar goes to standard error."""
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as progress:
        yield partial(progress.advance, progress.add_task(title, total=total))
