"""`nexus pipeline`: the stages of a TOML file, as one run."""

from pathlib import Path
from typing import Annotated

import typer

from nexuscore.cli.options import (
    EvidenceDir,
    IgnorePolicy,
    ReportOptions,
    RulesFile,
    with_options,
)


@with_options
def command(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A TOML file of stages.")],
    report: ReportOptions,
    resume: Annotated[
        bool,
        typer.Option("--resume", help="Go on with --run-id, or else the last unfinished run."),
    ] = False,
    worktree: Annotated[
        bool, typer.Option("--worktree", help="Run in a Git worktree of its own.")
    ] = False,
    evidence_dir: EvidenceDir = None,
    rules: RulesFile = None,
    ignore_policy: IgnorePolicy = False,
) -> None:
    """Run the stages of a pipeline file as one run.

    Each stage can have its own retries and failover.
    """
    from nexuscore.cli.pipeline_run import run_pipeline

    raise typer.Exit(
        run_pipeline(
            file,
            report,
            resume=resume,
            worktree=worktree,
            evidence_dir=evidence_dir,
            rules=rules,
            ignore_policy=ignore_policy,
        )
    )
