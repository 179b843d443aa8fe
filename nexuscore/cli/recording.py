"""A run as the command line records it: stated fields first, then those that Nexus finds."""

import os
import time
from pathlib import Path
from typing import Any

import typer

from nexuscore.agents.listener import AUTO, NONE
from nexuscore.cli.messages import say
from nexuscore.cli.report_options import ReportOptions
from nexuscore.evidence.folder import EvidenceFolder
from nexuscore.git.checkout import Checkout
from nexuscore.process.signals import Signals
from nexuscore.reporting.ci import ci_fields, ci_run_id
from nexuscore.reporting.policy import Answer, ask_policy, report_pause
from nexuscore.reporting.recorder import Recorder, new_run_id
from nexuscore.reporting.settings import Settings

PAUSED = 75  # EX_TEMPFAIL


class Recording:
    """Starts a run, whose task is `task` unless the user names one.

    Raises `ValueError`. If the project's policy has paused the task, it reports that and exits.
    """

    def __init__(
        self, options: ReportOptions, *, task: str, evidence_dir: Path | None, ignore_policy: bool
    ) -> None:
        self._comment = options.comment
        self._stated = {"task": task} | options.fields(warn=say)
        if options.agent in (AUTO, NONE):
            del self._stated["agent"]
        if parent := os.environ.get("NEXUS_RUN_ID"):
            self._stated["details"] = {"parent_run_id": parent} | self._stated.get("details", {})
        # Asking Git takes time, which is wasted if nobody will see the answers.
        is_seen = self._comment or Settings.from_environment().url
        self._place = ci_fields() if is_seen else {}
        self.checkout = Checkout() if is_seen else None
        self._began = time.monotonic()
        self._unsent: dict[str, Any] | None = None
        run_id = ci_run_id() if options.run_id is None else options.run_id
        own_id = new_run_id() if run_id is None else run_id
        answer = Answer() if ignore_policy else ask_policy(self._stated["task"], own_id)
        if answer.pause:
            receipt = report_pause(answer, own_id, self._place | self._stated)
            for line in filter(
                None, (f"not started: {answer.pause}", receipt.problem, receipt.url)
            ):
                say(line)
            raise typer.Exit(PAUSED)
        if answer.is_trial:
            say("the task is paused, and this is its trial run")
            run_id = own_id
        if answer.details:
            self._stated["details"] = answer.details | self._stated.get("details", {})
        self.policy = answer.policy
        self.recorder = Recorder(run_id, **(self._place | self._stated))
        self.evidence = self.recorder.evidence = EvidenceFolder(
            evidence_dir, task=self._stated["task"], run_id=self.recorder.run_id
        )

    def finish(self, status: str, signals: Signals, *lines: str, **found: Any) -> None:
        """Report the run with the fields `found` on the way; then say `lines` and its link."""
        duration_s = time.monotonic() - self._began
        if self.checkout and "files_changed" not in found:
            found["files_changed"] = self.checkout.files_changed(ignoring=[self.evidence.root])
        # What the user stated wins over what Nexus found. The recorder merges the details.
        details = found.pop("details", {}) | self._stated.get("details", {})
        found = {name: value for name, value in found.items() if name not in self._stated}
        receipt = self.recorder.finish(status, **found, details=details)
        kept = self.evidence.has_attempts and status != "fixed"
        evidence = f"evidence in {self.evidence.shown}" if kept else self.evidence.problem
        for line in filter(None, (*lines, evidence, receipt.problem, receipt.url)):
            say(line, signals)
        if not receipt.delivered:
            run = self._place | self.recorder.context.to_dict() | found | self._stated
            self._unsent = run | {"status": status, "duration_s": duration_s}

    def comment(self, **known: Any) -> None:
        """Post the finished run's card, if asked to. `known` serves if the server has no run."""
        if not self._comment:
            return
        # Imported here, so that a run without a server does not load an HTTP client.
        from nexuscore.integration.commenting import comment_on_run

        outcome = comment_on_run(
            self.recorder.run_id,
            repo=self._stated.get("repo"),
            pr_number=self._stated.get("pr_number"),
            unsent=self._unsent and known | self._unsent,
        )
        say(outcome.message)
