"""`nexus report`: report an agent that an earlier step of a CI job ran."""

import os
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from nexuscore.agents.claude import ClaudeTranscript
from nexuscore.agents.report import within_step_limit
from nexuscore.agents.transcript import Launch
from nexuscore.cli.messages import say, usage_errors
from nexuscore.cli.options import ReportOptions, WithCommands, with_options
from nexuscore.git.checkout import Checkout
from nexuscore.importers import execution
from nexuscore.importers.sessions import Sessions
from nexuscore.importers.source import Item, Options, Record, Source, Unreadable
from nexuscore.redaction import Redactor
from nexuscore.reporting.opening import open_run
from nexuscore.reporting.wire import Attempt

_NEVER_BEGAN = "The job failed before its agent began"
_NO_ENDING = "The job failed, and its agent left no result"


class JobStatus(StrEnum):
    SUCCESS = "success"
    FAILURE = "failure"
    CANCELLED = "cancelled"
    SKIPPED = "skipped"


@with_options
def command(
    report: ReportOptions,
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="PATH",
            help="An execution file of claude-code-action, a transcript, or a folder of them.",
        ),
    ],
    outcome: Annotated[
        JobStatus, typer.Option(help="The job's. It counts only if the agent left no result.")
    ] = JobStatus.SUCCESS,
    since: Annotated[
        float, typer.Option(metavar="EPOCH", help="When the job began. Older files are not its.")
    ] = 0,
    with_commands: WithCommands = False,
) -> None:
    """Report an agent's finished session as a run of this job.

    It takes the latest session in these files. The run counts as live, not as history.
    """
    options = Options(with_commands=with_commands)
    sessions = _reports(paths, since, options)
    if not sessions and since and outcome != JobStatus.SUCCESS:
        sessions = _reports(_claudes_transcripts(since), since, options)
    run = max(sessions, key=lambda each: each["revision"], default=None) or _absent(outcome, since)
    attempts = run.pop("attempts")
    if run["status"] == "cancelled" and outcome == JobStatus.FAILURE:
        run["status"] = "failed"
        attempts[0] |= {"status": "failed", "error": {"message": _NO_ENDING}}
    found = {name: run[name] for name in run if name not in ("run_id", "revision", "status")}
    with usage_errors():
        stated = report.fields(warn=say)
        opened = open_run(
            report.run_id, stated, say=say, found=found, follow_policy=False, logs=report.logs
        )
    for attempt in attempts:
        is_doubtful = bool(run.get("warnings"))
        recorded = Attempt.model_validate(within_step_limit(attempt))
        opened.recorder.record(recorded, is_doubtful=is_doubtful)
    say(f"the run has {run['status']}")
    opened.checkout = Checkout.as_of(since) if since and attempts else None
    if url := opened.close(run["status"], **opened.work_fields()).url:
        say(url)


def _claudes_transcripts(since: float) -> list[Path]:
    """Those of this folder. A claude-code-action step that times out writes no execution file."""
    return list(ClaudeTranscript.paths(Launch((), os.environ, Path.cwd(), since), None))


def _reports(paths: list[Path], since: float, options: Options) -> list[dict[str, Any]]:
    return [item.report for item in _read(paths, since, options) if isinstance(item, Record)]


def _read(paths: list[Path], since: float, options: Options) -> Iterator[Item]:
    redact = Redactor.from_environment()
    transcripts = Sessions(redact, with_commands=options.with_commands)
    for path in paths:
        for file in sorted(path.rglob("*.jsonl")) if path.is_dir() else [path]:
            try:
                if file.stat().st_mtime < since or transcripts.add(file):
                    continue
                if execution.recognises(source := Source(file, options)):
                    yield from execution.read(source, Launch((), os.environ, Path.cwd(), since))
                elif file == path:
                    say(f"{file} is neither an execution file nor a transcript")
            except FileNotFoundError:
                continue
            except (OSError, Unreadable) as error:
                say(f"{file} cannot be read: {error}")
    yield from (item for _, item in transcripts.read())


def _absent(outcome: JobStatus, since: float) -> dict[str, Any]:
    """A job that went well without an agent had nothing for it to do."""
    times = {"started_at": since or time.time(), "finished_at": time.time()}
    run: dict[str, Any] = {name: datetime.fromtimestamp(at, UTC) for name, at in times.items()}
    if outcome != JobStatus.FAILURE:
        status = "cancelled" if outcome == JobStatus.CANCELLED else "skipped"
        return run | {"status": status, "attempts": []}
    error = {"class": "setup", "message": _NEVER_BEGAN}
    attempt = run | {"stage": "job", "status": "failed", "error": error}
    return run | {"status": "failed", "attempts": [attempt]}
