"""Check that a command did its work, and hand a failed check back to the agent."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from nexuscore.agents.listener import NONE
from nexuscore.core.retry.policy import RetryPolicy
from nexuscore.diagnosis import Diagnosis
from nexuscore.git.checkout import Checkout
from nexuscore.process.run import Command
from nexuscore.process.signals import Signals
from nexuscore.supervisor.attempt import AttemptResult
from nexuscore.supervisor.result import StageResult
from nexuscore.supervisor.resume import prompt_after_check
from nexuscore.supervisor.stage import Resumption, Stage

VERIFY_STAGE = "verify"
_NO_CHANGES = "runner.no_changes"


@dataclass
class CheckedStage:
    """Runs a stage and its checks. `run_stage` also takes what the run has cost so far."""

    stage: Stage
    run_stage: Callable[[Stage, float], StageResult]
    signals: Signals
    say: Callable[[str], object]
    ignoring: Sequence[Path] = ()

    def __post_init__(self) -> None:
        self._checkout = self.stage.checkout or Checkout(self.stage.commands[0].cwd)
        self._rounds: list[StageResult] = []

    def run(self) -> StageResult:
        checks = self.stage.checks
        stage = replace(self.stage, checkout=self._checkout, veto=self._if_unchanged)
        for number in count(1):
            self._rounds.append(work := self.run_stage(stage, self._spent_usd() or 0))
            result, output = self._checked(work, is_last=number > checks.rounds)
            is_open = output is not None and number <= checks.rounds and not self.signals.stop
            if not (is_open and result.diagnosis and (session := self._session(work))):
                break
            cause = result.diagnosis.cause
            self.say(f"the check failed, resuming (round {number} of {checks.rounds}): {cause}")
            if work.last.echo:
                work.last.echo.discard()
            resumption = Resumption(session, prompt_after_check(cause, output or ""))
            stage = replace(
                stage, commands=[work.last.command], resumption=resumption, checkout=None
            )
        if work.last.echo:
            with suppress(OSError):
                work.last.echo.release(self.signals)
        has_failed_check = len(self._rounds) > 1 and result.status == "failed"
        return replace(
            result,
            verified=False if has_failed_check else result.verified,
            cost_usd=self._spent_usd(),
            cost_estimated=any(each.cost_estimated for each in self._rounds),
        )

    def _checked(self, work: StageResult, *, is_last: bool) -> tuple[StageResult, str | None]:
        """The stage's result after its check, and the check's output if that failed."""
        if work.diagnosis and work.diagnosis.rule == _NO_CHANGES:
            return replace(work, verified=False), ""
        if work.status != "succeeded" or not (verify := self.stage.checks.verify):
            return work, None
        check = self.run_stage(self._verify_stage(verify, work, is_last=is_last), 0)
        if check.status == "succeeded":
            return replace(work, verified=True), None
        failed = replace(
            work, status=check.status, diagnosis=check.diagnosis, decision=check.decision
        )
        if self.signals.stop:
            return replace(failed, exit_code=check.exit_code, last=check.last), None
        output = f"{check.last.stdout.text}\n{check.last.stderr.text}".strip()
        return replace(failed, exit_code=1, verified=False), output

    def _verify_stage(self, verify: Command, work: StageResult, *, is_last: bool) -> Stage:
        command = self.stage.commands[0]
        # The check runs code that the agent wrote.
        env = {n: v for n, v in (command.env or os.environ).items() if n != "NEXUS_TOKEN"}
        error_class = self._class_of_failure(work.denied_tools)
        return Stage(
            commands=[replace(verify, cwd=command.cwd, env=env)],
            name=VERIFY_STAGE,
            kind="sandbox",
            policy=RetryPolicy(max_retries=0),
            is_check=True,
            optional=self.stage.optional and is_last,
            has_fallback=not is_last,
            echo=self.stage.echo,
            agent=NONE,
            amend=lambda found: replace(
                found, error_class=error_class, rule="runner.verify", retry_after_s=None
            ),
        )

    def _if_unchanged(self, result: AttemptResult) -> Diagnosis | None:
        if not self.stage.checks.expect_changes or self._files_changed():
            return None
        denied = result.summary.denied_tools if result.summary else []
        cause = "No file was changed" + f"; the agent was denied {', '.join(denied)}" * bool(denied)
        return Diagnosis(self._class_of_failure(denied), cause, _NO_CHANGES)

    def _class_of_failure(self, denied_tools: Sequence[str]) -> str:
        """Good runs have denials too. They explain a failure only if nothing got changed."""
        return "tool_denied" if denied_tools and not self._files_changed() else "not_done"

    def _files_changed(self) -> int | None:
        return self._checkout.files_changed(ignoring=self.ignoring)

    def _spent_usd(self) -> float | None:
        costs = [each.cost_usd for each in self._rounds if each.cost_usd is not None]
        return sum(costs) if costs else None

    def _session(self, work: StageResult) -> str | None:
        """The session for another round, or None after saying why there is none."""
        limit, summary = self.stage.max_cost_usd, work.last.summary
        if limit is not None and (self._spent_usd() or 0) >= limit:
            self.say("no further round, as the cost limit is reached")
        elif not (summary and summary.session_id):
            self.say("no further round, as the agent's session was not found")
        else:
            return summary.session_id
        return None
