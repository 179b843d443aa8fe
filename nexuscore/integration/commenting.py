"""Putting a run's card on its pull request, or failing that in the job's summary."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nexuscore import git
from nexuscore.integration.forge import (
    Forge,
    ForgeError,
    has_token,
    repository_on_forge,
    without_other_tokens,
)
from nexuscore.integration.github_pr_comment import render_summary_card
from nexuscore.integration.markdown import code
from nexuscore.integration.sticky_comment import StickyComment, Thread
from nexuscore.redaction import Redactor
from nexuscore.reporting.ci import ci_fields
from nexuscore.reporting.client import Client, ServerError
from nexuscore.reporting.settings import Settings
from nexuscore.reporting.wire import DOUBTS_DESPITE_A_CHECK

Document = Mapping[str, Any]

_LOOK_UP_TIMEOUT_S = 10.0
_NAMED_FILES = 10
_DOUBTS = {
    "tools_denied": "the agent was denied a tool",
    "empty_answer": "its answer was empty",
    "unfinished": "it left work unfinished",
    "tests_changed": "tests were changed or switched off",
    "tools_failed": "none of its tool calls succeeded",
    "agent_failed": "an earlier agent failed",
}


@dataclass(frozen=True)
class Commented:
    """`message` is a line for the user, and `shown` says whether the card went anywhere."""

    shown: bool
    message: str


@dataclass(frozen=True)
class Subject:
    """A run, with what the server knows of its project."""

    run: Document
    project: str | None = None
    recent: Document | None = None
    successes: Document | None = None
    """Of the last 30 days."""

    def markdown(self, *, title: str | None, with_cause: bool) -> str:
        rate = self.recent["rate"] if self.recent else None
        title = title or os.environ.get("NEXUS_COMMENT_TITLE")
        parts = [
            render_summary_card(self.run, project=self.project, success_rate=rate, title=title)
        ]
        parts.append(self._was_it_done())
        if with_cause and self.run.get("cause"):
            parts.append(f"**Cause:** {code(self.run['cause'])}")
        parts.append(" · ".join(self._footnotes()))
        text = "\n\n".join(filter(None, parts))
        return Redactor.from_environment()(text)

    def _was_it_done(self) -> str:
        lines = []
        if (verified := self.run.get("verified")) is not None:
            is_doubted = not DOUBTS_DESPITE_A_CHECK.isdisjoint(self.run.get("warnings") or ())
            verdict = (
                "passed, but proves nothing" if is_doubted else "passed" if verified else "failed"
            )
            lines.append(f"**Check:** {verdict}")
        if doubts := [
            words for name, words in _DOUBTS.items() if name in (self.run.get("warnings") or ())
        ]:
            lines.append(f"**Warnings:** {'; '.join(doubts)}")
        if tests := self.run.get("changed_tests"):
            more = f" and {len(tests) - _NAMED_FILES} more" * (len(tests) > _NAMED_FILES)
            lines.append(f"**Tests changed:** {', '.join(map(code, tests[:_NAMED_FILES]))}{more}")
        if self.successes and (self.successes["verified"] or self.successes["doubtful"]):
            counts = "{verified:d} verified, {unchecked:d} unchecked, {doubtful:d} doubtful"
            lines.append(f"**Successes (last 30 days):** {counts.format_map(self.successes)}")
        return "\n".join(lines)

    def _footnotes(self) -> list[str]:
        notes = []
        if self.recent and self.recent["counted"]:
            notes.append("{succeeded:d} of {counted:d} succeeded".format_map(self.recent))
        if re.fullmatch(r"https?://[^\s<>()\\]+", url := self.run.get("url") or ""):
            notes.append(f"[Open the run in Nexus]({url})")
        return notes


def comment_on_run(
    run_id: str,
    *,
    title: str | None = None,
    with_cause: bool = False,
    repo: str | None = None,
    pr_number: int | None = None,
    unsent: Document | None = None,
) -> Commented:
    """Show the run's card on its pull request. Never raises.

    For a run that did not reach the server, as on a fork, which has no secrets, `unsent` holds
    its `task` and whichever fields of the card the caller knows.
    """
    try:
        subject = look_up(run_id) if unsent is None else Subject({"run_id": run_id, **unsent})
        text = subject.markdown(title=title, with_cause=with_cause)
    except Exception as error:
        return Commented(False, f"no comment: {_reason(error)}")
    try:
        repo, number = _place(subject.run, repo, pr_number)
        with Forge(repository_on_forge(forge_variables(repo), repo)) as forge:
            thread = Thread(forge, number, os.environ.get("NEXUS_COMMENT_AUTHOR"))
            sticky = StickyComment(thread, key=subject.run.get("task") or "")
            return Commented(True, sticky.write(text))
    except Exception as error:
        shown = _add_to_job_summary(text)
        where = "; the card is in the job summary" if shown else ""
        return Commented(shown, f"no comment: {_reason(error)}{where}")


def look_up(run_id: str) -> Subject:
    """Raises `ServerError`."""
    client = Client(Settings.from_environment(), timeout_s=_LOOK_UP_TIMEOUT_S)
    project = client.project()
    run = client.run(run_id)
    summary = client.get("metrics/summary", {"days": 30})
    return Subject(run, project["slug"], summary["recent"], summary["successes"])


def forge_variables(repo: str) -> Mapping[str, str]:
    """In a clone of `repo`, its remote says which forge may be given a token."""
    url = git.remote_url() or ""
    if git.repo_of_remote(url) != repo:
        return os.environ
    env = without_other_tokens(os.environ, host := git.host_of_remote(url))
    if has_token(os.environ) and not has_token(env):
        raise ForgeError(f"set GITHUB_API_URL or CI_API_V4_URL to the API of {host}")
    return env


def _place(run: Document, repo: str | None, number: int | None) -> tuple[str, int]:
    """The job's own pull request comes before the run's, which anyone who reports can set."""
    job = ci_fields()
    source = job if "pr_number" in job else run
    number = number or source.get("pr_number") or None
    if number is None:
        raise ForgeError("neither the job nor the run belongs to a pull request")
    if not (repo := repo or source.get("repo") or job.get("repo")):
        raise ForgeError("neither the job nor the run names a repository")
    return repo, int(number)


def _add_to_job_summary(text: str) -> bool:
    try:
        with Path(os.environ["GITHUB_STEP_SUMMARY"]).open("a", encoding="utf-8") as summary:
            summary.write(f"\n{text}\n")
    except (KeyError, OSError):
        return False
    return True


def _reason(error: Exception) -> str:
    expected = isinstance(error, ForgeError | ServerError)
    return str(error) if expected else f"{type(error).__name__}: {error}"
