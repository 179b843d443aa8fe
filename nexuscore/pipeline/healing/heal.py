"""`heal`: a healing, called from Python and reported as a run."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nexuscore.core.retry.events import RetryContext
from nexuscore.pipeline.healing.healer import Healer, Status
from nexuscore.pipeline.healing.options import TASK, HealOptions
from nexuscore.pipeline.healing.plan import Models, Plan
from nexuscore.reporting.opening import Workspace, open_run
from nexuscore.reporting.recorder import LogChoice
from nexuscore.sandbox.box import Argv
from nexuscore.sandbox.policy import SandboxPolicy

logger = logging.getLogger("nexuscore.healing")


@dataclass(frozen=True)
class HealResult:
    status: Status
    run_id: str
    url: str | None
    """The run's page, if a server has it."""
    patch_path: Path | None
    """The fix, or else the last patch with which the tests still failed."""
    details: dict[str, Any]
    """As reported: the retries and errors, model, time, files changed and cost."""


def heal(
    test: Argv,
    *,
    model: Models,
    cwd: str | os.PathLike[str] | None = None,
    policy: SandboxPolicy | None = None,
    retry_context: RetryContext | None = None,
    evidence_dir: str | os.PathLike[str] | None = None,
    run_id: str | None = None,
    follow_policy: bool = True,
    logs: LogChoice = "failed",
    **keywords: Any,
) -> HealResult:
    """Have `model` make the command `test` pass, and report that as a run.

    `keywords` are those of `HealOptions`, and any fields of the report. Failures of the tests, the
    model or the patch are in the result. A crash is reported too, and then raised. If the
    project's policy has paused the task, this raises `RunPausedError`.
    """
    options = {name: keywords.pop(name) for name in HealOptions.model_fields if name in keywords}
    plan = Plan(test, model, HealOptions.of(options), policy or SandboxPolicy(), cwd)
    run = open_run(
        run_id,
        {"task": TASK, **keywords},
        say=lambda line: logger.warning("Nexus: %s", line),
        found={"model": plan.model_name},
        workspace=Workspace(plan.cwd, Path(evidence_dir) if evidence_dir else None),
        follow_policy=follow_policy,
        logs=logs,
        context=retry_context,
    )
    healer = Healer(plan, run, logger.info)
    try:
        healer.run()
    finally:
        found = healer.fields()
        receipt = run.close(healer.status, **found)
    details = run.recorder.context.to_dict() | found["details"]
    patch_path = healer.patch_path and healer.patch_path.absolute()
    return HealResult(healer.status, run.recorder.run_id, receipt.url, patch_path, details)
