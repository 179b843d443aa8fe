"""What a healing is asked to do, checked before its run begins."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from nexuscore.agents.sdk.models import ModelSpec
from nexuscore.core.timeouts import default_timeout_s
from nexuscore.pipeline.healing.agents import Debugger, Reviewer
from nexuscore.pipeline.healing.defaults import MIN_BUDGET_BYTES
from nexuscore.sandbox.box import Argv
from nexuscore.sandbox.policy import SandboxPolicy
from nexuscore.sandbox.run import sandbox_timeout_s, working_folder

TASK = "self-healing"

Models = ModelSpec | Sequence[ModelSpec]


class Plan:
    """The arguments are those of `heal`. Raises `ValueError`, or `ImportError` without an SDK."""

    def __init__(
        self,
        test: Argv,
        *,
        model: Models,
        review_model: Models | None,
        cwd: str | os.PathLike[str] | None,
        apply: bool,
        max_rounds: int,
        timeout_sec: float | None,
        policy: SandboxPolicy,
        budget_bytes: int,
        max_retries: int,
        base_delay: float,
    ) -> None:
        if not (test.strip() if isinstance(test, str) else test):
            raise ValueError("the test command is empty")
        if max_rounds < 1:
            raise ValueError("there must be at least one round")
        if budget_bytes < MIN_BUDGET_BYTES:
            raise ValueError(f"the prompt's budget must be at least {MIN_BUDGET_BYTES} bytes")
        self.test = test
        self.cwd: Path = working_folder(cwd)
        self.apply = apply
        self.max_rounds = max_rounds
        self.timeout_s = sandbox_timeout_s(timeout_sec)
        self.policy = policy
        self.budget_bytes = budget_bytes
        self.model_name = model if isinstance(model, str) else None
        asking: dict[str, Any] = {"max_retries": max_retries, "base_delay": base_delay}
        self.debugger = Debugger(model, timeout=default_timeout_s("llm"), **asking)
        self.reviewer = Reviewer(review_model, **asking) if review_model else None
