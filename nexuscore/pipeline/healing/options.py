"""The options of a healing. Each is a flag of `nexus heal` and a keyword of `heal`."""

from typing import Annotated, Any

from pydantic import Field

from nexuscore.core.retry.policy import RetryPolicy
from nexuscore.options import SECONDS, WHOLE, Amount, Form, Options, Whole

TASK = "self-healing"
MIN_BUDGET_BYTES = 2_000


class HealOptions(Options):
    apply: bool = Field(False, description="Make the fix in the working tree.")
    review_model: Annotated[Any, Form("NAME", "a model")] = Field(
        None, description="A model that must approve."
    )
    max_rounds: Annotated[int, Form("N", "at least one round")] = Field(
        3, ge=1, description="How many fixes to try."
    )
    budget_bytes: Annotated[int, Form("N", f"at least {MIN_BUDGET_BYTES} bytes")] = Field(
        60_000, ge=MIN_BUDGET_BYTES, description="The size of a prompt."
    )
    max_retries: Annotated[Whole, WHOLE] = Field(
        RetryPolicy.max_retries, description="For each model call."
    )
    base_delay: Annotated[Amount | None, SECONDS] = Field(
        None, description="The first wait; 1 by default."
    )
    timeout_sec: Annotated[Amount | None, SECONDS] = Field(
        None, title="timeout", description="For each run of the tests."
    )
