"""`nexus comment`: a run's card, on its pull request."""

import time
from contextlib import suppress
from typing import Annotated

import typer

from nexuscore.cli.messages import say
from nexuscore.cli.options import PrNumber
from nexuscore.integration.commenting import comment_on_run, look_up
from nexuscore.reporting.client import Client, ServerError
from nexuscore.reporting.delivery import Delivery
from nexuscore.reporting.outbox import Outbox
from nexuscore.reporting.settings import Settings

_DELIVERY_S = 10.0


def command(
    run_id: Annotated[str, typer.Argument(metavar="RUN_ID", help="A run that was reported.")],
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the card, and post nothing.")
    ] = False,
    title: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The heading, or else NEXUS_COMMENT_TITLE.")
    ] = None,
    with_cause: Annotated[
        bool, typer.Option("--with-cause", help="Add the line of the log that names the error.")
    ] = False,
    repo: Annotated[
        str | None,
        typer.Option(metavar="OWNER/NAME", envvar="NEXUS_REPO", help="In place of the job's."),
    ] = None,
    pr_number: PrNumber = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Exit with 1 if the card could be shown nowhere.")
    ] = False,
) -> None:
    """Put a run's card on its pull request.

    Each task keeps one comment.
    """
    if dry_run:
        _print_card(run_id, title, with_cause)
        return
    _deliver_backlog()
    outcome = comment_on_run(
        run_id, title=title, with_cause=with_cause, repo=repo, pr_number=int(pr_number or 0)
    )
    say(outcome.message)
    raise typer.Exit(int(strict and not outcome.shown))


def _print_card(run_id: str, title: str | None, with_cause: bool) -> None:
    try:
        typer.echo(look_up(run_id).markdown(title=title, with_cause=with_cause).encode())
    except ServerError as error:
        say(str(error))
        raise typer.Exit(1) from None


def _deliver_backlog() -> None:
    """The run's last report may still be waiting. Looking it up will tell of any trouble."""
    settings = Settings.from_environment()
    outbox, client = Outbox(settings), Client(settings, timeout_s=_DELIVERY_S)
    with suppress(ServerError, OSError):
        Delivery(outbox, client, time.monotonic() + _DELIVERY_S).send_backlog(wait_s=0)
