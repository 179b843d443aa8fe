"""Run a command as a stage of a run, with retries."""

import os
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Literal

from nexuscore.core.diagnosis import Diagnosis, Rule
from nexuscore.core.errors import SandboxExecutionError, SandboxSecurityError
from nexuscore.core.retry.events import AttemptEnd, AttemptId
from nexuscore.core.retry.loop import RETRIED_ALREADY, STOPPED, RetryLoop, is_nested
from nexuscore.core.retry.policy import Decision, Failure, why_not_retryable
from nexuscore.core.taxonomy import Action
from nexuscore.process.checkout import Checkout
from nexuscore.process.echo import Echo
from nexuscore.process.run import SIGNALLED, Command
from nexuscore.process.signals import Signals
from nexuscore.redaction import environment_secrets
from nexuscore.reporting.recorder import Recorder
from nexuscore.reporting.stage import AttemptDetails, StageObserver
from nexuscore.supervisor.attempt import AttemptResult, AttemptRunner
from nexuscore.supervisor.restart import RestartCheck
from nexuscore.supervisor.stage import Stage
from nexuscore.supervisor.usage import main_model, usage_fields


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

    @property
    def was_interrupted(self) -> bool:
        """Whether Ctrl-C ended it, and not an exit that the command chose."""
        exit = self.last.exit
        return self.exit_code == SIGNALLED + signal.SIGINT and (
            exit.by_signal == signal.SIGINT or exit.code != self.exit_code
        )

    def remarks(self) -> Iterator[str]:
        """What a user should know of a failure, beyond its cause."""
        could_help = (self.diagnosis and self.diagnosis.retryable) or self.last.exit.timed_out
        if self.follow_on:
            yield f"the retry then failed on what was left behind: {self.follow_on.cause}"
        elif could_help and self.decision and self.decision.reason != STOPPED:
            yield f"not tried again, as {self.decision.reason}"

    @property
    def agent_fields(self) -> dict[str, Any]:
        """The run's fields that a known agent told of itself."""
        if not (summary := self.last.summary):
            return {}
        agent = {"agent": self.last.agent, "agent_version": summary.version}
        return agent | {"model": main_model(summary)}


@dataclass(frozen=True)
class StageRunner:
    """Runs the stages of one run. `say` gets lines for the user."""

    recorder: Recorder
    signals: Signals
    rules: Sequence[Rule] = ()
    say: Callable[[str], object] = lambda line: None

    def run(self, stage: Stage) -> StageResult:
        return _StageRun(self, stage).run()


class _StageRun:
    def __init__(self, runner: StageRunner, stage: Stage) -> None:
        self._runner = runner
        self._stage = stage
        secrets = secrets_for(stage.commands)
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
        recording = StageObserver(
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
            observers=[recording, self],
            stop=signals.loop_stop,
        )
        ended = loop.run([self._attempt] * len(stage.commands))
        last, status = ended.result(), ended.status
        if last.echo:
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
            what = f"attempt {ended.attempt.number} failed ({ended.diagnosis.error_class})"
            then = self._retry_notice(ended.decision.wait_s) if retrying else "failing over"
            self._runner.say(f"{what}, {then}: {ended.diagnosis.cause}")

    def _retry_notice(self, wait_s: float) -> str:
        notice = f"retrying in {wait_s:.1f} s"
        if self._restart:
            self._restart.count_changes()
            if count := self._restart.files_changed:
                return f"{notice}, on {count} changed file{'s' * (count > 1)}"
        return notice

    def _attempt(self, attempt: AttemptId) -> AttemptResult:
        stage, recorder = self._stage, self._runner.recorder
        command = stage.commands[attempt.alternative]
        if attempt.number == 1 and stage.may_retry:
            checkout = (None if attempt.alternative else stage.checkout) or Checkout(command.cwd)
            self._restart = RestartCheck(
                checkout, [recorder.evidence.root] if recorder.evidence else []
            )
        if self._replaced:
            self._replaced.discard()
        ours = {"NEXUS_RUN_ID": recorder.run_id, "NEXUS_ATTEMPT": str(attempt.number)}
        env = {**(os.environ if command.env is None else command.env), **ours}
        result = self._attempt_runner.attempt(replace(command, env=env))
        self._was_running_at_stop = bool(self._runner.signals.stop)
        self._usages.append(usage_fields(result.summary, stage.model) if result.summary else {})
        return self._with_obstacle(result)

    def _with_obstacle(self, result: AttemptResult) -> AttemptResult:
        failure, stage = result.verdict, self._stage
        if not (isinstance(failure, Failure) and self._restart and stage.retry_mode == "auto"):
            return result
        if failure.obstacle or why_not_retryable(failure, stage.policy):
            return result
        obstacle = self._restart.obstacle(f"{result.stdout.text}\n{result.stderr.text}")
        return replace(result, verdict=replace(failure, obstacle=obstacle))

    def _first_cause(self, ended: AttemptEnd[AttemptResult]) -> AttemptEnd[AttemptResult] | None:
        """The earlier failure, if this retry of it only tripped over what it left behind."""
        earlier, restart = self._earlier, self._restart
        if not (earlier and restart and ended.diagnosis) or earlier.attempt == ended.attempt:
            return None
        is_ours = ended.diagnosis.rule.startswith("runner.")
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


def secrets_for(commands: Sequence[Command] = ()) -> list[str]:
    """The secrets in our environment and the commands'."""
    environments = [os.environ, *(command.env for command in commands if command.env)]
    found = chain.from_iterable(map(environment_secrets, environments))
    token = os.environ.get("NEXUS_TOKEN", "").strip()
    return sorted({*found, token} - {""})
