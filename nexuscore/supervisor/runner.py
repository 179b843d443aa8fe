"""Run a command as a stage of a run, with retries."""

import math
import os
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from nexuscore.agents.report import usage_fields
from nexuscore.agents.summary import AgentSummary
from nexuscore.core.errors import SandboxExecutionError, SandboxSecurityError
from nexuscore.core.retry.events import AttemptEnd, AttemptId
from nexuscore.core.retry.loop import RETRIED_ALREADY, RetryLoop, is_nested
from nexuscore.core.retry.policy import NO_POLICY, Failure, ProjectPolicy, why_not_retryable
from nexuscore.diagnosis import Rule
from nexuscore.git.checkout import Checkout
from nexuscore.process.echo import Echo
from nexuscore.process.run import SIGNALLED, Command
from nexuscore.process.signals import Signals
from nexuscore.process.stdin import Stdin
from nexuscore.redaction import Redactor
from nexuscore.reporting.recorder import Recorder
from nexuscore.reporting.stage import AttemptDetails, StageObserver
from nexuscore.supervisor.attempt import AttemptResult, AttemptRunner
from nexuscore.supervisor.checks import CheckedStage
from nexuscore.supervisor.restart import RestartCheck
from nexuscore.supervisor.result import StageResult
from nexuscore.supervisor.resume import got_somewhere, prompt_after, resumed
from nexuscore.supervisor.stage import Resumption, Stage
from nexuscore.taxonomy import LOCAL_CLASSES, Action

# A longer wait is announced with the time at which it ends.
_SHORT_WAIT_S = 60


@dataclass(frozen=True)
class StageRunner:
    """Runs the stages of one run. `say` gets lines for the user."""

    recorder: Recorder
    signals: Signals
    rules: Sequence[Rule] = ()
    say: Callable[[str], object] = lambda line: None
    policy: ProjectPolicy = NO_POLICY

    def run(self, stage: Stage) -> StageResult:
        if not stage.ignores_policy:
            limits = self.policy.unless_chosen(stage.chosen_delay)
            stage = replace(stage, policy=limits.applied_to(stage.policy))
        if stage.checks:
            return CheckedStage(stage, self._run, self.signals, self.say, self.own_folders).run()
        return self._run(stage, 0)

    def _run(self, stage: Stage, spent_usd: float) -> StageResult:
        return _StageRun(self, stage, spent_usd).run()

    @property
    def own_folders(self) -> list[Path]:
        return [self.recorder.evidence.root] if self.recorder.evidence else []


