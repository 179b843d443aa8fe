"""`nexus run`: a command, with retries, evidence and a report."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from nexuscore.agents.listener import reader_choice
from nexuscore.cli.messages import usage_errors
from nexuscore.cli.options import (
    EvidenceDir,
    ReportOptions,
    RulesFile,
    with_options,
)
from nexuscore.cli.recording import Recording
from nexuscore.cli.task_name import task_name
from nexuscore.diagnosis import local_rules
from nexuscore.process.signals import Signals, die_of_interrupt
from nexuscore.process.stdin import Stdin, repeating
from nexuscore.supervisor.options import StageOptions
from nexuscore.supervisor.result import StageResult, run_cost, run_fields
from nexuscore.supervisor.runner import StageRunner
from nexuscore.supervisor.stage import Stage
from nexuscore.system import require_posix

# Whatever follows the command's name is the command's, even without `--`.
CONTEXT_SETTINGS = {"allow_interspersed_args": False}


def _switch(name: str, help: str) -> Any:
    return typer.Option(name, help=help)


@with_options
def command(
    argv: Annotated[list[str], typer.Argument(metavar="COMMAND", help="What to run.")],
    options: StageOptions,
    report: ReportOptions,
    stage: Annotated[str, typer.Option(metavar="NAME", help="The stage's name.")] = "agent",
    keep_exit_code: Annotated[
        bool, _switch("--keep-exit-code", "If the agent fails but exits with 0, exit with 0 too.")
    ] = False,
    redact_output: Annotated[
        bool, _switch("--redact-output", "Mask secrets in the output that is passed on, too.")
    ] = False,
    evidence_dir: EvidenceDir = None,
    rules: RulesFile = None,
) -> None:
    """Run a command, and report what it did and why it failed.

    A temporary error is retried where that is safe.
    """
    with usage_errors():
        require_posix("nexus run")
        own_rules = local_rules(rules)
        plan = Stage.of(
            [argv],
            options,
            name=stage,
            echo="redacted" if redact_output else "raw",
            agent=reader_choice(report.agent),
            model=report.model,
        )
    with _stdin(repeat=plan.may_retry) as stdin, Signals().catching() as signals:
        recording = Recording(
            report,
            signals,
            task=task_name(argv),
            evidence_dir=evidence_dir,
            ignore_policy=options.ignore_policy,
        )
        plan = replace(plan, commands=[replace(plan.commands[0], env=_environment())], stdin=stdin)
        result = StageRunner(recording.run, own_rules).run_stage(plan, recording.run.checkout)
        recording.run.checkout = result.worktree or recording.run.checkout
        work = result.last.work if result.last.status == "succeeded" else None
        found = recording.run.work_fields(work, recording.pull_request([result]))
        recording.finish(result.status, _outcome_lines(result), **run_fields([result]), **found)
    recording.comment(**run_cost([result]))
    # Collecting garbage at exit would take an eighth of a short run's time.
    gc.freeze()
    if result.was_interrupted:
        die_of_interrupt()
    told = result.last.summary
    agent_failed = told and (told.error or told.has_done_nothing) and not signals.stop
    # A script has chosen what its agent's failure means, unless its work was to be checked.
    is_unchecked = not (result.last.ended_for or options.has_checks or options.expect_json)
    keeps_code = agent_failed and (keep_exit_code or (result.last.is_script and is_unchecked))
    raise typer.Exit(result.last.exit.code if keeps_code else result.exit_code)


def _environment() -> dict[str, str]:
    """Ours, less the LC_CTYPE that Python sets for itself where the locale is C."""
    env = dict(os.environ)
    with suppress(OSError):
        given = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
        env.pop("LC_CTYPE", None)
        env |= dict(entry.split("=", 1) for entry in given if entry.startswith("LC_CTYPE="))
    return env


def _stdin(*, repeat: bool) -> AbstractContextManager[Stdin]:
    if sys.stdin is None:
        return nullcontext(Stdin())
    return repeating(sys.stdin.fileno()) if repeat else nullcontext(Stdin(sys.stdin.fileno()))


def _outcome_lines(result: StageResult) -> Iterator[str]:
    if result.status == "failed" and (found := result.diagnosis):
        yield f"failed ({'likely ' if found.is_likely else ''}{found.error_class}): {found.cause}"
    yield from result.remarks()
