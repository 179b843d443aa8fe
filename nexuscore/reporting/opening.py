"""The one way to open a run, and to close it."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args

from nexuscore.core.retry.events import RetryContext
from nexuscore.core.retry.policy import ProjectPolicy
from nexuscore.evidence.folder import EvidenceFolder
from nexuscore.git.checkout import Checkout, Work
from nexuscore.process.signals import Signals
from nexuscore.reporting.ci import ci_fields, ci_run_id
from nexuscore.reporting.policy import Answer, ask_policy
from nexuscore.reporting.recorder import LogChoice, Recorder, checked_run_id, new_run_id
from nexuscore.reporting.sender import Receipt, Waiting
from nexuscore.reporting.settings import Settings

Fields = dict[str, Any]
Say = Callable[[str], object]


@dataclass(frozen=True)
class Workspace:
    """Where a run's commands work, and where the evidence of their failures goes."""

    folder: Path = Path()
    evidence_dir: Path | None = None


@dataclass
class OpenRun:
    recorder: Recorder
    policy: ProjectPolicy
    signals: Signals
    say: Say
    stated: Mapping[str, Any] = field(default_factory=dict)
    """The fields that the user set. Nothing that Nexus finds replaces them."""
    checkout: Checkout | None = None
    """The workspace as it was when the run began."""

    @property
    def own_folders(self) -> list[Path]:
        """Those that Nexus writes to, whose files are no change of the run's."""
        return [self.recorder.evidence.root] if self.recorder.evidence else []

    def work_fields(self, work: Work | None = None, pull_request: str | None = None) -> Fields:
        """The fields that tell what the run has done to its checkout, which `work` may know."""
        if not (self.checkout and (work := work or self.checkout.work(ignoring=self.own_folders))):
            return {}
        return {"files_changed": len(work.paths)} | change_fields(work.change(), pull_request)

    def close(self, status: str, **found: Any) -> Receipt:
        """Report the run, with the fields that were `found` on the way."""
        details = found.pop("details", {}) | self.stated.get("details", {})
        found = {name: value for name, value in found.items() if name not in self.stated}
        # Whoever has asked Nexus to stop is not kept waiting for a server that is away.
        waiting = Waiting(self.say, self.signals.watch(), keeps_trying=not self.signals.stop)
        receipt = self.recorder.finish(status, waiting, **found, details=details)
        not_kept = self.recorder.evidence.problem if self.recorder.evidence else None
        for problem in filter(None, (not_kept, receipt.problem)):
            self.say(problem)
        return receipt


def change_fields(change: Fields | None, pull_request: str | None) -> Fields:
    """A run is filed under the branch that has its work."""
    if not change:
        return {}
    opened = {"pull_request": pull_request} if pull_request and change["commits"] else {}
    return {"change": change | opened, "branch": change["branch"] if change["commits"] else None}


def open_run(
    run_id: str | None,
    stated: Mapping[str, Any],
    *,
    say: Say,
    found: Mapping[str, Any] | None = None,
    workspace: Workspace | None = None,
    names_job: bool = True,
    has_card: bool = False,
    follow_policy: bool = True,
    logs: LogChoice = "failed",
    signals: Signals | None = None,
    context: RetryContext | None = None,
) -> OpenRun:
    """Start to record a run. Its fields are those `stated`, else the CI job's, else those `found`.

    Raises `ValueError` for a bad field. A paused task is reported as skipped, and then raises
    `RunPausedError`.
    """
    if logs not in get_args(LogChoice):
        raise ValueError(f"logs must be one of {', '.join(get_args(LogChoice))}")
    settings, signals = Settings.from_environment(), signals or Signals()
    run_id = checked_run_id(ci_run_id() if run_id is None and names_job else run_id)
    # Asking Git takes time, which is wasted if nobody will see the answers.
    is_seen = bool(settings.url) or has_card
    job = ci_fields(cwd=workspace.folder if workspace else None) if names_job and is_seen else {}
    fields = {**(found or {}), **job, **stated}
    waiting = Waiting(say, signals.watch())
    answer = (
        ask_policy(settings, fields.get("task"), run_id, waiting) if follow_policy else Answer()
    )
    if answer.pause and answer.is_run_id_taken:
        # The run that has this id is left as it is.
        run_id = new_run_id()
    recorder = Recorder(run_id, settings=settings, context=context, logs=logs, **fields)
    run = OpenRun(recorder, answer.policy, signals, say, stated)
    if parent := os.environ.get("NEXUS_RUN_ID"):
        recorder.update(details={"parent_run_id": parent})
    _follow(answer, run)
    if workspace:
        run.checkout = Checkout(workspace.folder) if is_seen else None
        recorder.evidence = EvidenceFolder(
            workspace.evidence_dir, task=fields["task"], run_id=run_id, beside=workspace.folder
        )
    return run


def _follow(answer: Answer, run: OpenRun) -> None:
    if answer.pause:
        answer.pause.url = run.close("skipped", details={"paused": str(answer.pause)}).url
        raise answer.pause
    if answer.is_trial:
        run.say("the task is paused, and this is its trial run")
    if answer.trouble and not run.signals.stop:
        run.say(f"warning: running without the project's policy or pauses: {answer.trouble}")
        run.recorder.update(notices=[f"It ran without the policy or pauses: {answer.trouble}"])
    run.recorder.update(details=answer.details)
