"""Run a stage: make an attempt, record it, and do what `next_step` says."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from nexuscore.core.errors import SandboxExecutionError, SandboxSecurityError
from nexuscore.core.retry.events import AttemptEnd, AttemptId
from nexuscore.core.retry.loop import RETRIED_ALREADY, is_nested, next_serial
from nexuscore.core.retry.policy import Failure, jitter_chance, why_not_retryable
from nexuscore.diagnosis import Rule
from nexuscore.git.checkout import Checkout, Work
from nexuscore.redaction import Redactor
from nexuscore.reporting.opening import OpenRun
from nexuscore.reporting.stage import AttemptDetails, StageObserver
from nexuscore.supervisor.attempt import AttemptRunner, shown_command
from nexuscore.supervisor.checks import check_stage, expecting_changes
from nexuscore.supervisor.next_step import NextStep, next_step, why_not_restart
from nexuscore.supervisor.result import (
    AttemptResult,
    StageResult,
    Start,
    first_cause,
    last_call,
    spent_usd,
)
from nexuscore.supervisor.stage import Stage
from nexuscore.supervisor.suite_watch import SuiteWatch
from nexuscore.taxonomy import LOCAL_CLASSES, Action
from nexuscore.text import plural

# A longer wait is announced with the time at which it ends.
_SHORT_WAIT_S = 60


@dataclass(frozen=True)
class StageRunner:
    """Runs the stages of one run."""

    run: OpenRun
    rules: Sequence[Rule] = ()

    def run_stage(self, stage: Stage, checkout: Checkout | None = None) -> StageResult:
        """`checkout` is the working folder's present state, if the caller has already taken it."""
        stage = replace(stage, project_policy=self.run.policy)
        is_reported = self.run.checkout and _is_an_agents(stage)
        if not checkout and (stage.may_retry or stage.options.has_checks or is_reported):
            checkout = Checkout(stage.commands[0].cwd)
        rules = [*self.rules, *stage.policy.classes.rules]
        return _StageRun(self.run, rules, stage, checkout).to_its_end()


@dataclass(frozen=True)
class _Place:
    """A folder in which work is done, and what watches it."""

    cwd: Path
    checkout: Checkout | None
    suite: SuiteWatch | None

    @classmethod
    def of(cls, stage: Stage, cwd: Path, checkout: Checkout | None) -> "_Place":
        check, suite = stage.options.verify or (), None
        if checkout and _is_an_agents(stage):
            suite = SuiteWatch(checkout, cwd, check)
        return cls(cwd, checkout, suite)


