"""The description of a stage: what to run, with which options, and where its output goes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self

from nexuscore.agents.listener import AUTO, Listener, agent_of
from nexuscore.agents.program import program_index
from nexuscore.core.retry.policy import NO_POLICY, ProjectPolicy, RetryPolicy
from nexuscore.diagnosis import Diagnosis
from nexuscore.git.checkout import Checkout
from nexuscore.process.run import Command
from nexuscore.process.stdin import Stdin
from nexuscore.reporting.recorder import check_name
from nexuscore.reporting.usage import estimate_usd
from nexuscore.supervisor.options import StageOptions
from nexuscore.supervisor.result import AttemptResult, Resumption
from nexuscore.taxonomy import ERROR_CLASSES

Review = Callable[[AttemptResult, Diagnosis | None], Diagnosis | None]


@dataclass(frozen=True, kw_only=True)
class Stage:
    commands: list[Command]
    """The command, then any fallbacks."""
    options: StageOptions
    name: str = "agent"
    project_policy: ProjectPolicy = NO_POLICY
    optional: bool = False
    expect_failure: bool = False
    """Failing tests are recorded as `expected_failure`."""
    has_fallback: bool = False
    """The caller has another way to go on, so giving up is recorded as a failover."""
    stdin: Stdin = field(default_factory=Stdin)
    """Nothing by default. `nexuscore.process.stdin.repeating` makes one from bytes or a file."""
    echo: Literal["raw", "redacted", "none"] = "raw"
    """How the output is passed on to ours."""
    save_stdout_to: Path | None = None
    """A private file for the accepted attempt's whole stdout."""
    agent: str = AUTO
    """The name of a reader, `auto` or `none`."""
    model: str | None = None
    """For the report and the price, where the output names no model."""
    review: Review = lambda result, diagnosis: diagnosis
    """Has the last word on each attempt: it gets the diagnosis, or None after a success."""

    def __post_init__(self) -> None:
        """Refuse now what the recorder would refuse once the run had begun."""
        check_name("stage", self.name)
        if not self.commands or not all(c.argv and c.argv[0] for c in self.commands):
            raise ValueError("the command is empty")

    @classmethod
    def of(cls, argvs: Sequence[Sequence[str]], options: StageOptions, **fields: Any) -> Self:
        """A user's stage. Raises `ValueError`, also for an option that could not be carried out."""
        shared: dict[str, Any] = {"attached": True, "has_other_limits": options.has_limits}
        shared |= {"timeout_s": options.timeout_s, "grace_s": options.grace}
        stage = cls(commands=[Command(argv, **shared) for argv in argvs], options=options, **fields)
        options.retry_policy(NO_POLICY)
        if options.verify_rounds and not options.has_checks:
            raise ValueError("verify-rounds needs a check: verify or expect-changes")
        for command in stage.commands:
            if options.max_cost and (reason := _why_cost_is_hidden(command.argv, stage.model)):
                raise ValueError(f"max-cost cannot be enforced: {reason}")
            if options.verify_rounds and not resumed(command, Resumption("id", "prompt")):
                raise ValueError(
                    "verify-rounds needs a session to resume: "
                    "put `nexus run` around the line of an agent that keeps one"
                )
        if options.expect_changes and not Checkout().is_repository:
            raise ValueError("expect-changes needs a Git repository, to see what changes")
        return stage

    @property
    def policy(self) -> RetryPolicy:
        return self.options.retry_policy(self.project_policy)

    @property
    def may_retry(self) -> bool:
        policy = self.policy
        is_allowed = any(self.options.allows_restart(c, was_killed=True) for c in ERROR_CLASSES)
        has_retries = any([policy.max_retries, *policy.class_limits.values()])
        return has_retries and (is_allowed or any(map(is_an_agent, self.commands)))

    @property
    def may_try_again(self) -> bool:
        return self.may_retry or len(self.commands) > 1 or self.options.verify_rounds > 0


def is_an_agent(command: Command) -> bool:
    """Whether the command is a known agent itself, and not a script around one."""
    return agent_of(command.argv) is not None


def resumed(command: Command, resumption: Resumption) -> Command | None:
    """The command that continues a session. An agent inside a script cannot be reached."""
    agent, after = agent_of(command.argv), program_index(command.argv) + 1
    if not agent or not agent.keeps_session(command.argv):
        return None
    prompt = resumption.prompt.replace("\0", "")
    arguments = agent.resume(command.argv[after:], resumption.session_id, prompt)
    return replace(command, argv=[*command.argv[:after], *arguments]) if arguments else None


def _why_cost_is_hidden(argv: Sequence[str], model: str | None) -> str | None:
    listener = Listener(argv, AUTO)
    if not (agent := listener.agent) or not (summary := listener.summary()):
        # A script's agents show themselves only when it runs.
        return None
    if not agent.keeps_session(argv):
        return "the command is told to keep no transcript, which is where its usage shows"
    model = summary.model or model
    # A name without a version is an alias, which only the agent can resolve.
    if model and not agent.states_costs and any(map(str.isdigit, model)):
        is_priced = estimate_usd({"input_tokens": 1}, model) is not None
        return None if is_priced else f"no price is known for {model}"
    return None
