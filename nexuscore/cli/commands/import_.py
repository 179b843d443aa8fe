"""`nexus import`: bring in runs from files."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nexuscore.cli.messages import say
from nexuscore.cli.options import WithCommands
from nexuscore.foreign_json import parse
from nexuscore.importers.values import DateOrder, DecimalMark
from nexuscore.redaction import environment_secrets, redact_sensitive_text
from nexuscore.text import plural

if TYPE_CHECKING:
    from nexuscore.importers.importing import ImportCounts

_PLAIN_PROGRESS_S = 10.0


def command(
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="FILE", help="Files, or folders to search. By default, your agents' own."
        ),
    ] = None,
    hook: Annotated[
        bool,
        typer.Option(
            "--hook", help="As an agent's hook: report the session that is named on stdin, as live."
        ),
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Read and check, but send nothing.")
    ] = False,
    show: Annotated[
        bool, typer.Option("--show", help="Send nothing, and print the reports that would go.")
    ] = False,
    with_commands: WithCommands = False,
    encoding: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="If not UTF-8: cp932 (Shift JIS), cp1252…"),
    ] = None,
    date_order: Annotated[
        DateOrder | None, typer.Option(help="How to read a CSV date such as 03/04/2026.")
    ] = None,
    decimal: Annotated[
        DecimalMark | None, typer.Option(help="How to read a CSV number such as 1,234.")
    ] = None,
) -> None:
    """Import your agents' history, or runs from other files.

    It reads transcripts, reports, evidence folders, JUnit XML and CSV. Importing twice counts
    once. Exits 1 if anything could not be imported.
    """
    # Imported here, since `nexus --help` loads every command.
    from nexuscore.importers.importing import Import
    from nexuscore.importers.source import Options
    from nexuscore.reporting.client import ServerError
    from nexuscore.reporting.settings import Settings

    options = Options(_known_encoding(encoding), date_order, decimal, with_commands, is_live=hook)
    files = [*(files or ()), *(_named_by_hook() if hook else ())]
    files = files or _agents_folders()
    dry_run |= show
    settings, verb = Settings.from_environment(), "Would import" if dry_run else "Imported"
    url = trouble = None
    with _display() as (tell, progress):
        job = Import(options, say=tell, progress=progress)
        try:
            if dry_run:
                for report in job.dry_run(files):
                    if show:
                        typer.echo(report)
            elif hook and settings.server and settings.token:
                url = job.send_through_outbox(files, settings)
                verb = "Imported" if url else "Queued"
            else:
                url = job.send(files, settings)
        except ServerError as error:
            trouble = str(error)
    if job.counts.has_runs or not trouble:
        typer.echo(_summary(job.counts, verb), err=show or hook)
    if url and job.counts.has_runs:
        # An agent reads its hook's stdout as orders.
        typer.echo(url, err=hook)
    elif verb == "Queued" and job.counts.has_runs:
        say("the report is in the outbox, for `nexus flush` or the next hook or run to send")
    if trouble:
        say(f"{trouble}. Run the same command again once that is mended; no run counts twice.")
    if trouble or job.counts.problems or (job.counts.skipped_files and not job.counts.has_runs):
        raise typer.Exit(1)


def _agents_folders() -> list[Path]:
    from nexuscore.importers.sessions import usual_folders

    found: list[Path] = []
    for agent, folders in usual_folders().items():
        there = [folder for folder in folders if folder.is_dir()]
        listed = " and ".join(map(str, there or folders))
        say(f"{agent}: reading {listed}" if there else f"{agent}: nothing at {listed}")
        found += there
    if not found:
        say("there is no history to import. If yours is elsewhere, name its file or folder")
        raise typer.Exit(1)
    return found


def _named_by_hook() -> list[Path]:
    """Claude Code, Codex and Gemini CLI all give a hook this field."""
    path = (parse(sys.stdin.buffer.read()) or {}).get("transcript_path")
    if not isinstance(path, str):
        # Exit code 2 would tell the agent to block what it is doing.
        say("--hook needs a JSON object with transcript_path on stdin")
        raise typer.Exit(1)
    return [Path(path)]


def _known_encoding(name: str | None) -> str | None:
    try:
        "".encode(name or "utf-8")
    except LookupError:
        raise typer.BadParameter(f"no encoding is called {name}", param_hint="--encoding") from None
    return name


@contextmanager
def _display() -> Iterator[tuple[Callable[[str], None], Callable[[float], None]]]:
    """How to show a problem, and progress: a bar on a terminal, else a line now and then."""
    if not sys.stderr.isatty():
        yield say, _plain_progress()
        return
    from rich.console import Console
    from rich.progress import Progress

    def above_the_bar(line: str) -> None:
        line = redact_sensitive_text(line, known_secrets=environment_secrets())
        bar.console.out(f"nexus: {line}", highlight=False)

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Importing", total=1)
        yield above_the_bar, lambda share: bar.update(task, completed=share)


def _plain_progress() -> Callable[[float], None]:
    last_shown = time.monotonic()

    def show(share: float) -> None:
        nonlocal last_shown
        if time.monotonic() - last_shown >= _PLAIN_PROGRESS_S:
            last_shown = time.monotonic()
            say(f"{share:.0%} read")

    return show


def _summary(counts: "ImportCounts", verb: str) -> str:
    summary = f"{verb} {plural(counts.outcomes.total(), 'run')}"
    if counts.outcomes:
        outcomes = ", ".join(f"{count:,} {name}" for name, count in counts.outcomes.most_common())
        summary += f" ({outcomes}) from {plural(counts.formats.total(), 'file')}"
        summary += f" of {', '.join(counts.formats)}"
    sentences = [summary]
    if counted := len(counts.in_other_runs):
        sentences.append(f"Found {plural(counted, 'session')} that other runs already count")
    if counts.skipped_files:
        sentences.append(f"Passed over {plural(counts.skipped_files, 'file')} in no known format")
    if counts.skipped_sessions:
        sentences.append(f"Passed over {plural(counts.skipped_sessions, 'session')}")
    if counts.problems:
        sentences.append(f"Met {plural(counts.problems, 'problem')}")
    return ". ".join(sentences) + "."
