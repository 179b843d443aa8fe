"""`nexus run`: a command, with retries, evidence and a report."""

import gc
import math
import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from nexuscore.agents.listener import reader_choice
from nexuscore.agents.program import program_name
from nexuscore.cli.messages import say, usage_errors
from nexuscore.cli.recording import Recording
from nexuscore.cli.report_options import (
    EvidenceDir,
    IgnorePolicy,
    ReportOptions,
    RulesFile,
    with_report_options,
)
from nexuscore.core.retry.policy import RetryPolicy, parse_class_limits
from nexuscore.diagnosis import local_rules
from nexuscore.process.run import GRACE_S
from nexuscore.process.signals import Signals, die_of_interrupt
from nexuscore.process.stdin import Stdin, repeating
from nexuscore.supervisor.options import StageOptions
from nexuscore.supervisor.result import StageResult, run_fields
from nexuscore.supervisor.runner import StageRunner
from nexuscore.supervisor.stage import RetryMode
from nexuscore.system import require_posix
from nexuscore.taxonomy import Kind

# Whatever follows the command's name is the command's, even without `--`.
CONTEXT_SETTINGS = {"allow_interspersed_args": False}

_DEFAULTS = RetryPolicy()


def _finite(seconds: float | None) -> float | None:
    if seconds is not None and not 0 <= seconds < math.inf:
        raise typer.BadParameter("must be a number of seconds, zero or more")
    return seconds


def _seconds(help: str) -> Any:
    return typer.Option(metavar="SECONDS", callback=_finite, help=help)


def _flag(name: str, help: str) -> Any:
    return typer.Option(name, help=help)


@with_report_options
def command(
    argv: Annotated[list[str], typer.Argument(metavar="COMMAND", help="What to run.")],
    report: ReportOptions,
    stage: Annotated[str, typer.Option(metavar="NAME", help="The stage's name.")] = "agent",
    kind: Annotated[
        Kind, typer.Option(help="Steers the diagnosis and the default timeout.")
    ] = "agent",
    max_retries: Annotated[
        int, typer.Option(min=0, metavar="N", help="For failures that a retry can cure.")
    ] = _DEFAULTS.max_retries,
    class_limit: Annotated[
        list[str] | None, typer.Option(metavar="CLASS=N", help="Retries for one class. Repeatable.")
    ] = None,
    base_delay: Annotated[
        float | None, _seconds("The first wait, which doubles each time; 1 by default.")
    ] = None,
    max_delay: Annotated[float, _seconds("The longest wait.")] = _DEFAULTS.max_delay,
    timeout: Annotated[float | None, _seconds("For each attempt; 0 for none.")] = None,
    retry_timeouts: Annotated[
        bool, _flag("--retry-timeouts", "Retry a command that ran out of time.")
    ] = False,
    retry_mode: Annotated[
        RetryMode, typer.Option(help="With rerun, start again even after a commit or a push.")
    ] = "auto",
    grace: Annotated[float, _seconds("To clean up, when Nexus ends the command.")] = GRACE_S,
    stall_timeout: Annotated[
        float | None, _seconds("End an attempt that shows no activity for this long.")
    ] = None,
    max_cost: Annotated[
        float | None, typer.Option(metavar="USD", help="End the run once it has cost this much.")
    ] = None,
    wait_for_reset: Annotated[
        float, _seconds("Wait for a spent quota that resets within this time, and go on.")
    ] = 0,
    verify: Annotated[
        str | None, typer.Option(metavar="COMMAND", help="A shell line that checks the work.")
    ] = None,
    verify_rounds: Annotated[
        int, typer.Option(min=0, metavar="N", help="Hand a failed check back to the agent.")
    ] = 0,
    expect_changes: Annotated[bool, _flag("--expect-changes", "Fail if no file changed.")] = False,
    ignore_policy: IgnorePolicy = False,
    expect_json: Annotated[
        bool, _flag("--expect-json", "Accept only JSON, and print only what is accepted.")
    ] = False,
    keep_exit_code: Annotated[
        bool, _flag("--keep-exit-code", "Exit with 0 when an agent that failed did so.")
    ] = False,
    redact_output: Annotated[
        bool, _flag("--redact-output", "Mask secrets in the output that is passed on, too.")
    ] = False,
    evidence_dir: EvidenceDir = None,
    rules: RulesFile = None,
) -> None:
    """Run a command, retry it when that can help, and report every attempt."""
    with usage_errors():
        require_posix("nexus run")
    env = _environment()
    # Looking for plugins means reading every installed package's metadata.
    os.environ["PYDANTIC_DISABLE_PLUGINS"] = "__all__"
    with usage_errors():
        if verify is not None and not verify.strip():
            raise ValueError("--verify is empty, and so would check nothing")
        if max_cost is not None and not 0 < max_cost < math.inf:
            raise ValueError("--max-cost must be a number of dollars, above 0")
        # Typer has checked the rest, and building a validator would slow every start.
        options = StageOptions.model_construct(
            kind=kind,
            expect_json=expect_json,
            timeout=timeout,
            retry_timeouts=retry_timeouts,
            retry_mode=retry_mode,
            grace=grace,
            max_retries=max_retries,
            class_limit=parse_class_limits(class_limit or ()),
            base_delay=base_delay,
            max_delay=max_delay,
            wait_for_reset=wait_for_reset,
            stall_timeout=stall_timeout,
            max_cost=max_cost,
            verify=["/bin/sh", "-c", verify] if verify else None,
            verify_rounds=verify_rounds,
            expect_changes=expect_changes,
            ignore_policy=ignore_policy,
        )
        plan = options.stage_of(
            [argv],
            name=stage,
            echo="redacted" if redact_output else "raw",
            agent=reader_choice(report.agent),
            model=report.model,
        )
    with _stdin(repeat=plan.may_retry) as stdin, Signals().catching() as signals:
        plan = replace(plan, commands=[replace(plan.commands[0], env=env)], stdin=stdin)
        with usage_errors():
            own_rules = local_rules(rules)
            recording = Recording(
                report,
                task=program_name(argv),
                evidence_dir=evidence_dir,
                ignore_policy=ignore_policy,
            )
        tell = partial(say, signals=signals)
        runner = StageRunner(recording.recorder, signals, own_rules, tell, recording.policy)
        result = runner.run(replace(plan, checkout=recording.checkout))
        lines = _outcome_lines(result)
        recording.finish(result.status, signals, *lines, **run_fields([result]))
    if not signals.stop:
        recording.comment(cost_usd=result.cost_usd, cost_estimated=result.cost_estimated)
    # Collecting garbage at exit would take an eighth of a short run's time.
    gc.freeze()
    if result.was_interrupted:
        die_of_interrupt()
    agent_failed = result.last.summary and result.last.summary.error and not signals.stop
    raise typer.Exit(result.last.exit.code if keep_exit_code and agent_failed else result.exit_code)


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
    if result.status == "failed" and result.diagnosis:
        yield f"failed ({result.diagnosis.error_class}): {result.diagnosis.cause}"
    yield from result.remarks()
