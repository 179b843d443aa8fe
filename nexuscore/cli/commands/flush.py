"""`nexus flush`: deliver what waits in the outbox."""

import time
from typing import Annotated

import typer

from nexuscore.reporting.client import Client, ServerError
from nexuscore.reporting.delivery import Delivery
from nexuscore.reporting.outbox import Outbox
from nexuscore.reporting.settings import Settings
from nexuscore.text import plural

_REQUEST_TIMEOUT_S = 30.0
_SHOWN_REFUSALS = 10


def command(
    timeout: Annotated[
        float, typer.Option(min=1, max=86400, metavar="SECONDS", help="Give up after this long.")
    ] = 120.0,
    adopt: Annotated[
        str | None,
        typer.Option(metavar="QUEUE", help="Send a queue made with another token to this project."),
    ] = None,
    retry_refused: Annotated[
        bool, typer.Option("--retry-refused", help="Send again what the server refused.")
    ] = False,
) -> None:
    """Deliver the reports that wait in the outbox. Exits 1 if any of this project's did not go."""
    settings = Settings.from_environment()
    outbox = Outbox(settings)
    client = Client(settings, timeout_s=min(timeout, _REQUEST_TIMEOUT_S))
    delivery = Delivery(outbox, client, time.monotonic() + timeout)
    trouble = None
    try:
        for path in outbox.own.refused() if retry_refused else ():
            outbox.own.take(path)
        if adopt:
            _adopt(delivery, adopt)
        delivery.send_backlog(wait_s=timeout / 2)
    except (ServerError, OSError) as error:
        trouble = str(error)
    _tell(delivery, trouble)
    if trouble or delivery.refusals or outbox.own.waiting():
        raise typer.Exit(1)


def _adopt(delivery: Delivery, name: str) -> None:
    queue = next((each for each in delivery.outbox.others() if each.name == name), None)
    if queue is None:
        raise typer.BadParameter(f"no other queue is called {name}", param_hint="--adopt")
    if queue.destination().project_uid not in (None, delivery.project_uid()):
        raise typer.BadParameter(f"{name} belongs to another project", param_hint="--adopt")
    delivery.outbox.adopt(queue)


def _tell(delivery: Delivery, trouble: str | None) -> None:
    outbox = delivery.outbox
    waiting, refused = outbox.own.waiting(), outbox.own.refused()
    if delivery.delivered:
        typer.echo(f"Delivered {plural(delivery.delivered, 'report')} to {outbox.settings.server}.")
    elif not (waiting or trouble or delivery.refusals):
        typer.echo(
            "Nothing is waiting for this project." if outbox.others() else "Nothing is waiting."
        )
    if waiting:
        why = trouble or "other runners are still adding or sending them"
        typer.echo(f"{plural(len(waiting), 'report')} still waiting: {why}.", err=True)
    elif trouble:
        typer.echo(f"Cannot deliver: {trouble}.", err=True)
    for reason in delivery.refusals[:_SHOWN_REFUSALS]:
        typer.echo(f"Refused: {reason}", err=True)
    if refused:
        typer.echo(f"{plural(len(refused), 'report')} set aside in {refused[0].parent}.", err=True)
    _tell_of_others(outbox)


def _tell_of_others(outbox: Outbox) -> None:
    for queue in outbox.others():
        destination = queue.destination()
        advice = "Flush with that project's URL and token."
        if destination.project_uid is None:
            advice = (
                "No server has confirmed whose they are. Flush with that token or, "
                f"if they are this project's, with --adopt {queue.name}"
            )
        count = plural(len(queue.waiting()), "report")
        typer.echo(
            f"{count} waiting for {destination.server} under another token. {advice}", err=True
        )
