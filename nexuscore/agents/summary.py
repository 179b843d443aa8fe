"""What an agent tells of its work."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from nexuscore.agents.steps import Span, Steps, Tokens
from nexuscore.reporting.wire import Doubt

MAX_ANSWER_CHARS = 8 * 1024 * 1024
NO_WORK = "The agent made no turn, and gave no answer"


@dataclass
class AgentSummary:
    """An agent's own summary of its work. None means that it did not say."""

    agent: str | None = None
    version: str | None = None
    model: str | None = None
    session_id: str | None = None
    cwd: str | None = None
    """The folder that it worked in. An agent can move to a worktree of its own."""
    error: str | None = None
    """The failure that ended its work, never one that it got past."""
    printed_error: str | None = None
    """One that it printed, and that ended its work unless an answer followed."""
    resets_at: float | None = None
    """When the limit that stopped it resets."""
    answer: str | None = None
    steps: Steps = field(default_factory=Steps)
    tokens: dict[str | None, Tokens] = field(default_factory=dict)
    """By model. Under None when the agent does not say which model used them."""
    cost_usd: float | None = None
    turns: int | None = None
    internal_retries: int | None = None
    denied_tools: list[str] = field(default_factory=list)
    is_unfinished: bool = False
    has_failed_before: bool = False
    """The command itself resumed the session after a failure."""
    lacks_session: bool = False
    """A session was left out, as it could not be told from another or left no record."""
    is_rewound: bool = False
    """The agent has dropped its latest work from the session, so resuming would repeat it."""
    pull_request: str | None = None
    """The address of one that it opened."""
    sessions: Sequence["AgentSummary"] = ()
    """If it adds up several, each of them. The last decides the outcome."""
    facts: dict[str, Any] = field(default_factory=dict)
    """Anything else worth keeping, for the attempt's `details`."""

    @property
    def has_done_nothing(self) -> bool:
        return self.turns == 0 and not self.answer

    def doubts(self) -> dict[Doubt, str]:
        """Reasons to doubt its success, each with its words for the user."""
        doubts: dict[Doubt, str] = {}
        if self.denied_tools:
            doubts["tools_denied"] = f"the agent was denied {', '.join(self.denied_tools)}"
        if self.answer is not None and not self.answer.strip():
            doubts["empty_answer"] = "the agent's answer is empty"
        last = self.sessions[-1] if self.sessions else self
        if self.is_unfinished or any(step.status == "running" for step in last.steps):
            doubts["unfinished"] = "the agent ended on a tool call, or left work running"
        ended = {step.status for step in self.steps.of_type("tool")} - {"running"}
        if ended and "succeeded" not in ended:
            doubts["tools_failed"] = "none of the agent's tool calls succeeded"
        was_resumed = any(each.has_failed_before for each in self.sessions or [self])
        if was_resumed or any(each.error for each in self.sessions[:-1]):
            doubts["agent_failed"] = "an agent inside the command failed, and a later one succeeded"
        return doubts

    def tally(self, fact: str, amount: int = 1) -> None:
        self.facts[fact] = self.facts.get(fact, 0) + amount

    def note_call(self) -> None:
        """For an agent that does not mark its retries: a call follows, so any error was one."""
        if self.error and (failed := self.steps.last_error()):
            failed.will_retry, self.internal_retries = True, (self.internal_retries or 0) + 1
        self.error = None

    def will_retry(
        self, error: str | None, span: Span, wait_s: float | None = None, key: str | None = None
    ) -> None:
        """Note a model call that failed, and that the agent means to make again."""
        self.internal_retries = (self.internal_retries or 0) + 1
        self.steps.model_failed(self.model, error, span, key, will_retry=True, wait_s=wait_s)
