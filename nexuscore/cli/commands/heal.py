"""`nexus heal`: has a model fix failing tests, in a sandbox."""

import signal
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import typer

from nexuscore.cli.messages import logging_retries, say, usage_errors
from nexuscore.cli.report_options import (
    EvidenceDir,
    IgnorePolicy,
    ReportOptions,
    with_report_options,
)
from nexuscore.core.retry.policy import RetryPolicy
from nexuscore.pipeline.healing import defaults
from nexuscore.process.run import SIGNALLED
from nexuscore.process.signals import Signals, die_of_interrupt
from nexuscore.sandbox.policy import SandboxPolicy
from nexuscore.system import require_posix


def _option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help)


def _sandbox(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help, rich_help_panel="Sandbox")


@with_report_options
def command(
    test: Annotated[str, _option("CMD", "The tests, as a line for the shell.")],
    report: ReportOptions,
    apply: Annotated[
        bool, typer.Option("--apply", help="Make the fix in the working tree.")
    ] = False,
    review_model: Annotated[str | None, _option("NAME", "A model that must approve.")] = None,
    max_rounds: Annotated[int, _option("N", "How many fixes to try.")] = defaults.MAX_ROUNDS,
    budget_bytes: Annotated[int, _option("N", "The size of a prompt.")] = defaults.BUDGET_BYTES,
    max_retries: Annotated[int, _option("N", "For each model call.")] = RetryPolicy.max_retries,
    base_delay: Annotated[float | None, _option("SECONDS", "The first wait; 1 by default.")] = None,
    ignore_policy: IgnorePolicy = False,
    evidence_dir: EvidenceDir = None,
    timeout: Annotated[float | None, _sandbox("SECONDS", "For each run of the tests.")] = None,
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
            rich_help_panel="Sandbox",
        ),
    ] = False,
) -> None:
    """Have the model named by --model fix failing tests, on a copy, in a sandbox."""
    from nexuscore.cli.recording import Recording
    from nexuscore.pipeline.healing.healer import Healer
    from nexuscore.pipeline.healing.plan import TASK, Plan
    from nexuscore.supervisor.runner import StageRunner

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
            plan = Plan(
                test,
                model=report.model,
                review_model=review_model,
                cwd=None,
                apply=apply,
                max_rounds=max_rounds,
                timeout_sec=timeout,
                policy=policy,
                budget_bytes=budget_bytes,
                max_retries=max_retries,
                base_delay=RetryPolicy.base_delay if base_delay is None else base_delay,
            )
            # The run's model is the one that answers, without any `openai:` before its name.
            recording = Recording(
                replace(report, model=None),
                task=TASK,
                evidence_dir=evidence_dir,
                ignore_policy=ignore_policy,
            )
        tell = partial(say, signals=signals)
        limits = recording.policy.unless_chosen(base_delay)
        runner = StageRunner(recording.recorder, signals, say=tell, policy=limits)
        healer = Healer(plan, runner, warn=tell)
        try:
            with logging_retries(signals):
                healer.run()
        finally:
            recording.finish(healer.status, signals, *healer.outcome_lines(), **healer.fields())
            if not signals.stop:
                recording.comment(**healer.cost)
    if healer.status == "fixed":
        typer.echo(healer.patch_path)
    if signals.stop == signal.SIGINT:
        die_of_interrupt()
    if healer.status not in ("fixed", "no_issues"):
        raise typer.Exit(SIGNALLED + signals.stop if signals.stop else 1)
