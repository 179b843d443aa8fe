"""Start or resume a pipeline from the command line, and clean up after it."""

import contextlib
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from nexuscore.agents.listener import reader_choice
from nexuscore.cli.messages import usage_errors
from nexuscore.cli.options import ReportOptions
from nexuscore.cli.recording import Recording
from nexuscore.core.errors import GitError
from nexuscore.diagnosis import local_rules
from nexuscore.git.checkout import Checkout
from nexuscore.pipeline.checkpoint import Checkpoint, forget_abandoned, unfinished
from nexuscore.pipeline.definition import StageTable, read_pipeline
from nexuscore.pipeline.orchestrator import Orchestrator
from nexuscore.pipeline.worktree import Worktree
from nexuscore.process.signals import Signals, die_of_interrupt
from nexuscore.redaction import Redactor
from nexuscore.reporting.ci import ci_run_id
from nexuscore.reporting.opening import change_fields
from nexuscore.reporting.recorder import new_run_id
from nexuscore.reporting.stage import record_uncaught, uncaught_exception
from nexuscore.supervisor.result import run_cost, run_fields
from nexuscore.supervisor.runner import StageRunner
from nexuscore.system import require_posix


def run_pipeline(
    file: Path,
    report: ReportOptions,
    *,
    resume: bool,
    worktree: bool,
    evidence_dir: Path | None,
    rules: Path | None,
    ignore_policy: bool = False,
) -> int:
    """Return the exit code."""
    with Signals().catching() as signals, contextlib.ExitStack() as stack:
        with usage_errors():
            require_posix("nexus pipeline")
        with usage_errors(), _naming_the_folder():
            tables, own_rules = read_pipeline(file), local_rules(rules)
            if resume:
                checkpoint = _resumed(file, report, worktree=worktree)
            else:
                checkpoint = _fresh(file, report, worktree=worktree)
            if evidence_dir:
                checkpoint.evidence_dir = evidence_dir.absolute()
            stack.enter_context(contextlib.chdir(checkpoint.cwd))
            stack.enter_context(checkpoint.held())
        report = replace(report, run_id=checkpoint.run_id, task=report.task or checkpoint.task)
        recording = Recording(
            report,
            signals,
            task=file.stem,
            evidence_dir=checkpoint.evidence_dir,
            ignore_policy=ignore_policy or all(table.ignore_policy for table in tables),
        )
        runner = StageRunner(recording.run, own_rules)
        orchestrator = Orchestrator(runner, checkpoint, reader_choice(report.agent), report.model)
        code = _PipelineRun(orchestrator, recording, file).run(tables)
    recording.comment(**run_cost(orchestrator.results))
    if any(result.was_interrupted for result in orchestrator.results):
        die_of_interrupt()
    return code


def _fresh(file: Path, report: ReportOptions, *, worktree: bool) -> Checkpoint:
    forget_abandoned()
    task = Redactor.from_environment()(report.task or file.stem)
    return Checkpoint(
        file=file.resolve(),
        run_id=(ci_run_id() or new_run_id()) if report.run_id is None else report.run_id,
        task=task,
        cwd=Path.cwd(),
        worktree=Worktree.planned(Path.cwd(), task) if worktree else None,
    )


def _resumed(file: Path, report: ReportOptions, *, worktree: bool) -> Checkpoint:
    checkpoint = unfinished(file, report.run_id)
    if worktree and not checkpoint.worktree:
        raise ValueError(f"the run {checkpoint.run_id} began in place, so leave out --worktree")
    return checkpoint


@contextlib.contextmanager
def _naming_the_folder() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ValueError(f"cannot use {error.filename}: {error.strerror}") from None


class _PipelineRun:
    """Runs a pipeline from its first unfinished stage, and reports it."""

    def __init__(self, orchestrator: Orchestrator, recording: Recording, file: Path) -> None:
        self._orchestrator = orchestrator
        self._checkpoint = orchestrator.checkpoint
        self._run = recording.run
        self._recording = recording
        self._file = file
        # A later pass may have a server, and needs this one's changes too.
        self._checkout = recording.run.checkout or Checkout()

    def run(self, tables: Sequence[StageTable]) -> int:
        status: str
        try:
            self._checkpoint.save()
            aborted = self._orchestrator.run(tables, self._open())
            status, code = (aborted.status, aborted.exit_code or 1) if aborted else ("succeeded", 0)
        except Exception as error:
            record_uncaught(self._run.recorder, uncaught_exception(error))
            self._run.say(f"could not go on: {error}")
            status, code = "error", 1
        results = self._orchestrator.results
        found = run_fields(results) | self._work_fields(self._recording.pull_request(results))
        lines = [*(self._leave_for_resuming() if code else self._clear_away())]
        if self._checkpoint.worktree and not code:
            change = self._checkpoint.worktree.change()
            found |= change_fields(change, self._recording.pull_request(results))
        self._recording.finish(status, lines, **found)
        return code

    def _open(self) -> Path:
        if not (worktree := self._checkpoint.worktree):
            return self._checkpoint.cwd
        if self._checkpoint.finished and not worktree.path.exists():
            self._run.say("the worktree is gone, with all that was not committed in it")
        self._run.say(f"working in {worktree.path}")
        return worktree.open()

    def _work_fields(self, pull_request: str | None) -> dict[str, Any]:
        checkpoint = self._checkpoint
        if checkpoint.worktree:
            return {"files_changed": checkpoint.worktree.files_changed()}
        moved = [each.worktree for each in self._orchestrator.results if each.worktree]
        works = [each.work(ignoring=self._run.own_folders) for each in (self._checkout, *moved)]
        if not (work := next((each for each in works if each and each.paths), works[0])):
            return {}
        count = checkpoint.note_changes(work.paths)
        return self._run.work_fields(work, pull_request) | {"files_changed": count}

    def _leave_for_resuming(self) -> Iterator[str]:
        with contextlib.suppress(OSError):
            self._checkpoint.save()
            words = [str(self._file), "--resume", f"--run-id={self._checkpoint.run_id}"]
            yield f"to go on: nexus pipeline {shlex.join(words)}"

    def _clear_away(self) -> Iterator[str]:
        checkpoint = self._checkpoint
        checkpoint.remove()
        if worktree := checkpoint.worktree:
            try:
                if worktree.close(f"{checkpoint.task}: run {checkpoint.run_id}"):
                    yield f"the changes are on the branch {worktree.branch}"
            except (GitError, OSError) as error:
                yield f"the changes are still in {worktree.path}. {error}"
            if worktree.outputs.exists():
                yield f"the files that Git ignores are in {worktree.outputs}"
