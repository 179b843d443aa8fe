"""`nexus sync`: find what became of the changes that runs made, and tell the server."""

import os
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.progress import Progress

from nexuscore import git
from nexuscore.cli.messages import BAD_USAGE, say
from nexuscore.core.errors import GitError
from nexuscore.git import history
from nexuscore.git.change import MAX_COMMITS
from nexuscore.git.remote import DefaultBranch, default_branch
from nexuscore.integration.forge import (
    Forge,
    ForgeError,
    has_token,
    repository_on_forge,
    without_other_tokens,
)
from nexuscore.integration.outcomes import CLOCK_SLACK_S, Outcome, RunChange, outcomes
from nexuscore.integration.pull_requests import PullRequests
from nexuscore.reporting.ci import ci_fields
from nexuscore.reporting.client import Client, ServerError
from nexuscore.reporting.delivery import Delivery
from nexuscore.reporting.outbox import Outbox
from nexuscore.reporting.settings import Settings
from nexuscore.reporting.wire import MAX_BATCH_REPORTS, Change, ChangeState
from nexuscore.text import plural

_BACKLOG_S = 60
_STATES: tuple[ChangeState, ...] = ("merged", "reverted", "closed", "open")


def command(
    repo: Annotated[
        str | None,
        typer.Option(
            metavar="OWNER/NAME",
            envvar="NEXUS_REPO",
            help="The repository as runs name it. By default, this clone's.",
        ),
    ] = None,
) -> None:
    """Find out which changes were merged, reverted or closed. Run it in a clone."""
    if not (top := git.ask("rev-parse", "--show-toplevel")):
        say("run this in a clone of the repository")
        raise typer.Exit(BAD_USAGE)
    repo = repo or ci_fields().get("repo") or ""
    settings = Settings.from_environment()
    client = Client(settings)
    # A run that could not report may have left a change. `nexus flush` explains any trouble.
    with suppress(ServerError, OSError):
        Delivery(Outbox(settings), client, time.monotonic() + _BACKLOG_S).send_backlog()
    try:
        runs = list(_unsettled(client, repo))
        found, is_whole = _outcomes(Path(top), repo, runs) if runs else ({}, True)
        news = [update for run in runs if (update := _update(run, found.get(run.id)))]
        for start in range(0, len(news) or 1, MAX_BATCH_REPORTS):
            client.post("changes", {"repo": repo, "items": news[start : start + MAX_BATCH_REPORTS]})
    except (ServerError, GitError) as error:
        say(str(error))
        raise typer.Exit(1) from None
    typer.echo(_summary(repo, runs, found, len(news)))
    if not is_whole:
        raise typer.Exit(1)


def _unsettled(client: Client, repo: str) -> Iterator[RunChange]:
    page: dict[str, Any] = {}
    while not page or page["next"]:
        page = client.get("changes", {"repo": repo} | ({"cursor": page["next"]} if page else {}))
        for item in page["items"]:
            started_at = datetime.fromisoformat(item["started_at"]).timestamp()
            yield RunChange(item["id"], started_at, Change.model_validate(item["change"]))


def _outcomes(root: Path, repo: str, runs: Sequence[RunChange]) -> tuple[dict[int, Outcome], bool]:
    """Also whether the forge, if there is a token for one, could be asked."""
    since = min(run.started_at for run in runs) - CLOCK_SLACK_S
    paths = {path for run in runs for path in run.change.paths or ()}
    with default_branch(root) as branch:
        say(f"looking for the changes of {plural(len(runs), 'run')} on {branch.name}")
        _warn_of_gaps(branch, since)
        has_answered = _ask_forge(_forge_variables(root), repo, runs, branch, since)
        strangers = set() if repo else _begun_elsewhere(root, runs, branch)
        with _progress() as progress:
            recent = history.History(
                root, branch.tip, since, paths, env=branch.env, progress=progress
            )
    complete_since = branch.complete_since if has_answered else None
    found = outcomes(runs, recent, now=time.time(), complete_since=complete_since)
    kept = {id: o for id, o in found.items() if o.state != "closed" or id not in strangers}
    return kept, has_answered


def _begun_elsewhere(root: Path, runs: Sequence[RunChange], branch: DefaultBranch) -> set[int]:
    """Repositories without a name are listed together. These runs may be of another of them."""
    asked = "".join(f"{run.change.base}\n" for run in runs if run.change.base).encode()
    listing = git.run("cat-file", "--batch-check", cwd=root, input=asked, env=branch.env)
    known = {line.split()[0] for line in listing.splitlines() if " commit " in line}
    return {run.id for run in runs if run.change.base not in known}


def _warn_of_gaps(branch: DefaultBranch, since: float) -> None:
    if branch.complete_since is None:
        say("the remote cannot be reached, so only what this clone has is seen")
    elif branch.complete_since > since:
        say("this clone is too shallow to see every merge; deepen it with `git fetch --unshallow`")


def _forge_variables(root: Path) -> dict[str, str]:
    host = git.host_of_remote(git.remote_url(root) or "")
    env = without_other_tokens(os.environ, host)
    if host and has_token(os.environ) and not has_token(env):
        say(
            f"no token is known to be for {host}, so only Git is used; "
            "GITHUB_API_URL or CI_API_V4_URL names the API of your own server"
        )
    return env


def _ask_forge(
    env: dict[str, str], repo: str, runs: Sequence[RunChange], branch: DefaultBranch, since: float
) -> bool:
    if not has_token(env):
        return True
    try:
        with Forge(repository_on_forge(env, repo)) as forge:
            recent = PullRequests(forge, branch.name, since)
            for run in runs:
                run.pull_request = recent.holding(run.change, run.started_at)
    except (ForgeError, ValueError, KeyError, AttributeError) as error:
        say(f"the pull requests could not be read, so only Git is used: {error}")
        return False
    return True


@contextmanager
def _progress() -> Iterator[history.Progress]:
    with Progress(
        console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()
    ) as bar:
        task = bar.add_task("Reading commits", total=None)
        yield lambda done, of: bar.update(task, completed=done, total=of)


def _update(run: RunChange, outcome: Outcome | None) -> dict[str, Any] | None:
    """What the server does not know yet."""
    change, update = run.change, dict[str, Any]()
    if outcome and outcome.state != change.state:
        update = {"state": outcome.state, "state_at": outcome.at}
        update["landed"] = list(outcome.landed[-MAX_COMMITS:])
    if run.address != change.pull_request:
        update["pull_request"] = run.address
    return {"id": run.id, **update} if update else None


def _summary(repo: str, runs: Sequence[RunChange], found: dict[int, Outcome], updated: int) -> str:
    if not runs:
        return f"No recent run has changed {repo or 'a repository without a remote'}."
    states = Counter(found[r.id].state if r.id in found else r.change.state for r in runs)
    counts = ", ".join(f"{states[state]:,} {state}" for state in _STATES if states[state])
    return f"Of {plural(len(runs), 'run')} with a change: {counts}. Updated {updated:,}."
