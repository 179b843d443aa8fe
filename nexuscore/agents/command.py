"""Runs a command as a stage of a run, with retries, evidence and reporting.

with Signals().catching() as signals:
    runner = StageRunner(recorder, EvidenceFolder(None, task=task, run_id=run_id), signals)
    result = runner.run(Stage(commands=[Command(["pytest"])], kind="sandbox"))
    recorder.finish(result.status)
"""

import os
import shlex
import signal
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import chain
from typing import Any, Literal

from nexuscore.agents.command_attempt import Attempted, Attempter
from nexuscore.agents.command_stage import Stage
from nexuscore.agents.command_usage import usage_fields
from nexuscore.core.diagnosis import Diagnosis, Rule
from nexuscore.core.policy import Decision
from nexuscore.core.retry_events import Ended, Observer, Try
from nexuscore.core.retry_loop import RetryLoop
from nexuscore.evidence.folder import EvidenceFolder
from nexuscore.evidence.process import SIGNALLED, Command
from nexuscore.evidence.redaction import environment_secrets
from nexuscore.evidence.signals import Signals
from nexuscore.reporting.recorder import Recorder
from nexuscore.reporting.stage import StageObserver


@dataclass(frozen=True)
class StageResult:
    status: Literal["succeeded", "failed", "cancelled"]
    exit_code: int
    """What a shell should be told: never 0 unless the stage succeeded."""
    last: Attempted
    diagnosis: Diagnosis | None
    decision: Decision | None
    """What followed the last failure: `skip` if the stage was optional, else `abort`."""
    has_evidence: bool
    cost_usd: float | None = None
    """Of all attempts whose cost is known."""
    cost_estimated: bool = False


@dataclass(frozen=True)
class StageRunner:
    """Runs the stages of one run. `say` gets lines for the user; `observers` hear each attempt."""

    recorder: Recorder
    evidence: EvidenceFolder | None
    signals: Signals
    rules: Sequence[Rule] = ()
    known_secrets: Sequence[str] = ()
    say: Callable[[str], object] = lambda line: None
    observers: Sequence[Observer] = ()

    def run(self, stage: Stage) -> StageResult:
        return _StageRun(self, stage).run()


class _StageRun:
    def __init__(self, runner: StageRunner, stage: Stage) -> None:
        self._runner = runner
        self._stage = stage
        self._attempter = Attempter(stage, runner.signals, runner.rules, _secrets(runner, stage))
        self._reporter = StageObserver(
            runner.recorder,
            stage.name,
            kind=stage.kind,
            alternatives=[
                {"command": self._shown(c), "model": stage.model} for c in stage.commands
            ],
            describe=self._describe,
        )
        self._first_call = 0
        self._has_evidence = False
        self._usages: list[dict[str, Any]] = []

    def run(self) -> StageResult:
        stage, signals = self._stage, self._runner.signals
        loop = RetryLoop(
            stage.policy,
            judge=lambda attempted: attempted.verdict,
            optional=stage.optional,
            observers=[self._reporter, self, *self._runner.observers],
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
            self._has_evidence,
            cost_usd=sum(costs) if costs else None,
            cost_estimated=any(usage.get("cost_estimated") for usage in self._usages),
        )

    def attempt_started(self, attempt: Try) -> None:
        self._first_call = self._first_call or self._reporter.call

    def attempt_ended(self, ended: Ended[Attempted]) -> None:
        if not (ended.value and ended.diagnosis and ended.decision):
            return
        self._keep_evidence(ended.attempt, ended.value, ended.diagnosis, ended.decision)
        if ended.decision.action in ("retry", "failover"):
            retrying = ended.decision.action == "retry"
            sequel = f"retrying in {ended.decision.wait_s:.1f} s" if retrying else "failing over"
            what = f"attempt {ended.attempt.number} failed ({ended.diagnosis.error_class})"
            self._runner.say(f"{what}, {sequel}: {ended.diagnosis.cause}")

    def _attempt(self, attempt: Try) -> Attempted:
        command = self._stage.commands[attempt.alternative]
        ours = {"NEXUS_RUN_ID": self._runner.recorder.run_id, "NEXUS_ATTEMPT": str(attempt.number)}
        env = {**(os.environ if command.env is None else command.env), **ours}
        return self._attempter.attempt(replace(command, env=env))

    def _describe(self, ended: Ended[Attempted]) -> dict[str, Any]:
        if not (attempted := ended.value):
            return {}
        usage = usage_fields(attempted.account, self._stage.model) if attempted.account else {}
        self._usages.append(usage)
        expected = self._stage.expect_failure and ended.status == "failed"
        return {
            "status": "expected_failure" if expected else None,
            "exit_code": attempted.exit.code,
            "logs": attempted.logs,
            **usage,
        }

    def _keep_evidence(
        self, attempt: Try, attempted: Attempted, diagnosis: Diagnosis, decision: Decision
    ) -> None:
        if not (folder := self._runner.evidence):
            return
        facts = {
            "command": self._shown(self._stage.commands[attempt.alternative]),
            "finished_at": datetime.now(UTC).isoformat(),
            "exit_code": attempted.exit.code,
            "action": decision.action,
            "error": {"class": diagnosis.error_class, "message": diagnosis.cause}
            | {"rule": diagnosis.rule, "stream": diagnosis.stream, "line": diagnosis.line},
        }
        try:
            call = self._reporter.call
            folder.write(self._stage.name, call, attempt.number, attempted.logs, facts)
            folder.forget(self._stage.name, keep_calls=range(self._first_call, call + 1))
            self._has_evidence = True
        except OSError as error:
            self._runner.say(
                f"could not keep evidence in {folder.shown}: {error.strerror or error}"
            )

    def _shown(self, command: Command) -> str:
        """Each word is redacted before it is quoted, which could disguise a secret, and after."""
        redact = self._attempter.redact
        words = (os.fsencode(word).decode(errors="replace") for word in command.argv)
        return redact(shlex.join(map(redact, words)))


def _secrets(runner: StageRunner, stage: Stage) -> list[str]:
    environments = [os.environ, *(command.env for command in stage.commands if command.env)]
    found = chain.from_iterable(map(environment_secrets, environments))
    token = os.environ.get("NEXUS_TOKEN", "").strip()
    return sorted({*runner.known_secrets, *found, token} - {""})