class _StageRun:
    def __init__(self, runner: StageRunner, stage: Stage, spent_usd: float) -> None:
        self._runner = runner
        self._stage = stage
        self._spent_before_usd = spent_usd
        self._resumption = stage.resumption
        """The session that the next attempt continues."""
        self._was_resumed = False
        self._denied: list[str] = []
        secrets = Redactor.from_environment(*(c.env for c in stage.commands))
        self._attempt_runner = AttemptRunner(stage, runner.signals, runner.rules, secrets)
        self._usages: list[dict[str, Any]] = []
        self._restart: RestartCheck | None = None
        self._earlier: AttemptEnd[AttemptResult] | None = None
        """The failure that the attempt under way is a retry of."""
        self._replaced: Echo | None = None
        self._was_running_at_stop = False

    def run(self) -> StageResult:
        stage, signals = self._stage, self._runner.signals
        commands = map(self._attempt_runner.shown, stage.commands)
        self._recording = StageObserver(
            self._runner.recorder,
            stage.name,
            kind=stage.kind,
            alternatives=[AttemptDetails(command=shown, model=stage.model) for shown in commands],
            describe=self._describe,
        )
        loop = RetryLoop(
            stage.policy,
            judge=lambda result: result.verdict,
            optional=stage.optional,
            observers=[self._recording, self],
            stop=signals.loop_stop,
        )
        ended = loop.run([self._attempt] * len(stage.commands))
        last, status = ended.result(), ended.status
        if last.echo and not stage.checks:
            with suppress(OSError):
                last.echo.release(signals)
        code = last.exit.code or int(status != "succeeded")
        if signals.stop and status != "succeeded":
            status = "cancelled" if signals.stop == signal.SIGINT else "failed"
            # The command's own code, unless the signal came between two attempts.
            code = last.exit.code if self._was_running_at_stop else SIGNALLED + signals.stop
        first = self._first_cause(ended)
        costs = [usage["cost_usd"] for usage in self._usages if "cost_usd" in usage]
        return StageResult(
            status,
            code,
            last,
            (first or ended).diagnosis,
            ended.decision,
            cost_usd=sum(costs) if costs else None,
            cost_estimated=any(usage.get("cost_estimated") for usage in self._usages),
            follow_on=ended.diagnosis if first else None,
            denied_tools=list(dict.fromkeys(self._denied)),
        )

    def attempt_started(self, attempt: AttemptId) -> None:
        pass

    def attempt_ended(self, ended: AttemptEnd[AttemptResult]) -> None:
        if not (ended.value and ended.diagnosis and ended.decision):
            return
        if ended.decision.action == "abort" and ended.was_retried and is_nested():
            self._runner.say(RETRIED_ALREADY)
        if ended.decision.continues:
            retrying = ended.decision.action == "retry"
            self._earlier = ended if retrying else None
            self._replaced = ended.value.echo
            self._resumption = self._resumption if retrying else None
            what = f"attempt {ended.attempt.number} failed ({ended.diagnosis.error_class})"
            then = self._retry_notice(ended.decision.wait_s) if retrying else "failing over"
            self._runner.say(f"{what}, {then}: {ended.diagnosis.cause}")

    def _retry_notice(self, wait_s: float) -> str:
        notice = f"{'resuming' if self._resumption else 'retrying'} in {wait_s:.1f} s"
        if wait_s > _SHORT_WAIT_S or self._stage.policy.wait_for_reset:
            until = time.strftime("%a %H:%M:%S %Z", time.localtime(time.time() + wait_s))
            notice += f" (waiting until {until})"
        if self._restart and not self._resumption:
            self._restart.count_changes()
            if count := self._restart.files_changed:
                return f"{notice}, on {count} changed file{'s' * (count > 1)}"
        return notice

    def _attempt(self, attempt: AttemptId) -> AttemptResult:
        stage, recorder = self._stage, self._runner.recorder
        command = stage.commands[attempt.alternative]
        if attempt.number == 1 and stage.may_retry:
            checkout = (None if attempt.alternative else stage.checkout) or Checkout(command.cwd)
            self._restart = RestartCheck(checkout, self._runner.own_folders)
        if self._replaced:
            self._replaced.discard()
        ours = {"NEXUS_RUN_ID": recorder.run_id, "NEXUS_ATTEMPT": str(attempt.number)}
        env = {**(os.environ if command.env is None else command.env), **ours}
        result = self._resume_or_start(replace(command, env=env))
        self._was_running_at_stop = bool(self._runner.signals.stop)
        summary, redact = result.summary, self._attempt_runner.redact
        self._usages.append(usage_fields(summary, redact, stage.model) if summary else {})
        self._denied = self._denied * self._was_resumed + (summary.denied_tools if summary else [])
        if stage.max_cost_usd is not None and "cost_usd" not in self._usages[-1]:
            self._runner.say("warning: this attempt showed no cost, so --max-cost did not apply")
        return self._with_next_step(replace(result, command=command))

    def _resume_or_start(self, command: Command) -> AttemptResult:
        resuming = self._resumption and resumed(command, *self._resumption)
        self._was_resumed = bool(resuming)
        if not resuming:
            return self._run(command, self._stage.stdin)
        result = self._run(resuming, Stdin())
        failure, earlier = result.verdict, self._earlier and self._earlier.diagnosis
        never_began = not (result.summary and result.summary.steps) and not result.exit.timed_out
        if not (isinstance(failure, Failure) and never_began and earlier and self._restart):
            return result
        if failure.diagnosis.error_class not in LOCAL_CLASSES or self._runner.signals.stop:
            return result
        self._runner.say(f"warning: could not resume the session: {failure.diagnosis.cause}")
        self._resumption, self._was_resumed = None, False
        if obstacle := self._restart.obstacle():
            first = replace(earlier, stream=None, line=None)
            return replace(result, verdict=Failure(first, obstacle=obstacle))
        if result.echo:
            result.echo.discard()
        self._restart.count_changes()
        self._runner.say(
            "starting again" + ", on changed files" * bool(self._restart.files_changed)
        )
        return self._run(command, self._stage.stdin)

    def _run(self, command: Command, stdin: Stdin) -> AttemptResult:
        return self._attempt_runner.attempt(command, stdin, self._spent_usd(), self._report)

    def _report(self, summary: AgentSummary) -> None:
        usage = usage_fields(summary, self._attempt_runner.redact, self._stage.model, priced=False)
        details = AttemptDetails(usage=usage, resumed=self._was_resumed or None)
        self._recording.attempt_progressed(details)

    def _spent_usd(self) -> float:
        return self._spent_before_usd + math.fsum(each.get("cost_usd", 0) for each in self._usages)

    def _with_next_step(self, result: AttemptResult) -> AttemptResult:
        """Choose between resuming, starting again and stopping, should a retry follow."""
        failure, stage, summary = result.verdict, self._stage, result.summary
        if not (isinstance(failure, Failure) and self._restart):
            return result
        if failure.obstacle or why_not_retryable(failure, stage.policy):
            return result
        if stage.max_cost_usd is not None and self._spent_usd() >= stage.max_cost_usd:
            return replace(result, verdict=replace(failure, obstacle="the cost limit is reached"))
        if stage.retry_mode != "auto":
            return result
        if summary and summary.is_rewound:
            self._resumption = None
        elif summary and summary.session_id and got_somewhere(summary):
            resumption = Resumption(summary.session_id, prompt_after(failure.diagnosis))
            self._resumption = resumption if resumed(result.command, *resumption) else None
        self._restart.note_output(f"{result.stdout.text}\n{result.stderr.text}")
        obstacle = None if self._resumption else self._restart.obstacle()
        return replace(result, verdict=replace(failure, obstacle=obstacle))

    def _first_cause(self, ended: AttemptEnd[AttemptResult]) -> AttemptEnd[AttemptResult] | None:
        """The earlier failure, if this retry of it only tripped over what it left behind."""
        earlier, restart = self._earlier, self._restart
        if not (earlier and restart and ended.diagnosis) or earlier.attempt == ended.attempt:
            return None
        is_ours = ended.diagnosis.rule.startswith("runner.") or self._was_resumed
        return earlier if not is_ours and restart.tripped_over_leftovers(ended.diagnosis) else None

    def _describe(self, ended: AttemptEnd[AttemptResult]) -> AttemptDetails:
        if not (result := ended.value):
            return AttemptDetails()
        error_class = ended.diagnosis and ended.diagnosis.error_class
        expected = self._stage.expect_failure and error_class == SandboxExecutionError.error_class
        has_fallback = self._stage.has_fallback and not self._runner.signals.stop
        first = self._first_cause(ended)
        return AttemptDetails(
            caused_by=first.attempt.number if first else None,
            resumed=self._was_resumed or None,
            status="expected_failure" if expected else None,
            action=recorded_action(ended, has_fallback=has_fallback),
            exit_code=result.exit.code,
            logs=result.logs,
            usage=self._usages[-1],
        )


def recorded_action(ended: AttemptEnd[Any], *, has_fallback: bool) -> Action | None:
    """Giving up is a failover where the caller goes on, which it never does after a violation."""
    if not (ended.decision and ended.diagnosis):
        return None
    goes_on = has_fallback and ended.diagnosis.error_class != SandboxSecurityError.error_class
    return "failover" if goes_on and ended.decision.action == "abort" else ended.decision.action
