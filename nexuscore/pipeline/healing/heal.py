"""`heal`: a healing, called from Python and reported as a run."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nexuscore.core.retry.events import RetryContext
from nexuscore.core.retry.policy import RetryPolicy
from nexuscore.evidence.folder import EvidenceFolder
from nexuscore.pipeline.healing import defaults
from nexuscore.pipeline.healing.healer import Healer, Status
from nexuscore.pipeline.healing.plan import TASK, Models, Plan
from nexuscore.process.signals import Signals
from nexuscore.reporting.ci import ci_fields, ci_run_id
from nexuscore.reporting.recorder import Recorder
from nexuscore.sandbox.box import Argv
from nexuscore.sandbox.policy import SandboxPolicy
from nexuscore.supervisor.runner import StageRunner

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
    review_model: Models | None = None,
    cwd: str | os.PathLike[str] | None = None,
    apply: bool = False,
    max_rounds: int = defaults.MAX_ROUNDS,
    timeout_sec: float | None = None,
    policy: SandboxPolicy | None = None,
    budget_bytes: int = defaults.BUDGET_BYTES,
    max_retries: int = RetryPolicy.max_retries,
    base_delay: float = RetryPolicy.base_delay,
    retry_context: RetryContext | None = None,
    evidence_dir: str | os.PathLike[str] | None = None,
    run_id: str | None = None,
    **fields: Any,
) -> HealResult:
    """Have `model` make the command `test` pass, and report that as a run with `fields`.

    Failures of the tests, the model or the patch are in the result. A crash is reported too,
    and then raised.
    """
    plan = Plan(
        test,
        model=model,
        review_model=review_model,
        cwd=cwd,
        apply=apply,
        max_rounds=max_rounds,
        timeout_sec=timeout_sec,
        policy=policy or SandboxPolicy(),
        budget_bytes=budget_bytes,
        max_retries=max_retries,
        base_delay=base_delay,
    )
    known = {"task": TASK, "model": plan.model_name, **ci_fields(cwd=plan.cwd), **fields}
    recorder = Recorder(ci_run_id() if run_id is None else run_id, context=retry_context, **known)
    root = Path(evidence_dir) if evidence_dir else None
    recorder.evidence = EvidenceFolder(
        root, task=known["task"], run_id=recorder.run_id, beside=plan.cwd
    )
    healer = Healer(plan, StageRunner(recorder, Signals(), say=logger.info), logger.warning)
    try:
        healer.run()
    finally:
        found = healer.fields()
        receipt = recorder.finish(healer.status, **found)
    for problem in filter(None, (recorder.evidence.problem, receipt.problem)):
        logger.warning("Nexus: %s", problem)
    details = recorder.context.to_dict() | found["details"]
    patch_path = healer.patch_path and healer.patch_path.absolute()
    return HealResult(healer.status, recorder.run_id, receipt.url, patch_path, details)
