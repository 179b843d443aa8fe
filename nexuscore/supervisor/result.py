"""How an attempt ended, and how a stage did. A stage's result is its list of attempts."""

import math
import re
import signal
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, Literal, NamedTuple

from nexuscore.agents.report import main_model
from nexuscore.agents.steps import Steps
from nexuscore.agents.summary import AgentSummary
from nexuscore.core.retry.policy import Decision, Failure, Verdict
from nexuscore.diagnosis import Diagnosis
from nexuscore.evidence.truncate import Captured
from nexuscore.git.change import MAX_PATHS, opened_pull_request
from nexuscore.git.checkout import Checkout, Work
from nexuscore.lazy import regex
from nexuscore.process.echo import Echo
from nexuscore.process.run import SIGNALLED, Command, Exit
from nexuscore.reporting.wire import DOUBTS_DESPITE_A_CHECK, Doubt, Log
from nexuscore.taxonomy import ERROR_CLASSES
from nexuscore.text import printable

Status = Literal["succeeded", "failed", "cancelled"]

OWN_RULE = "runner."
"""Starts the rule of a diagnosis that Nexus made itself, and did not read in the output."""
NO_CHANGES = "runner.no_changes"
FAILED_CHECK = "runner.verify"

_NAMED_FILES = 5
_ALREADY_THERE = regex(
    r"already (exists|in use|been applied|running)|file ?exists|\beexist\b|not empty|\.lock\b",
    re.IGNORECASE,
)
# Failures that leftovers can bring about. A provider's error, or a failing test, stands by itself.
_LEFTOVER_CLASSES = ("unexpected", "patch_apply", "git", "setup")


class Resumption(NamedTuple):
    session_id: str
    prompt: str


class Start(NamedTuple):
    """How an attempt begins, and its place in the stage."""

    alternative: int = 0
    """Which of the stage's commands it runs."""
    round: int = 0
    """How many failed checks have been handed back before it."""
    number: int = 1
    """It counts the retries of one command in one round."""
    resumption: Resumption | None = None
    is_check: bool = False


@dataclass(frozen=True)
class AttemptResult:
    """One run of a command. All text in it but the `summary` is redacted."""

    command: Command
    start: Start
    exit: Exit
    duration_s: float
    stdout: Captured
    stderr: Captured
    logs: list[Log] = field(default_factory=list)
    """Both streams, cut to size. The line number in the verdict refers to these."""
    verdict: Verdict = None
    agent: str | None = None
    summary: AgentSummary | None = None
    has_transcript: bool = False
    is_script: bool = False
    """The command is no agent itself, and has started one."""
    shows_agent_output: bool = False
    usage: Mapping[str, Any] = field(default_factory=dict)
    """The attempt's fields that its agent tells."""
    echo: Echo | None = None
    """That of stdout, which may be holding the output back in case a retry replaces it."""
    ended_for: Diagnosis | None = None
    """The limit at which Nexus ended it."""
    was_stopped: bool = False
    """A signal had asked Nexus to stop by the time it ended."""
    could_not_resume: bool = False
    lasting_change: str | None = None
    """After a failure: what the command has done that a restart would repeat."""
    work: Work | None = None
    """What it has done to the checkout. After a success, with all the stage's earlier attempts."""
    changed_tests: Sequence[str] = ()

    @property
    def files_changed(self) -> int:
        return len(self.work.paths) if self.work else 0

    @property
    def is_agents_outcome(self) -> bool:
        """A script can fail for its own reasons, after its agent has succeeded."""
        return not self.is_script or bool(self.summary and self.summary.error)

    @property
    def status(self) -> Status:
        return "failed" if self.diagnosis else "cancelled" if self.verdict else "succeeded"

    @property
    def diagnosis(self) -> Diagnosis | None:
        return self.verdict.diagnosis if isinstance(self.verdict, Failure) else None

    @property
    def output(self) -> str:
        return f"{self.stdout.text}\n{self.stderr.text}".strip()


def last_call(results: Sequence[AttemptResult]) -> Sequence[AttemptResult]:
    """The latest attempt that is not a check, with those that it retried."""
    work = [each for each in results if not each.start.is_check]
    return work[-work[-1].start.number :]


def denied_tools(results: Sequence[AttemptResult]) -> list[str]:
    """Those denied in the latest call, since it last began a session."""
    denied: list[str] = []
    for each in last_call(results):
        earlier = denied if each.start.resumption else []
        denied = earlier + (each.summary.denied_tools if each.summary else [])
    return list(dict.fromkeys(denied))


def spent_usd(results: Sequence[AttemptResult]) -> float | None:
    """The cost of all attempts whose cost is known."""
    costs = [each.usage["cost_usd"] for each in results if "cost_usd" in each.usage]
    return math.fsum(costs) if costs else None


def first_cause(results: Sequence[AttemptResult]) -> AttemptResult | None:
    """The failure before the last, if the last only tripped over what that left behind."""
    last = results[-1]
    if last.start.number == 1 or last.start.resumption or not (found := last.diagnosis):
        return None
    has_leftovers = results[-2].files_changed or _ALREADY_THERE.search(found.cause)
    is_read = found.error_class in _LEFTOVER_CLASSES and not found.rule.startswith(OWN_RULE)
    return results[-2] if has_leftovers and is_read else None


