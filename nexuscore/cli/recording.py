"""A run as the command line opens and closes it, with its messages and its card."""

import time
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import typer

from nexuscore.agents.listener import AUTO, NONE
from nexuscore.cli.messages import say, usage_errors
from nexuscore.cli.options import ReportOptions
from nexuscore.process.signals import Signals
from nexuscore.reporting.opening import Workspace, open_run
from nexuscore.reporting.policy import RunPausedError
from nexuscore.supervisor.result import StageResult, pull_request_of

PAUSED = 75  # EX_TEMPFAIL


class Recording:
    """Opens a run, whose task is `task` unless the user names one.

    It exits at a bad option, and if the project's policy has paused the task.
    """

    def __init__(
        self,
        options: ReportOptions,
        signals: Signals,
        *,
        task: str,
        evidence_dir: Path | None,
        ignore_policy: bool,
    ) -> None:
        self._comment = options.comment
        self._unsent: dict[str, Any] | None = None
        with usage_errors():
            stated = {"task": task} | options.fields(warn=say)
            if options.agent in (AUTO, NONE):
                del stated["agent"]
            try:
                self.run = open_run(
                    options.run_id,
                    stated,
                    say=partial(say, signals=signals),
                    workspace=Workspace(evidence_dir=evidence_dir),
                    has_card=options.comment,
                    follow_policy=not ignore_policy,
                    logs=options.logs,
                    signals=signals,
                )
            except RunPausedError as pause:
                for line in filter(None, (f"not started: {pause}", pause.url)):
                    say(line)
                raise typer.Exit(PAUSED) from None
        self._began = time.monotonic()

    def pull_request(self, results: Sequence[StageResult]) -> str | None:
        return pull_request_of(results, self.run.recorder.fields.get("repo"))

    def finish(self, status: str, lines: Iterable[str], **found: Any) -> None:
        """Say `lines`, report the run with the fields `found` on the way, and say its link."""
        run, duration_s = self.run, time.monotonic() - self._began
        for line in lines:
            run.say(line)
        if (evidence := run.recorder.evidence) and evidence.has_attempts and status != "fixed":
            run.say(f"evidence in {evidence.shown}")
        receipt = run.close(status, **found)
        if receipt.url:
            run.say(receipt.url)
        if not receipt.delivered:
            self._unsent = run.recorder.fields | {"status": status, "duration_s": duration_s}

    def comment(self, **known: Any) -> None:
        """Post the finished run's card, if asked to. `known` serves if the server has no run."""
        if not self._comment or self.run.signals.stop:
            return
        # Imported here, so that a run without a server does not load an HTTP client.
        from nexuscore.integration.commenting import comment_on_run

        outcome = comment_on_run(
            self.run.recorder.run_id,
            repo=self.run.stated.get("repo"),
            pr_number=self.run.stated.get("pr_number"),
            unsent=self._unsent and known | self._unsent,
        )
        say(outcome.message)
