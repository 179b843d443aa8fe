"""How a stage ended."""

import signal
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from nexuscore.agents.report import main_model
from nexuscore.core.retry.loop import STOPPED
from nexuscore.core.retry.policy import Decision
from nexuscore.diagnosis import Diagnosis
from nexuscore.process.run import SIGNALLED
from nexuscore.reporting.wire import Doubt
from nexuscore.supervisor.attempt import AttemptResult
from nexuscore.taxonomy import ERROR_CLASSES


@dataclass(frozen=True)
class StageResult:
    status: Literal["succeeded", "failed", "cancelled"]
    exit_code: int
    """What a shell should be told: never 0 unless the stage succeeded."""
    last: AttemptResult
    diagnosis: Diagnosis | None
    """Why the stage failed: the first cause, if a retry only failed on its leftovers."""
    decision: Decision | None
    """What followed the last failure: `skip` if the stage was optional, else `abort`."""
    cost_usd: float | None = None
    """Of all attempts whose cost is known."""
    cost_estimated: bool = False
    follow_on: Diagnosis | None = None
    """That retry's own failure."""
    verified: bool | None = None
    denied_tools: Sequence[str] = ()
    """In any attempt of the session that it ended in."""

    @property
    def was_interrupted(self) -> bool:
        """Whether Ctrl-C ended it, and not an exit that the command chose."""
        exit = self.last.exit
        return self.exit_code == SIGNALLED + signal.SIGINT and (
            exit.by_signal == signal.SIGINT or exit.code != self.exit_code
        )

    def doubts(self) -> dict[Doubt, str]:
        if self.status != "succeeded" or not (summary := self.last.summary):
            return {}
        return replace(summary, denied_tools=list(self.denied_tools)).doubts()

    def remarks(self) -> Iterator[str]:
        """What a user should know, beyond the cause of a failure."""
        yield from (f"warning: {words}" for words in self.doubts().values())
        if not (diagnosis := self.diagnosis) or self.status != "failed":
            return
        could_help = diagnosis.retryable or self.last.exit.timed_out
        if self.follow_on:
            yield f"the retry then failed on what was left behind: {self.follow_on.cause}"
        elif could_help and self.decision and self.decision.reason != STOPPED:
            yield f"not tried again, as {self.decision.reason}"
        elif diagnosis.advice != ERROR_CLASSES[diagnosis.error_class].advice:
            yield f"next: {diagnosis.advice}"


def run_fields(results: Sequence[StageResult]) -> dict[str, Any]:
    """What a run's stages tell of it. The agent is that of the first in which a known one ran."""
    fields: dict[str, Any] = {}
    for last in (result.last for result in reversed(results)):
        if last.summary:
            fields = {"agent": last.agent, "agent_version": last.summary.version}
            fields["model"] = main_model(last.summary)
    checked = [result.verified for result in results if result.verified is not None]
    doubts = [doubt for result in results for doubt in result.doubts()]
    warnings = list(dict.fromkeys(doubts)) if fields else None
    return fields | {"verified": all(checked) if checked else None, "warnings": warnings}
