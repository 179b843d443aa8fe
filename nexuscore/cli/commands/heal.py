"""`nexus heal`: has a model fix failing tests, in a sandbox."""

import signal
from dataclasses import replace
from typing import Annotated, Any

import typer

from nexuscore.cli.messages import logging_retries, usage_errors
from nexuscore.cli.options import (
    EvidenceDir,
    IgnorePolicy,
    ReportOptions,
    with_options,
)
from nexuscore.pipeline.healing.options import TASK, HealOptions
from nexuscore.process.run import SIGNALLED
from nexuscore.process.signals import Signals, die_of_interrupt
from nexuscore.sandbox.policy import SandboxPolicy
from nexuscore.system import require_posix


def _option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help)


def _sandbox(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help)


@with_options
def command(
    test: Annotated[str, _option("CMD", "The tests, as a line for the shell.")],
    options: HealOptions,
    report: ReportOptions,
    ignore_policy: IgnorePolicy = False,
    evidence_dir: EvidenceDir = None,
    forbid: Annotated[list[str] | None, _sandbox("MODULE", "Repeatable. Not to import.")] = None,
    protect: Annotated[list[str] | None, _sandbox("PATH", "Repeatable. Not to change.")] = None,
    readable: Annotated[list[str] | None, _sandbox("PATH", "Repeatable. May be read.")] = None,
    pass_env: Annotated[list[str] | None, _sandbox("NAME", "Repeatable. Passed on.")] = None,
    memory_mb: Annotated[int, _sandbox("N", "The limit on memory.")] = SandboxPolicy.memory_mb,
    max_processes: Annotated[
        int, _sandbox("N", "The limit on processes.")
    ] = SandboxPolicy.max_processes,
    allow_unisolated: Annotated[
        bool,
        typer.Option(
            "--allow-unisolated",
            help="Go on without a sandbox where bubblewrap cannot run.",
        ),
    ] = False,
) -> None:
    """Have a model fix failing tests, on a copy, in a sandbox.

    Name the model with --model.
    """
    from nexuscore.cli.recording import Recording
    from nexuscore.pipeline.healing.healer import Healer
    from nexuscore.pipeline.healing.plan import Plan

    with Signals().catching() as signals:
        with usage_errors():
            require_posix("nexus heal")
            if not (report.model and report.model.strip()):
                raise ValueError("name the model to ask with --model")
            policy = SandboxPolicy(
                forbidden_modules=forbid or (),
                protected_paths=protect or (),
                readable_paths=readable or (),
                pass_env=pass_env or (),
                memory_mb=memory_mb,
                max_processes=max_processes,
                allow_unisolated=allow_unisolated,
            )
            plan = Plan(test, report.model, options, policy)
        # The run's model is the one that answers, without any `openai:` before its name.
        recording = Recording(
            replace(report, model=None),
            signals,
            task=TASK,
            evidence_dir=evidence_dir,
            ignore_policy=ignore_policy,
        )
        healer = Healer(plan, recording.run, recording.run.say)
        try:
            with logging_retries(signals):
                healer.run()
        finally:
            recording.finish(healer.status, healer.outcome_lines(), **healer.fields())
            recording.comment(**healer.cost)
    if healer.status == "fixed":
        typer.echo(healer.patch_path)
    if signals.stop == signal.SIGINT:
        die_of_interrupt()
    if healer.status not in ("fixed", "no_issues"):
        raise typer.Exit(SIGNALLED + signals.stop if signals.stop else 1)
