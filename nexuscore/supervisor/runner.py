"""Runs a command as a stage of a run, with retries, evidence and reporting.

with Signals().catching() as signals:
    runner = StageRunner(recorder, EvidenceFolder(None, task=task, run_id=run_id), signals)
    result = runner.run(Stage(commands=[Command(["pytest"])], kind="sandbox"))
    recorder.finish(result.status)
"""

import os
import signal
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Literal

from nexuscore.core.diagnosis import Diagnosis, Rule
from nexuscore.core.errors import SandboxExecutionError, SandboxSecurityError
from nexuscore.core.retry.events import Ended, Observer, Try
from nexuscore.core.retry.loop import RETRIED_ALREADY, RetryLoop, is_nested
from nexuscore.core.retry.policy import Decision
from nexuscore.core.taxonomy import Action
from nexuscore.evidence.folder import EvidenceFolder
from nexuscore.evidence.truncate import cut
from nexuscore.process.run import SIGNALLED, Command
from nexuscore.process.signals import Signals
from nexuscore.redaction import environment_secrets, redact_json, redact_sensitive_text
from nexuscore.reporting.recorder import Recorder
from nexuscore.reporting.stage import Fields, StageObserver
from nexuscore.reporting.wire import Log
from nexuscore.supervisor.attempt import Attempted, Attempter
from nexuscore.supervisor.stage import Stage
from nexuscore.supervisor.usage import main_model, usage_fields

_FACTS = ("command", "model", "exit_code", "action")
_ERROR_FACTS = ("class", "message", "rule", "stream", "line")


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

    @property
    def agent_fields(self) -> dict[str, Any]:
        """The run's fields that a known agent told of itself."""
        if not (account := self.last.account):
            return {}
        agent = {"agent": self.last.agent, "agent_version": account.version}
        return agent | {"model": main_model(account)}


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

    def keep_evidence(self, fields: Fields, known_secrets: Sequence[str]) -> bool:
        """Write an attempt to the evidence folder if it failed, and say whether that was done."""
        if not (self.evidence and "error" in fields):
            return False
        facts = {name: fields[name] for name in _FACTS if name in fields}
        facts["finished_at"] = fields["finished_at"].isoformat()
        facts["error"] = {name: fields["error"][name] for name in _ERROR_FACTS}
        place = (fields["stage"], fields["call"], fields["number"])
        logs = [_storable(log, known_secrets) for log in fields.get("logs", ())]
        try:
            self.evidence.keep(*place, logs, redact_json(facts, known_secrets=known_secrets))
        except OSError as error:
            self.say(f"could not keep evidence in {self.evidence.shown}: {error.strerror or error}")
            return False
        return True


class _StageRun:
    def __init__(self, runner: StageRunner, stage: Stage) -> None:
        self._runner = runner
        self._stage = stage
        secrets = secrets_around(stage.commands, runner.known_secrets)
        self._attempter = Attempter(stage, runner.signals, runner.rules, secrets)
        self._reporter = StageObserver(
            runner.recorder,
            stage.name,
            kind=stage.kind,
            alternatives=[
                {"command": self._attempter.shown(c), "model": stage.model} for c in stage.commands
            ],
            describe=self._describe,
            then=self._keep_evidence,
        )
        self._retried: set[str] = set()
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
        pass

    def attempt_ended(self, ended: Ended[Attempted]) -> None:
        if not (ended.value and ended.diagnosis and ended.decision):
            return
        was_retried = ended.diagnosis.error_class in self._retried
        if ended.decision.action == "retry":
            self._retried.add(ended.diagnosis.error_class)
        elif ended.decision.action == "abort" and was_retried and is_nested():
            self._runner.say(RETRIED_ALREADY)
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
        error_class = ended.diagnosis and ended.diagnosis.error_class
        expected = self._stage.expect_failure and error_class == SandboxExecutionError.error_class
        has_sequel = self._stage.has_sequel and not self._runner.signals.stop
        return {
            "status": "expected_failure" if expected else None,
            "action": recorded_action(ended, has_sequel=has_sequel),
            "exit_code": attempted.exit.code,
            "logs": attempted.logs,
            **usage,
        }

    def _keep_evidence(self, fields: Fields) -> None:
        self._has_evidence |= self._runner.keep_evidence(fields, self._attempter.known_secrets)


def recorded_action(ended: Ended[Any], *, has_sequel: bool) -> Action | None:
    """Giving up is a failover where the caller goes on, which it never does after a violation."""
    if not (ended.decision and ended.diagnosis):
        return None
    goes_on = has_sequel and ended.diagnosis.error_class != SandboxSecurityError.error_class
    return "failover" if goes_on and ended.decision.action == "abort" else ended.decision.action


def _storable(log: Log | Mapping[str, str], known_secrets: Sequence[str]) -> Log:
    """A process's logs are ready. An exception's traceback and a model's answer are raw."""
    if isinstance(log, Log):
        return log
    short = cut(redact_sensitive_text(log["text"], known_secrets=known_secrets))
    size = len(log["text"].encode(errors="replace"))
    stored = {"text": short.text, "truncated": short.truncated, "original_bytes": size}
    return Log.model_validate({**log, **stored})


def secrets_around(commands: Sequence[Command] = (), known: Sequence[str] = ()) -> list[str]:
    """The `known` secrets, and those in our environment and the commands'."""
    environments = [os.environ, *(command.env for command in commands if command.env)]
    found = chain.from_iterable(map(environment_secrets, environments))
    token = os.environ.get("NEXUS_TOKEN", "").strip()
    return sorted({*known, *found, token} - {""})
