"""The healing loop: test, ask for a fix, check it, test again."""

import json
import shlex
import signal
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from nexuscore.core.errors import (
    NexusCoreError,
    PatchApplyError,
    UnexpectedSystemError,
    diagnose_exception,
)
from nexuscore.pipeline.healing.change import FileChange, as_patch, to_bytes, write_changes
from nexuscore.pipeline.healing.guardian import Guardian
from nexuscore.pipeline.healing.plan import Plan
from nexuscore.pipeline.healing.prompt import PromptContext
from nexuscore.pipeline.healing.snapshot import Snapshot
from nexuscore.pipeline.healing.stages import HealingStages
from nexuscore.pipeline.healing.suite import Suite
from nexuscore.process.signals import Interrupted
from nexuscore.redaction import Redactor
from nexuscore.reporting.opening import OpenRun, Say
from nexuscore.sandbox.box import FAILED, VIOLATION, Box
from nexuscore.sandbox.bubblewrap import missing_isolation
from nexuscore.supervisor.result import StageResult
from nexuscore.supervisor.runner import StageRunner

Status = Literal["no_issues", "fixed", "not_fixed", "error", "cancelled"]


@dataclass(frozen=True)
class _FailedRound:
    """The answer and the failure of a round, to show to the model in the next."""

    answer: str = ""
    failure: str = ""