class _StageRun:
    def __init__(
        self, run: OpenRun, rules: Sequence[Rule], stage: Stage, checkout: Checkout | None
    ) -> None:
        self._run, self._rules, self._stage, self._checkout = run, rules, stage, checkout
        self._redact = Redactor.from_environment(*(command.env for command in stage.commands))
        self._observer = self._observer_of(stage)
        self._results: list[AttemptResult] = []
        self._start = _Place.of(stage, Path(stage.commands[0].cwd or "."), checkout)
        self._worktrees: dict[str, _Place | None] = {}

    def to_its_end(self) -> StageResult:
        signals, before_call, step = self._run.signals, self._checkout, NextStep(Start())
        while start := step.start:
            if self._results and start.number == 1 and not start.is_check:
                # What an earlier command or round did is no reason to refuse this one a retry.
                before_call = Checkout(self._stage.commands[0].cwd) if self._checkout else None
            step = self._attempt(start, before_call)
            if step.decision and step.decision.action == "retry":
                signals.sleep(step.decision.wait_s)
            if signals.stop and step.decision:
                step = NextStep(None, replace(step.decision, action="abort", reason=""))
        place = self._place_of(last_call(self._results)[-1])
        worktree = None if place is self._start else place.checkout
        result = StageResult(self._results, step.decision, signals.stop, worktree)
        if result.last.echo:
            with suppress(OSError):
                result.last.echo.release(signals)
        if result.is_doubtful:
            self._observer.attempt_doubted()
        return result

    def _attempt(self, start: Start, before_call: Checkout | None) -> NextStep:
        stage, observer, results = self._stage, self._observer, self._results
        count_changes = self._files_changed
        if start.is_check:
            stage = check_stage(stage, results, count_changes, self._folder_to_check())
            observer = self._observer_of(stage)
        elif stage.options.expect_changes:
            stage = expecting_changes(stage, results, count_changes)
        this = AttemptId(0 if start.is_check else start.alternative, start.number, next_serial())
        observer.attempt_started(this)
        result = self._result(stage, this, start, observer, before_call)
        if self._did_not_begin(result):
            result = self._after_failed_resume(result)
            if not why_not_restart(stage, last_call([*results, result])):
                self._run.say("starting again" + ", on changed files" * bool(result.files_changed))
                _discard_output(result)
                start = start._replace(resumption=None)
                result = self._result(stage, this, start, observer, before_call)
        results.append(result)
        step = next_step(self._stage, results, chance=jitter_chance())
        observer.attempt_ended(
            AttemptEnd(this, result.status, result, None, result.diagnosis, step.decision)
        )
        self._announce(step)
        return step

    def _result(
        self,
        stage: Stage,
        this: AttemptId,
        start: Start,
        observer: StageObserver,
        before_call: Checkout | None,
    ) -> AttemptResult:
        if self._results and not start.is_check:
            _discard_output(last_call(self._results)[-1])
        command = stage.commands[this.alternative]
        ours = {"NEXUS_RUN_ID": self._run.recorder.run_id, "NEXUS_ATTEMPT": str(start.number)}
        env = {**(os.environ if command.env is None else command.env), **ours}

        def report(usage: dict[str, Any]) -> None:
            resumed = bool(start.resumption) or None
            observer.attempt_progressed(AttemptDetails(usage=usage, resumed=resumed))

        runner = AttemptRunner(stage, self._run.signals, self._rules, self._redact)
        spent = spent_usd(self._results) or 0
        result = runner.attempt(replace(command, env=env), start, spent, report)
        if stage.options.max_cost and "cost_usd" not in result.usage:
            self._run.say("warning: this attempt showed no cost, so --max-cost did not apply")
        return result if start.is_check else self._with_work(result, before_call)

    def _with_work(self, result: AttemptResult, before_call: Checkout | None) -> AttemptResult:
        """Git is asked only where the answer matters, and before a check can change anything."""
        if result.status == "succeeded" and (place := self._place_of(result)).suite:
            work = self._work(place.checkout)
            return replace(result, work=work, changed_tests=place.suite.changed(work))
        if not (before_call and isinstance(failure := result.verdict, Failure)):
            return result
        if why_not_retryable(failure, self._stage.policy) and not result.start.resumption:
            return result
        change = before_call.lasting_change(result.output)
        return replace(result, lasting_change=change, work=self._work(before_call))

    def _work(self, checkout: Checkout | None) -> Work | None:
        return checkout.work(ignoring=self._run.own_folders) if checkout else None

    def _files_changed(self, result: AttemptResult) -> int | None:
        work = self._work(self._place_of(result).checkout)
        return len(work.paths) if work else None

    def _place_of(self, result: AttemptResult) -> _Place:
        """Where its work lies: with `--worktree`, an agent leaves the folder that it began in."""
        if not (result.summary and (cwd := result.summary.cwd)):
            return self._start
        if cwd not in self._worktrees:
            self._worktrees[cwd] = self._worktree_at(Path(cwd))
        if not (worktree := self._worktrees[cwd]):
            return self._start
        # A script may have brought the work back.
        is_back = result.is_script and (work := self._work(self._checkout)) and work.paths
        return self._start if is_back else worktree

    def _worktree_at(self, cwd: Path) -> _Place | None:
        if not (self._checkout and (other := self._checkout.other_worktree(cwd))):
            return None
        within = os.path.relpath(self._start.cwd.resolve(), self._checkout.root)
        return _Place.of(self._stage, other.root / within, other)

    def _folder_to_check(self) -> Path:
        """A script's author knows where it works, and has written the check to match."""
        last = last_call(self._results)[-1]
        place = self._start if last.is_script else self._place_of(last)
        if place is not self._start:
            self._run.say(f"checking the agent's worktree, {place.cwd}")
        return place.cwd

    def _did_not_begin(self, result: AttemptResult) -> bool:
        """Whether a retry was to resume a session, and the agent refused to."""
        if not (result.start.resumption and result.start.number > 1 and result.diagnosis):
            return False
        has_begun = bool(result.summary and result.summary.steps) or result.exit.timed_out
        is_local = result.diagnosis.error_class in LOCAL_CLASSES
        return is_local and not has_begun and not result.was_stopped

    def _after_failed_resume(self, result: AttemptResult) -> AttemptResult:
        """The attempt, with the failure that it was meant to get past."""
        earlier = self._results[-1].verdict
        assert result.diagnosis
        assert isinstance(earlier, Failure)
        self._run.say(f"warning: could not resume the session: {result.diagnosis.cause}")
        failure = replace(earlier, diagnosis=replace(earlier.diagnosis, stream=None, line=None))
        start = result.start._replace(resumption=None)
        return replace(result, start=start, verdict=failure, could_not_resume=True)

    def _announce(self, step: NextStep) -> None:
        last, say = self._results[-1], self._run.say
        if not (step.decision and (found := last.diagnosis)):
            return
        failed = f"attempt {last.start.number} failed ({found.error_class})"
        if not step.start:
            retried = (each.diagnosis for each in self._results[:-1] if not each.start.is_check)
            was_retried = any(each and each.error_class == found.error_class for each in retried)
            if step.decision.action == "abort" and was_retried and is_nested():
                say(RETRIED_ALREADY)
        elif step.start.round > last.start.round:
            rounds = f"round {step.start.round} of {self._stage.options.verify_rounds}"
            say(f"the check failed, resuming ({rounds}): {found.cause}")
        elif step.decision.action == "retry":
            say(f"{failed}, {self._retry_notice(step.start, step.decision.wait_s)}: {found.cause}")
        else:
            say(f"{failed}, failing over: {found.cause}")

    def _retry_notice(self, start: Start, wait_s: float) -> str:
        notice = f"{'resuming' if start.resumption else 'retrying'} in {wait_s:.1f} s"
        if wait_s > _SHORT_WAIT_S or self._stage.options.wait_for_reset:
            until = time.strftime("%a %H:%M:%S %Z", time.localtime(time.time() + wait_s))
            notice += f" (waiting until {until})"
        if not start.resumption and (count := self._results[-1].files_changed):
            notice += f", on {plural(count, 'changed file')}"
        return notice

    def _observer_of(self, stage: Stage) -> StageObserver:
        shown = (shown_command(command, self._redact) for command in stage.commands)
        return StageObserver(
            self._run.recorder,
            stage.name,
            kind=stage.options.kind,
            alternatives=[AttemptDetails(command=each, model=stage.model) for each in shown],
            describe=self._describe,
        )

    def _describe(self, ended: AttemptEnd[AttemptResult]) -> AttemptDetails:
        result, stage, first = ended.result(), self._stage, first_cause(self._results)
        error_class = ended.diagnosis and ended.diagnosis.error_class
        expected = stage.expect_failure and error_class == SandboxExecutionError.error_class
        return AttemptDetails(
            caused_by=first.start.number if first else None,
            resumed=bool(result.start.resumption) or None,
            status="expected_failure" if expected else None,
            action=recorded_action(
                ended, has_fallback=stage.has_fallback and not result.was_stopped
            ),
            exit_code=result.exit.code,
            logs=result.logs,
            usage=result.usage,
        )


def _is_an_agents(stage: Stage) -> bool:
    """Whether a model may be doing its work. Tests and patches are not doubted."""
    return stage.options.kind in ("agent", "llm") or stage.options.has_checks


def _discard_output(result: AttemptResult) -> None:
    if result.echo:
        result.echo.discard()


def recorded_action(ended: AttemptEnd[Any], *, has_fallback: bool) -> Action | None:
    """Giving up is a failover where the caller goes on, which it never does after a violation."""
    if not (ended.decision and ended.diagnosis):
        return None
    goes_on = has_fallback and ended.diagnosis.error_class != SandboxSecurityError.error_class
    return "failover" if goes_on and ended.decision.action == "abort" else ended.decision.action
