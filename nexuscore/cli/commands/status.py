"""`nexus status`: how the project is doing, and whether this machine can report to it."""

import json
from collections.abc import Iterator, Sequence
from datetime import datetime
from fractions import Fraction
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from nexuscore.cli.messages import say
from nexuscore.reporting.client import Client, ServerError, Trouble
from nexuscore.reporting.outbox import Outbox
from nexuscore.reporting.settings import Settings
from nexuscore.text import plural, printable

Document = dict[str, Any]

_GATE_CLOSED = 1
_EXIT_CODES: dict[Trouble, int] = {"url": 3, "missing": 3, "token": 4, "scope": 4}
_SERVER_AWAY = 5
_TIMEOUT_S = 10.0
_SHOWN_RUNS = 10
_SHOWN_FAILURES = 5
_MOST_MISSED = 50
_MAX_CELL_CHARS = 80
_ANY_WIDTH = 10_000
_OUTBOX_LINES = {
    "waiting": "{} waiting; run `nexus flush`",
    "refused": "{} refused by the server; `nexus flush` says where",
    "other_tokens": "{} waiting under another token; `nexus flush` says what to do",
}


def _rate(text: str) -> Fraction:
    number = text.strip().removesuffix("%")
    try:
        rate = Fraction(str(float(number)))
    except ValueError:
        rate = Fraction(-1)
    rate /= 100 if "%" in text or rate > 1 else 1
    if not 0 <= rate <= 1:
        raise typer.BadParameter("must be a rate such as 0.9 or 90%")
    return rate


def command(
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    min_success_rate: Annotated[
        Fraction | None,
        typer.Option(
            metavar="RATE",
            parser=_rate,
            help="Exit with 1 below this, such as 0.9 or 90%, or if a task missed its run.",
        ),
    ] = None,
    task: Annotated[str | None, typer.Option(metavar="NAME", help="Only this task.")] = None,
    days: Annotated[
        int, typer.Option(min=1, max=365, metavar="N", help="The range of counts and failures.")
    ] = 7,
) -> None:
    """Show the project's success rate, recent runs and top failures.

    Exits with 1 below the minimum rate, with 3 if NEXUS_URL is unset or not Nexus, with 4 if
    NEXUS_TOKEN is unset, refused or may not read, and with 5 if the server gives no figures.

    The JSON has server, outbox and problem; and if the server answered, project, task, days,
    latest_runs, failures, pauses, missed_tasks and the fields of the API's summary. problem.kind is
    rate or missed (exit code 1), url or missing (3), token or scope (4), or unreachable, busy,
    fault or refused (5).
    """
    settings = Settings.from_environment()
    status: Document = {"server": settings.server or None, "outbox": _outbox(settings)}
    try:
        status |= _figures(Client(settings, timeout_s=_TIMEOUT_S), task, days)
    except ServerError as error:
        status["problem"] = {"kind": error.trouble, "message": str(error)}
    else:
        status["problem"] = _gate(status, min_success_rate)
    if as_json:
        typer.echo(json.dumps(status, indent=2))
    elif lines := [*(_report(status) if "project" in status else ()), *_outbox_lines(status)]:
        typer.echo("\n".join(lines).strip().encode(errors="replace"))
    if problem := status["problem"]:
        say(problem["message"])
        closed = problem["kind"] in ("rate", "missed")
        raise typer.Exit(_GATE_CLOSED if closed else _EXIT_CODES.get(problem["kind"], _SERVER_AWAY))


def _outbox(settings: Settings) -> dict[str, int]:
    outbox = Outbox(settings)
    return {
        "waiting": len(outbox.own.waiting()),
        "refused": len(outbox.own.refused()),
        "other_tokens": sum(len(queue.waiting()) for queue in outbox.others()),
    }


def _figures(client: Client, task: str | None, days: int) -> Document:
    chosen = {"task": task} if task else {}
    in_range = chosen | {"days": days}
    return {
        "project": client.project(),
        "task": task,
        "days": days,
        **client.get("metrics/summary", in_range),
        "pauses": _pauses(client, task),
        "missed_tasks": _missed_tasks(client, in_range),
        "latest_runs": client.get("runs", chosen | {"limit": _SHOWN_RUNS})["items"],
        "failures": client.get("failures", in_range | {"limit": _SHOWN_FAILURES})["items"],
    }


