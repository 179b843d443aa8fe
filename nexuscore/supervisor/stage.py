"""The description of a stage: what to run, and how to judge and retry it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from nexuscore.agents.listener import AUTO
from nexuscore.core.retry.policy import RetryPolicy
from nexuscore.diagnosis import Diagnosis
from nexuscore.evidence.truncate import Captured
from nexuscore.git.checkout import Checkout
from nexuscore.process.run import Command, Exit
from nexuscore.process.stdin import Stdin
from nexuscore.reporting.recorder import check_name
from nexuscore.taxonomy import Kind

if TYPE_CHECKING:
    from nexuscore.supervisor.attempt import AttemptResult

RetryMode = Literal["auto", "rerun"]


class Resumption(NamedTuple):
    session_id: str
    prompt: str


@dataclass(frozen=True)
class Checks:
    """What must hold for a command's success to count."""

    verify: Command | None = None
    rounds: int = 0
    """How often a failed check is handed back to the agent."""
    expect_changes: bool = False

    def __bool__(self) -> bool:
        return bool(self.verify or self.expect_changes)


@dataclass(frozen=True, kw_only=True)
class Stage:
    commands: list[Command]
    """The command, then any fallbacks."""
    name: str = "agent"
    kind: Kind = "agent"
    policy: RetryPolicy = field(default_factory=RetryPolicy)
    ignores_policy: bool = False
    """The project's policy does not apply to it."""
    chosen_delay: float | None = None
    """The first wait, if the user set one."""
    retry_mode: RetryMode = "auto"
    checks: Checks = Checks()
    stall_timeout_s: float | None = None
    max_cost_usd: float | None = None
    resumption: Resumption | None = None
    """The session that its first attempt continues."""
    veto: Callable[["AttemptResult"], Diagnosis | None] = lambda result: None
    """Sees an attempt that would succeed. A diagnosis from it fails the attempt."""
    is_check: bool = False
    """It checks another stage's work. Its stdout goes to stderr, and `amend` sees every failure."""
    checkout: Checkout | None = None
    """The working folder's state before the stage, if the caller has already taken it."""
    optional: bool = False
    expect_json: bool = False
    expect_failure: bool = False
    """Failing tests are recorded as `expected_failure`."""
    has_fallback: bool = False
    """The caller has another way to go on, so giving up is recorded as a failover."""
    stdin: Stdin = field(default_factory=Stdin)
    """Nothing by default. `nexuscore.process.stdin.repeating` makes one from bytes or a file."""
    echo: Literal["raw", "redacted", "none"] = "raw"
    """How the output is passed on to ours."""
    save_stdout_to: Path | None = None
    """A private file for the accepted attempt's whole stdout, redacted."""
    agent: str = AUTO
    """The name of a reader, `auto` or `none`."""
    model: str | None = None
    """For the report and the price, where the output names no model."""
    review: Callable[[Exit, Captured, Captured], Diagnosis | None] | None = None
    """Sees each attempt's exit, stdout and stderr first. A diagnosis from it fails the attempt."""
    amend: Callable[[Diagnosis], Diagnosis] = lambda diagnosis: diagnosis
    """Can change a diagnosis that was read from the output."""

    def __post_init__(self) -> None:
        """Refuse now what the recorder would refuse once the run had begun."""
        check_name("stage", self.name)
        if not self.commands or not all(c.argv and c.argv[0] for c in self.commands):
            raise ValueError("the command is empty")
        if self.checks.rounds and not self.checks:
            raise ValueError("verify-rounds needs a check: verify or expect-changes")

    @property
    def has_limits(self) -> bool:
        return bool(self.stall_timeout_s) or self.max_cost_usd is not None

    @property
    def may_retry(self) -> bool:
        return any([self.policy.max_retries, *self.policy.class_limits.values()])

    @property
    def may_try_again(self) -> bool:
        return self.may_retry or len(self.commands) > 1 or self.checks.rounds > 0
