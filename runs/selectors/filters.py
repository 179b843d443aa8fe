"""The filters that pages and the API share, and what each one matches."""

import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import get_args

from django.db.models import Case, Exists, F, OuterRef, Q, Subquery, When
from django.db.models.lookups import Exact

from nexuscore.reporting.wire import OUTCOME_OF_STATUS, ChangeState
from nexuscore.taxonomy import ERROR_CLASSES, FAILURE_CLASSES, FAMILY_NAMES, classes_in
from runs.access.models import Project
from runs.facts import (
    COUNTED,
    DIMENSIONS,
    LABEL_PREFIX,
    LAST_RETRY_NUMBER,
    digest,
    dimension_value,
    facet,
)
from runs.models import COMMIT_CHARS, RunTag

Tag = tuple[str, str]

_CHANGE_SETS = {
    "any": get_args(ChangeState),
    "arrived": ("merged", "reverted"),
    "decided": ("merged", "reverted", "closed"),
}


@dataclass(frozen=True)
class Filter:
    accepts: str  # In words, for error messages and the API's docs.
    pattern: str
    condition: Callable[[str], Q] = lambda value: Q()
    # A tag that every matching run has, so that the search can start from its index.
    tag: Callable[[str], Tag | None] = lambda value: None
    # Its index is not in the order of the run list, so the matches are fetched and then sorted.
    finds_few: bool = False

    def allows(self, value: str) -> bool:
        return re.fullmatch(self.pattern, value, re.ASCII | re.DOTALL) is not None


def has_tag(*tags: Tag) -> Q:
    digests = [digest(*tag) for tag in tags]
    return Q(Exists(RunTag.objects.filter(run=OuterRef("pk"), digest__in=digests)))


def makes_changes(project: Project, column: str) -> Case:
    """Whether the task that a column of the outer query names has ever made a change."""
    # This is one step into an index. For EXISTS, PostgreSQL may read every change instead.
    names = project.git_changes.filter(task__gte=OuterRef(column)).order_by("task").values("task")
    return Case(When(Exact(Subquery(names[:1]), F(column)), then=True), default=False)


def _one_of(*values: str) -> tuple[str, str]:
    return f"one of {', '.join(values)}", "|".join(values)


def _dimension(name: str) -> Filter:
    return Filter(
        "the exact text, or (none) for runs that state none",
        ".+",
        lambda value: Q(**{name: dimension_value(value)}),
    )


def _flag(condition: Q) -> Filter:
    return Filter(*_one_of("true", "false"), lambda v: condition if v == "true" else ~condition)


def _tagged(name: str, accepts: str, pattern: str = ".+") -> Filter:
    return Filter(accepts, pattern, tag=lambda value: (name, value))


def _tagged_flag(name: str) -> Filter:
    return Filter(
        *_one_of("true", "false"),
        lambda value: Q() if value == "true" else ~has_tag((name, "true")),
        lambda value: (name, value) if value == "true" else None,
    )


def _starting_with(column: str, accepts: str, as_stored: Callable[[str], str] = str) -> Filter:
    """As a range, which an index can serve. These columns sort by code point."""

    def condition(value: str) -> Q:
        start = as_stored(value)
        return Q(**{f"{column}__gte": start, f"{column}__lt": start + chr(sys.maxunicode)})

    return Filter(accepts, ".+", condition, finds_few=True)


def _outcome(value: str) -> Q:
    return Q(outcome__in=COUNTED) if value == "counted" else Q(outcome=value)


def change_states(value: str) -> Sequence[str]:
    """The states that a value of the `change` filter stands for."""
    return _CHANGE_SETS.get(value, [value])


def _retries(value: str) -> Q:
    count, at_least, _ = value.partition("-")
    return Q(retry_count__gte=int(count)) if at_least else Q(retry_count=int(count))


def _retry(value: str) -> Q:
    wanted = value.split(":")
    possible = (
        [wanted[0], str(number), status]
        for number in range(2, LAST_RETRY_NUMBER + 1)
        for status in COUNTED
    )
    return has_tag(*(("retry", ":".join(p)) for p in possible if p[: len(wanted)] == wanted))


_GROUP_KEY = ("the key of a failure group", "[0-9a-f]{16}")

FILTERS: dict[str, Filter] = {
    **{name: _dimension(name) for name in DIMENSIONS},
    "repo": _dimension("repo"),
    "run_id": _starting_with("run_id", "a run's id, or its start"),
    "commit": _starting_with(
        "commit", "a commit, or its start", lambda v: v.lower()[:COMMIT_CHARS]
    ),
    "pr_number": Filter("a number", r"\d{1,14}", lambda value: Q(pr_number=int(value))),
    "outcome": Filter(*_one_of(*dict.fromkeys(OUTCOME_OF_STATUS.values()), "counted"), _outcome),
    "rated": _flag(Q(is_unrated=False)),
    "first_try": _flag(Q(first_try=True)),
    "recovered": _flag(Q(outcome="succeeded", first_try=False)),
    **{name: _tagged_flag(name) for name in ("verified", "doubtful", "resumed")},
    **{name: _tagged(name, "a tool's name") for name in ("tool", "tool_failed", "tool_denied")},
    "internal_retry": _tagged("internal_retry", *_one_of("any", *FAILURE_CLASSES)),
    "retried_model": _tagged("retried_model", "a model whose calls the agent itself retried"),
    "check_round": _tagged("check_round", "a round after a failed check, from 1", "[1-9]"),
    "session": _tagged("session", "an agent's session id"),
    "change": Filter(
        *_one_of(*get_args(ChangeState), *_CHANGE_SETS),
        lambda value: Q(change__state__in=change_states(value)),
    ),
    # Its condition needs the project, so `Selection` adds it.
    "task_makes_changes": Filter(*_one_of("true", "false")),
    "retries": Filter("a retry count, such as 2, or 2- for two or more", r"\d{1,10}-?", _retries),
    "class": Filter(*_one_of(*ERROR_CLASSES), tag=lambda value: ("class", value)),
    "failure_class": Filter(
        *_one_of(*FAILURE_CLASSES), lambda value: Q(outcome="failed", failure_class=value)
    ),
    "family": Filter(
        *_one_of(*FAMILY_NAMES),
        lambda name: Q(outcome="failed", failure_class__in=classes_in(name)),
    ),
    "group": Filter(*_GROUP_KEY, tag=lambda value: ("group", value)),
    "failure_group": Filter(
        *_GROUP_KEY, lambda value: Q(failure_group=value), lambda value: ("group", value)
    ),
    "without_group": Filter(*_GROUP_KEY, lambda value: ~has_tag(("group", value))),
    "retry": Filter(
        "the class that was retried, then optionally the attempt's number and its status, "
        "such as rate_limit:2:succeeded",
        f"({'|'.join(ERROR_CLASSES)})(:[2-{LAST_RETRY_NUMBER}](:({'|'.join(COUNTED)}))?)?",
        _retry,
        lambda value: ("retry", value) if value.count(":") == 2 else ("class", value.split(":")[0]),
    ),
}


def filter_named(name: str) -> Filter | None:
    if name.startswith(LABEL_PREFIX):
        label = LABEL_PREFIX + facet(name.removeprefix(LABEL_PREFIX))
        return Filter("the label's exact value", ".+", tag=lambda value: (label, facet(value)))
    return FILTERS.get(name)
