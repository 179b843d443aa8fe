"""Paging through a selection, newest first, and searching it."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import TypeVar

from django.db.models import Q, QuerySet

from runs.models import Attempt, ClassifiedError, LogArtifact, Run
from runs.selectors.selection import BadSelection, Selection

Row = TypeVar("Row")

PAGE_RUNS = 50
SEARCH_BUDGET_S = 2.0
_CHUNK_RUNS = 250
_SHORTEST_START = 7
_EPOCH = datetime.fromtimestamp(0, UTC)
_MICROSECOND = timedelta(microseconds=1)


@dataclass(frozen=True)
class Page:
    runs: list[Run]
    next: str | None
    # Set when a search ran out of time: older runs have not been looked at, and `next` goes on.
    searched_back_to: datetime | None = None


def page_of(selection: Selection, *, cursor: str | None = None, size: int = PAGE_RUNS) -> Page:
    runs = list(_after(selection.runs(), cursor)[: size + 1])
    return Page(runs[:size], _cursor(runs[size - 1]) if len(runs) > size else None)


def in_chunks(selection: Selection, *, cursor: str | None = None) -> Iterator[list[Run]]:
    """Every selected run, in constant memory."""
    while True:
        page = page_of(selection, cursor=cursor, size=_CHUNK_RUNS)
        if page.runs:
            yield page.runs
        if not (cursor := page.next):
            return


def search(
    selection: Selection,
    text: str,
    *,
    in_logs: bool,
    cursor: str | None = None,
    size: int = PAGE_RUNS,
    clock: Callable[[], float] = time.monotonic,
) -> Page:
    """Runs whose id, commit, task, branch, session, causes, commands or logs hold `text`.

    Letter case does not count. A run whose id is exactly `text` comes first, however old it is.
    """
    deadline = clock() + SEARCH_BUDGET_S
    found = [] if cursor else list(selection.runs().filter(run_id=text))
    for chunk in in_chunks(selection, cursor=cursor):
        for run in matching(chunk, text, in_logs=in_logs):
            if run.run_id != text:
                found.append(run)
                if len(found) >= size:
                    return Page(found, _cursor(run))
        if len(chunk) == _CHUNK_RUNS and clock() > deadline:
            return Page(found, _cursor(chunk[-1]), searched_back_to=chunk[-1].started_at)
    return Page(found, None)


def filters_matching(selection: Selection, text: str) -> list[str]:
    """Which of the task, branch, id and commit `text` names. An index answers each."""
    is_a_start = len(text) >= _SHORTEST_START
    names = ["task", "branch"]
    names += ["run_id"] * (is_a_start or selection.project.runs.filter(run_id=text).exists())
    names += ["commit"] * is_a_start
    free = (name for name in names if name not in selection.where)
    return [name for name in free if selection.narrowed({name: text}).runs().exists()]


def matching(runs: Sequence[Run], text: str, *, in_logs: bool) -> list[Run]:
    # In Python: logs are compressed, and the two databases fold letter case differently.
    wanted = text.casefold()
    found = {run.pk for run in runs if wanted in "\n".join(_names_of(run)).casefold()}
    of_runs = Q(attempt__run__in=[run.pk for run in runs])
    causes = ClassifiedError.objects.filter(of_runs).values_list("attempt__run__pk", "cause")
    found |= {key for key, cause in causes if wanted in cause.casefold()}
    if in_logs:
        logs = LogArtifact.objects.filter(of_runs).values_list("attempt__run__pk", "compressed")
        for key, compressed in logs:
            if key not in found and wanted in LogArtifact.unpack(compressed).casefold():
                found.add(key)
        attempts = Attempt.objects.filter(run__in=[run.pk for run in runs if run.pk not in found])
        found |= {each.run_id for each in attempts if wanted in _commands_of(each).casefold()}
    return [run for run in runs if run.pk in found]


def _names_of(run: Run) -> list[str]:
    sessions = [key.removeprefix("session=") for key in run.activity if key.startswith("session=")]
    return [run.run_id, run.stated.get("commit", ""), run.task, run.branch, run.cause, *sessions]


def _commands_of(attempt: Attempt) -> str:
    summaries = (step.get("summary", "") for step in attempt.steps or ())
    return "\n".join([attempt.stated.get("command", ""), *summaries])


def _cursor(run: Run) -> str:
    return f"{(run.started_at - _EPOCH) // _MICROSECOND}_{run.pk}"


def _after(runs: QuerySet[Run], cursor: str | None) -> QuerySet[Run]:
    if not cursor:
        return runs
    if not (parts := re.fullmatch(r"(-?[0-9]{1,16})_([0-9]{1,18})", cursor)):
        raise BadSelection("cursor", "the `next` value of an earlier answer")
    return older_than(runs, _EPOCH + int(parts[1]) * _MICROSECOND, int(parts[2]))


def older_than(runs: "QuerySet[Run, Row]", at: datetime, key: int) -> "QuerySet[Run, Row]":
    """Those of `Selection.runs()` that come after the run with this start and key."""
    return runs.filter(Q(at__lte=at), Q(at__lt=at) | Q(key__lt=key))
