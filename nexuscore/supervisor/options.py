"""A stage's options: each is a flag of `nexus run`, a pipeline's key and an input of the action."""

from typing import Annotated, Literal

from pydantic import Field

from nexuscore.core.retry.policy import (
    ProjectPolicy,
    RetryPolicy,
    default_timeout_s,
    parse_class_delays,
    parse_class_limits,
)
from nexuscore.options import SECONDS, WHOLE, Amount, Form, Options, Whole
from nexuscore.process.run import GRACE_S
from nexuscore.taxonomy import Kind

Words = Annotated[list[str], Field(min_length=1)]


def _in_shell(line: str) -> list[str]:
    if not line.strip():
        raise ValueError("--verify is empty, and so would check nothing")
    return ["/bin/sh", "-c", line]


COMMAND = Form("COMMAND", 'a list of words, such as ["pytest", "-q"]', _in_shell)
_DOLLARS = Form("USD", "a number of dollars, above 0")
_LIMITS = Form(
    "CLASS=N",
    "a table of retries by class, such as { timeout = 1 }",
    parse_class_limits,
    is_repeatable=True,
)
_DELAYS = Form(
    "CLASS=SECONDS",
    "a table of first waits by class, such as { rate_limit = 16 }",
    parse_class_delays,
    is_repeatable=True,
)


class StageOptions(Options):
    verify: Annotated[Words | None, COMMAND] = Field(
        None, description="A command that checks the work."
    )
    verify_rounds: Annotated[Whole, WHOLE] = Field(
        0, description="How often a failed check is handed back to the agent."
    )
    expect_changes: bool = Field(False, description="Fail if no file changed.")
    expect_json: bool = Field(
        False, description="Accept only JSON, and print only what is accepted."
    )
    timeout: Annotated[Amount | None, SECONDS] = Field(
        None, description="Seconds for each attempt and each check; 0 for no limit."
    )
    stall_timeout: Annotated[Amount | None, SECONDS] = Field(
        None, description="End an attempt that shows no activity for this many seconds."
    )
    max_cost: Annotated[Annotated[Amount, Field(gt=0)] | None, _DOLLARS] = Field(
        None, description="End the run once it has cost this many dollars."
    )
    max_retries: Annotated[Whole | None, WHOLE] = Field(
        None, description="Retries after a temporary error. An agent gets 2 where that is safe."
    )
    class_limit: Annotated[dict[str, Whole], _LIMITS] = Field(
        {}, description="Retries for one class of error. Repeatable."
    )
    base_delay: Annotated[Amount | None, SECONDS] = Field(
        None, description="The first wait in seconds, which doubles each time; 1 by default."
    )
    class_delay: Annotated[dict[str, Amount], _DELAYS] = Field(
        {}, description="The first wait after one class of error. Repeatable."
    )
    max_delay: Annotated[Amount, SECONDS] = Field(
        RetryPolicy.max_delay, description="The longest wait, in seconds."
    )
    retry_timeouts: bool = Field(False, description="Retry a command that ran out of time.")
    retry_mode: Literal["auto", "rerun"] = Field(
        "auto", description="With rerun, always start again, even after a commit or a push."
    )
    wait_for_reset: Annotated[Amount, SECONDS] = Field(
        0, description="Wait for a spent quota that resets within this many seconds, and go on."
    )
    grace: Annotated[Amount, SECONDS] = Field(
        GRACE_S, description="Seconds to clean up, when Nexus ends the command."
    )
    kind: Kind = Field("agent", description="Steers the diagnosis and the default timeout.")
    ignore_policy: bool = Field(False, description="Neither fetch nor follow the server's policy.")

    @property
    def timeout_s(self) -> float | None:
        return default_timeout_s(self.kind) if self.timeout is None else self.timeout or None

    @property
    def has_checks(self) -> bool:
        return bool(self.verify or self.expect_changes)

    @property
    def has_limits(self) -> bool:
        """Whether Nexus has to watch an attempt closely, to end it in time."""
        return bool(self.stall_timeout or self.max_cost)

    def retry_policy(self, project: ProjectPolicy) -> RetryPolicy:
        """Raises `ValueError`."""
        own = RetryPolicy(
            max_retries=RetryPolicy.max_retries if self.max_retries is None else self.max_retries,
            class_limits=self.class_limit,
            base_delay=RetryPolicy.base_delay if self.base_delay is None else self.base_delay,
            class_delays=self.class_delay,
            max_delay=self.max_delay,
            retry_timeouts=self.retry_timeouts,
            wait_for_reset=self.wait_for_reset,
        )
        return own if self.ignore_policy else project.unless_chosen(self.base_delay).applied_to(own)

    def allows_restart(self, error_class: str, *, was_killed: bool = False) -> bool:
        """Whether the user has asked for such a failure to be retried, whatever the command is."""
        return (
            self.kind == "llm"
            or self.retry_mode == "rerun"
            or self.max_retries is not None
            or error_class in self.class_limit
            or (was_killed and self.retry_timeouts)
            or (error_class == "quota" and self.wait_for_reset > 0)
        )