@dataclass(frozen=True)
class StageResult:
    attempts: Sequence[AttemptResult]
    """In order, with the checks among them."""
    decision: Decision | None = None
    """What followed the last failure: `skip` if the stage was optional, else `abort`."""
    stop: signal.Signals | None = None
    """The signal that asked Nexus to stop."""
    worktree: Checkout | None = None
    """The one that its agent moved to, where the work then lies."""

    @property
    def last(self) -> AttemptResult:
        """The last attempt at the work, as opposed to a check of it."""
        return last_call(self.attempts)[-1]

    @property
    def status(self) -> Status:
        status = self.attempts[-1].status
        if self.stop and status != "succeeded":
            return "cancelled" if self.stop == signal.SIGINT else "failed"
        return status

    @property
    def exit_code(self) -> int:
        """What a shell should be told."""
        final = self.attempts[-1]
        if self.stop and self.status != "succeeded":
            # The command's own code, unless the signal came between two attempts.
            return final.exit.code if final.was_stopped else SIGNALLED + self.stop
        is_own = not final.start.is_check or final.exit.timed_out
        return (is_own and final.exit.code) or int(self.status != "succeeded")

    @property
    def diagnosis(self) -> Diagnosis | None:
        """Why the stage failed: the first cause, if a retry only failed on its leftovers."""
        return (first_cause(self.attempts) or self.attempts[-1]).diagnosis

    @property
    def verified(self) -> bool | None:
        if self.status == "succeeded":
            is_honest = DOUBTS_DESPITE_A_CHECK.isdisjoint(self.doubts())
            return is_honest if self.attempts[-1].start.is_check else None
        rules = {each.diagnosis.rule for each in self.attempts if each.diagnosis}
        return False if self.status == "failed" and rules & {FAILED_CHECK, NO_CHANGES} else None

    @property
    def was_interrupted(self) -> bool:
        """Whether Ctrl-C ended it, and not an exit that the command chose."""
        exit = self.attempts[-1].exit
        return self.exit_code == SIGNALLED + signal.SIGINT and (
            exit.by_signal == signal.SIGINT or exit.code != self.exit_code
        )

    @property
    def is_doubtful(self) -> bool:
        return bool(self.doubts()) and not self.verified

    def doubts(self) -> dict[Doubt, str]:
        if self.status != "succeeded":
            return {}
        summary = self.last.summary or AgentSummary()
        # A resumed session may rightly end without a tool call that works.
        steps = Steps(s for each in self.attempts if each.summary for s in each.summary.steps)
        doubts = replace(summary, denied_tools=denied_tools(self.attempts)).doubts()
        if "tools_failed" not in replace(summary, steps=steps).doubts():
            doubts.pop("tools_failed", None)
        if changed := self.last.changed_tests:
            more = f" and {len(changed) - _NAMED_FILES} more" * (len(changed) > _NAMED_FILES)
            named = printable(", ".join(changed[:_NAMED_FILES]))
            doubts["tests_changed"] = f"tests were changed or switched off, in {named}{more}"
        return doubts

    def remarks(self) -> Iterator[str]:
        """What a user should know, beyond the cause of a failure."""
        yield from (f"warning: {words}" for words in self.doubts().values())
        if not (diagnosis := self.diagnosis) or self.status != "failed":
            return
        final, reason = self.attempts[-1], self.decision and self.decision.reason
        if first_cause(self.attempts) and final.diagnosis:
            yield f"the retry then failed on what was left behind: {final.diagnosis.cause}"
        elif (final.start.is_check or diagnosis.rule == NO_CHANGES) and reason:
            yield f"no further round, as {reason}"
        elif (diagnosis.retryable or final.exit.timed_out) and reason:
            yield f"not tried again, as {reason}"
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
    tests = {path for r in results if r.status == "succeeded" for path in r.last.changed_tests}
    return fields | {
        "verified": all(checked) if checked else None,
        "warnings": list(dict.fromkeys(doubts)) if fields or doubts else None,
        "changed_tests": sorted(tests)[:MAX_PATHS] or None,
    }


def pull_request_of(results: Sequence[StageResult], repo: str | None) -> str | None:
    """The address of one that the run has opened."""
    attempts = [each for result in results for each in result.attempts if not each.start.is_check]
    told = (each.summary.pull_request for each in reversed(attempts) if each.summary)
    printed = (opened_pull_request(each.output, repo) for each in reversed(attempts))
    return next(filter(None, chain(told, printed)), None)


def run_cost(results: Sequence[StageResult]) -> dict[str, Any]:
    """The cost of these stages, for a card that is written without the server."""
    attempts = [each for result in results for each in result.attempts]
    is_estimated = any(each.usage.get("cost_estimated") for each in attempts)
    unpriced = (a.usage.get("input_tokens") and "cost_usd" not in a.usage for a in attempts)
    is_partial = any(unpriced) or any(each.usage.get("cost_partial") for each in attempts)
    return {
        "cost_usd": spent_usd(attempts),
        "cost_estimated": is_estimated,
        "cost_partial": is_partial,
    }
