"""Run a command as a stage of a run, with retries."""

import os
import signal
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Literal

from nexuscore.core.diagnosis import Diagnosis, Rule
from nexuscore.core.errors import SandboxExecutionError, SandboxSecurityError
from nexuscore.core.retry.events import AttemptEnd, AttemptId
from nexuscore.core.retry.loop import RETRIED_ALREADY, RetryLoop, is_nested
from nexuscore.core.retry.policy import Decision
from nexuscore.core.taxonomy import Action
from nexuscore.process.run import SIGNALLED, Command
from nexuscore.process.signals import Signals
from nexuscore.redaction import environment_secrets
from nexuscore.reporting.recorder import Recorder
from nexuscore.reporting.stage import AttemptDetails, StageObserver
from nexuscore.supervisor.attempt import AttemptResult, AttemptRunner
from nexuscore.supervisor.stage import Stage
from nexuscore.supervisor.usage import main_model, usage_fields


@dataclass(frozen=True)
class StageResult:
    status: Literal["succeeded", "failed", "cancelled"]
    exit_code: int
    """What a shell should be told: never 0 unless the stage succeeded."""
    last: AttemptResult
    diagnosis: Diagnosis | None
    decision: Decision | None
    """What followed the last failure: `skip` if the stage was optional, else `abort`."""
    cost_usd: float | None = None
    """Of all attempts whose cost is known."""
    cost_estimated: bool = False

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
        code = last.exit.code or int(status != "succeeded")
        if signals.stop and status != "succeeded":
            status = "cancelled" if signals.stop == signal.SIGINT else "failed"
            code = SIGNALLED + signals.stop
        costs = [usage["cost_usd"] for usage in self._usages if "cost_usd" in usage]
        return StageResult(
            status,
            code,
            last,
            ended.diagnosis,
            ended.decision,
            cost_usd=sum(costs) if costs else None,
            cost_estimated=any(usage.get("cost_estimated") for usage in self._usages),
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
            next_action = (
                f"retrying in {ended.decision.wait_s:.1f} s" if retrying else "failing over"
            )
            what = f"attempt {ended.attempt.number} failed ({ended.diagnosis.error_class})"
            self._runner.say(f"{what}, {next_action}: {ended.diagnosis.cause}")

    def _attempt(self, attempt: AttemptId) -> AttemptResult:
        command = self._stage.commands[attempt.alternative]
        ours = {"NEXUS_RUN_ID": self._runner.recorder.run_id, "NEXUS_ATTEMPT": str(attempt.number)}
        env = {**(os.environ if command.env is None else command.env), **ours}
        result = self._attempt_runner.attempt(replace(command, env=env))
        self._usages.append(
            usage_fields(result.summary, self._stage.model) if result.summary else {}
        )
        return result

    def _describe(self, ended: AttemptEnd[AttemptResult]) -> AttemptDetails:
        if not (result := ended.value):
            return AttemptDetails()
        error_class = ended.diagnosis and ended.diagnosis.error_class
        expected = self._stage.expect_failure and error_class == SandboxExecutionError.error_class
        has_fallback = self._stage.has_fallback and not self._runner.signals.stop
        return AttemptDetails(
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
