"""The options that `nexus run` and a pipeline's stages share, and the stage that they describe."""

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from nexuscore.agents.listener import AUTO, Listener
from nexuscore.core.retry.policy import RetryPolicy, default_timeout_s
from nexuscore.git.checkout import Checkout
from nexuscore.process.run import GRACE_S, Command
from nexuscore.reporting.usage import estimate_usd
from nexuscore.supervisor.resume import can_resume
from nexuscore.supervisor.stage import Checks, RetryMode, Stage
from nexuscore.taxonomy import Kind

Words = Annotated[list[str], Field(min_length=1)]
_Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]
_SECONDS, _WHOLE = "a number of seconds", "a whole number, from 0"


class StageOptions(BaseModel):
    """Each description ends the sentence "KEY must be …"."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, defer_build=True)

    kind: Kind = Field("agent", description="llm, agent, sandbox or patch")
    expect_json: bool = Field(False, description="true or false")
    timeout: _Amount | None = Field(None, description=f"{_SECONDS}, or 0 for no limit")
    retry_timeouts: bool = Field(False, description="true or false")
    retry_mode: RetryMode = Field("auto", description="auto or rerun")
    grace: _Amount = Field(GRACE_S, description=_SECONDS)
    max_retries: int = Field(RetryPolicy.max_retries, ge=0, description=_WHOLE)
    class_limit: dict[str, Annotated[int, Field(ge=0)]] = Field(
        {}, description="a table of retries by class, such as { timeout = 1 }"
    )
    base_delay: _Amount | None = Field(None, description=_SECONDS)
    max_delay: _Amount = Field(RetryPolicy.max_delay, description=_SECONDS)
    wait_for_reset: _Amount = Field(0, description=_SECONDS)
    stall_timeout: _Amount | None = Field(None, description=_SECONDS)
    max_cost: Annotated[_Amount, Field(gt=0)] | None = Field(None, description="dollars, above 0")
    verify: Words | None = Field(None, description='a list of words, such as ["pytest", "-q"]')
    verify_rounds: int = Field(0, ge=0, description=_WHOLE)
    expect_changes: bool = Field(False, description="true or false")
    ignore_policy: bool = Field(False, description="true or false")

    def stage_of(self, argvs: Sequence[Sequence[str]], **fields: Any) -> Stage:
        """Raises `ValueError`, also for a limit or a check that could not be carried out."""
        timeout_s = default_timeout_s(self.kind) if self.timeout is None else self.timeout or None
        shared: dict[str, Any] = {"attached": True, "grace_s": self.grace}
        verify = self.verify and Command(
            self.verify, timeout_s=default_timeout_s("sandbox"), **shared
        )
        shared["has_other_limits"] = bool(self.stall_timeout or self.max_cost)
        stage = Stage(
            commands=[Command(argv, timeout_s=timeout_s, **shared) for argv in argvs],
            kind=self.kind,
            policy=RetryPolicy(
                max_retries=self.max_retries,
                class_limits=self.class_limit,
                base_delay=RetryPolicy.base_delay if self.base_delay is None else self.base_delay,
                max_delay=self.max_delay,
                retry_timeouts=self.retry_timeouts,
                wait_for_reset=self.wait_for_reset,
            ),
            ignores_policy=self.ignore_policy,
            chosen_delay=self.base_delay,
            retry_mode=self.retry_mode,
            checks=Checks(verify or None, self.verify_rounds, self.expect_changes),
            stall_timeout_s=self.stall_timeout,
            max_cost_usd=self.max_cost,
            expect_json=self.expect_json,
            **fields,
        )
        for argv in argvs:
            if self.max_cost and (reason := _why_cost_is_hidden(argv, stage.model)):
                raise ValueError(f"max-cost cannot be enforced: {reason}")
            if self.verify_rounds and not can_resume(argv):
                raise ValueError(
                    "verify-rounds needs a session to resume: "
                    "run Claude Code, Codex, Gemini CLI or opencode directly"
                )
        if self.expect_changes and not Checkout().is_repository:
            raise ValueError("expect-changes needs a Git repository, to see what changes")
        return stage


def _why_cost_is_hidden(argv: Sequence[str], model: str | None) -> str | None:
    listener = Listener(argv, AUTO)
    if not (agent := listener.agent) or not (summary := listener.summary()):
        return "the command is not an agent whose usage Nexus can follow"
    if not agent.keeps_session(argv):
        return "the command is told to keep no transcript, which is where its usage shows"
    model = summary.model or model
    # A name without a version is an alias, which only the agent can resolve.
    if model and not agent.states_costs and any(map(str.isdigit, model)):
        is_priced = estimate_usd({"input_tokens": 1}, model) is not None
        return None if is_priced else f"no price is known for {model}"
    return None