def _pauses(client: Client, task: str | None) -> list[Document]:
    pauses = client.get("pauses")["items"]
    return [pause for pause in pauses if not task or pause["task"] in (None, task)]


def _missed_tasks(client: Client, query: Document) -> list[Document]:
    """They come first in the list. A server from before 0.3 has no such list."""
    try:
        tasks = client.get("tasks", query | {"limit": _MOST_MISSED})["items"]
    except ServerError as error:
        if error.trouble != "missing":
            raise
        return []
    return [task for task in tasks if task["missed"]]


def _gate(status: Document, minimum: Fraction | None) -> Document | None:
    if minimum is None:
        return None
    if missed := status["missed_tasks"]:
        return {"kind": "missed", "message": _missed_words(missed[0])}
    recent = status["recent"]
    if not recent["counted"]:
        return {"kind": "rate", "message": "there is no success rate yet, as no run counts"}
    if Fraction(recent["succeeded"], recent["counted"]) >= minimum:
        return None
    found = "{rate:.1%} ({succeeded} of {counted})".format_map(recent)
    return {
        "kind": "rate",
        "message": f"the success rate {found} is below {float(minimum * 100):g}%",
    }


def _report(status: Document) -> Iterator[str]:
    project, recent, counts = status["project"], status["recent"], status["runs"]
    period = "today" if status["days"] == 1 else f"last {status['days']} days"
    rate = "{rate:.1%} ({succeeded} of the last {counted})" if recent["counted"] else "unknown"
    outcomes = [f"{count:,} {name}" for name, count in counts.items() if count and name != "total"]
    yield f"{_plain(project['name'])}  {_plain(project['url'])}"
    for pause in status["pauses"]:
        what = "every task" if pause["task"] is None else pause["task"]
        yield _plain(f"Paused: {what}, until {pause['until'] or 'resumed'}. {pause['reason']}")
    for task in status["missed_tasks"]:
        yield f"Missed: {_missed_words(task)}; its last run was {_time(task['last_run_at'])}"
    yield f"Recent success rate: {rate.format_map(recent)}"
    yield f"Runs, {period}: {', '.join(outcomes) or 'none'}"
    runs = [
        (
            _time(r["started_at"]),
            *map(r.get, ("outcome", "retry_count", "failure_class", "task", "run_id")),
        )
        for r in status["latest_runs"]
    ]
    yield from _table(
        "Latest runs", ("STARTED", "OUTCOME", "RETRIES", "CLASS", "TASK", "RUN ID"), runs
    )
    failures = [
        (f["failed_runs"], f["class"], f["pattern"]) for f in status["failures"] if f["failed_runs"]
    ]
    yield from _table(f"Top failures, {period}", ("RUNS", "CLASS", "CAUSE"), failures)


def _missed_words(task: Document) -> str:
    return f"{_plain(task['task'] or '(none)')} was expected at {_time(task['expected_at'])}"


def _time(text: str | None) -> str:
    """In this machine's zone."""
    return f"{datetime.fromisoformat(text).astimezone():%Y-%m-%d %H:%M %Z}" if text else "-"


def _outbox_lines(status: Document) -> list[str]:
    counts = {name: count for name, count in status["outbox"].items() if count}
    amounts = {name: plural(n, "report") for name, n in counts.items()}
    lines = [f"Outbox: {_OUTBOX_LINES[name].format(amount)}" for name, amount in amounts.items()]
    return ["", *lines] if lines else []


def _table(title: str, heads: Sequence[str], rows: Sequence[Sequence[object]]) -> Iterator[str]:
    """The last column is never cut."""
    if not rows:
        return
    table = Table(box=None, header_style=None, padding=(0, 0, 0, 2))
    for head in heads:
        most = None if head is heads[-1] else _MAX_CELL_CHARS
        table.add_column(head, max_width=most, no_wrap=True, overflow="crop")
    for row in rows:
        table.add_row(*(Text(_plain(value)) for value in row))
    console = Console(width=_ANY_WIDTH, color_system=None)
    with console.capture() as printed:
        console.print(table)
    yield f"\n{title}"
    yield from map(str.rstrip, printed.get().splitlines())


def _plain(value: object) -> str:
    """Reported text must not steer the terminal, or start a line that a CI runner would obey."""
    return "-" if value is None else printable(str(value))