class Healer:
    """Runs one healing. Its attributes and `fields` stay accurate however `run` ends.

    `say` gets its progress, and the run's own `say` its warnings.
    """

    def __init__(self, plan: Plan, run: OpenRun, say: Say) -> None:
        self.status: Status = "error"
        self.rounds = 0
        self.changes: Sequence[FileChange] = ()
        """Those with which the tests passed."""
        self.patch_path: Path | None = None
        self.applied = False
        self._tell = say
        self._redact = Redactor.from_environment()
        self._plan = plan
        self._run = run
        self._stages = HealingStages(run, run.policy.unless_chosen(plan.options.base_delay))
        self._isolated: bool | None = None
        self._began = time.monotonic()

    def run(self) -> None:
        """Only Ctrl-C and faults that are not Nexus errors are raised, once they are recorded."""
        try:
            with tempfile.TemporaryDirectory(
                prefix="nexus-", ignore_cleanup_errors=True
            ) as scratch:
                self._heal(Path(scratch).resolve())
        except Interrupted:
            self._stopped()
            if (stop := self._run.signals.stop) and self.status == "error":
                self._stages.record_uncaught(UnexpectedSystemError(f"Stopped by {stop.name}"))
        except Exception as error:
            self._stages.record_uncaught(error)
            found = diagnose_exception(error)
            self._say(f"failed ({found.error_class}): {found.cause}")
            if not isinstance(error, NexusCoreError):
                self.status = "error"
                raise
        except BaseException:
            self.status = "cancelled"
            raise

    @property
    def cost(self) -> dict[str, Any]:
        return self._stages.cost

    def fields(self) -> dict[str, Any]:
        """Those of the run's report. The recorder adds its tally of retries to the details.

        The run's own cost is left for the server to sum, as its id may have been used before.
        """
        model = self._stages.model or self._plan.model_name
        facts = {"model": model, "files_changed": len(self.changes)}
        details = facts | {
            **self.cost,
            "duration_s": round(time.monotonic() - self._began, 3),
            "rounds": self.rounds,
            "changed_paths": [str(change.path) for change in self.changes],
            "applied": self.applied,
            "isolated": self._isolated,
        }
        work = self._run.work_fields() if self.applied else {}
        return work | facts | {"details": details}

    def outcome_lines(self) -> Iterator[str]:
        if self.status == "fixed":
            paths = ", ".join(str(change.path) for change in self.changes)
            yield f"fixed: the tests pass with a change to {paths}"
        else:
            yield "no_issues: the tests pass already" if self.status == "no_issues" else self.status
        if self.applied:
            yield "the fix is applied to the working tree"
        elif self.patch_path:
            what = "the fix, not yet applied," if self.changes else "the last patch that was tried"
            yield f"{what} is in {self.patch_path}"

    def _heal(self, scratch: Path) -> None:
        suite = self._suite(scratch)
        self._say("running the tests on a copy of the working tree")
        opening = suite.run_unchanged()
        if opening.status == "succeeded":
            self.status = "no_issues"
        elif self._is_healable(opening):
            self.status = "not_fixed"
            self._run_rounds(suite, _failure_of(opening))
        elif opening.diagnosis and opening.diagnosis.error_class == VIOLATION:
            self.status = "not_fixed"

    def _suite(self, scratch: Path) -> Suite:
        plan = self._plan
        if warning := missing_isolation(plan.policy):
            self._run.say(warning)
        self._isolated = not warning
        with self._run.signals.interrupting():
            snapshot = Snapshot(plan.cwd, scratch)
        box = Box(
            cmd=plan.test,
            folder=snapshot.root,
            subfolder=snapshot.subfolder,
            policy=plan.policy,
            isolated=self._isolated,
            timeout_s=plan.timeout_s,
        )
        return Suite(StageRunner(self._run), snapshot, box)

    def _run_rounds(self, suite: Suite, failure: str) -> None:
        plan, snapshot, words = self._plan, suite.snapshot, suite.box.words
        guardian = Guardian(snapshot, plan.policy, words, suite.installed_modules())
        context = PromptContext(
            snapshot,
            plan.test if isinstance(plan.test, str) else shlex.join(words),
            failure,
            guardian.why_protected,
            plan.options.budget_bytes,
            self._redact,
        )
        failed_round: _FailedRound | None = _FailedRound()
        while failed_round and self.rounds < plan.options.max_rounds:
            self.rounds += 1
            self._say(f"round {self.rounds} of {plan.options.max_rounds}: asking for a fix")
            failed_round = self._round(suite, guardian, context, failed_round)

    def _round(
        self, suite: Suite, guardian: Guardian, context: PromptContext, last: _FailedRound
    ) -> _FailedRound | None:
        has_fallback = self.rounds < self._plan.options.max_rounds
        prompt = context.prompt(last.answer, last.failure)
        answer = self._stages.ask("debugger", self._plan.debugger, prompt)
        text = json.dumps(answer, indent=2, ensure_ascii=False)
        try:
            changes = self._stages.check(
                "guardian",
                lambda: guardian.checked(answer),
                text,
                has_fallback=has_fallback,
                shown=_changed_lines,
            )
            self._review(changes, context, has_fallback=has_fallback)
        except PatchApplyError as error:
            self._say(f"the change was not tried: {error}")
            return _FailedRound(text, str(error))
        result = suite.run_with(changes, has_fallback=has_fallback)
        if result.status == "succeeded":
            self._deliver(changes, suite.snapshot.root)
            return None
        with suppress(OSError):
            self._save(changes, "not-fixed.patch")
        return _FailedRound(text, _failure_of(result)) if self._is_healable(result) else None

    def _review(
        self, changes: Sequence[FileChange], context: PromptContext, *, has_fallback: bool
    ) -> None:
        if not (reviewer := self._plan.reviewer):
            return
        patch = as_patch(changes)
        verdict = self._stages.ask("reviewer", reviewer, context.for_review(patch))

        def enforce() -> None:
            if not verdict["approved"]:
                raise PatchApplyError(f"the reviewer refused the patch: {verdict.get('reason')}")

        self._stages.check("guardian", enforce, patch, has_fallback=has_fallback)

    def _is_healable(self, result: StageResult) -> bool:
        if self._run.signals.stop or not (found := result.diagnosis):
            self._stopped()
            return False
        self._say(f"the tests failed ({found.error_class}): {found.cause}")
        return found.error_class == FAILED

    def _deliver(self, changes: Sequence[FileChange], root: Path) -> None:
        """A fix that could be neither saved nor applied as asked has not reached the user."""
        self.status, self.changes = "error", changes
        self._save(changes, "fix.patch")
        if self._plan.options.apply:
            patch = as_patch(changes)
            self._stages.check(
                "apply", lambda: write_changes(changes, root), patch, has_fallback=False
            )
            self.applied = True
        self.status = "fixed"

    def _save(self, changes: Sequence[FileChange], name: str) -> None:
        """A redacted patch would not apply, so its context shrinks to leave a secret out."""
        patches = [as_patch(changes, context=lines) for lines in (3, 2, 1)]
        patch = next((patch for patch in patches if self._redact(patch) == patch), patches[0])
        if self._run.recorder.evidence:
            self.patch_path = self._run.recorder.evidence.save(name, to_bytes(patch))

    def _stopped(self) -> None:
        stop = self._run.signals.stop
        self.status = "cancelled" if stop in (None, signal.SIGINT) else "error"

    def _say(self, line: str) -> None:
        self._tell(self._redact(line))


def _changed_lines(changes: Sequence[FileChange]) -> str:
    """Without context, which could be the middle of a secret that no rule would know by it."""
    return to_bytes(as_patch(changes, context=0)).decode(errors="replace")


def _failure_of(result: StageResult) -> str:
    """The output, and the cause if the output does not hold it, as after a timeout."""
    output, cause = result.last.output, result.diagnosis.cause if result.diagnosis else ""
    return output if cause in output else f"{output}\n{cause}"
