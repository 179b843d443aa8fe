"""The text of the run page: how the run went, what it used and where it ran."""

import json
import re
from collections.abc import Container
from datetime import datetime, timedelta
from itertools import takewhile
from typing import NamedTuple

from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from nexuscore.diagnosis.result import LIKELY
from nexuscore.diagnosis.rule import advice_for
from nexuscore.reporting.values import lower_case
from nexuscore.taxonomy import ALL_CLASSES, LOST, UNKNOWN
from runs.access.models import Project
from runs.facts import DIMENSIONS, LABEL_PREFIX
from runs.ingestion.classify import rules_of
from runs.ingestion.derive import final_failure
from runs.models import Run
from runs.records import AttemptRecord, RunRecord, Stated, details_of
from runs.selectors.selection import Selection
from runs.selectors.urls import runs_url
from runs.templatetags.formats import class_name, moment, number
from runs.templatetags.navigation import filter_name

_WEB_ADDRESS = re.compile(r"https?://[^\s/\\]\S*", re.IGNORECASE)
_LONG_HASH = re.compile(r"^([0-9a-f]{12})[0-9a-f]{28,52}$")
_COUNTS = (
    "input_tokens",
    "output_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "turns",
    "internal_retries",
)


class Fact(NamedTuple):
    name: str
    value: object
    url: str = ""
    is_external: bool = False


class Guidance(NamedTuple):
    error_class: str
    meaning: str
    advice: str


def answer(run: Run, attempts: list[AttemptRecord]) -> str:
    """What happened, in a sentence."""
    if lower_case(run.status) == LOST:
        return _("Lost: its runner was last heard from on %(time)s.") % {
            "time": moment(run.finished_at)
        }
    if run.outcome == "failed":
        return _failure(run, attempts)
    if run.is_doubtful:
        return _("Reported success, but the work may not be done.")
    if run.outcome == "succeeded":
        return " ".join([_success(run), *[_("The work passed its check.")] * run.is_verified])
    if run.outcome == "running":
        return _progress(attempts)
    if run.outcome == "skipped" and isinstance(why := details_of(run.stated).get("paused"), str):
        return _("Not started, so it counts in no rate. %(reason)s") % {"reason": why}
    if run.outcome == "skipped":
        return _("Skipped, so it counts in no rate.")
    return _("Cancelled, so it counts in no rate.")


def _failure(run: Run, attempts: list[AttemptRecord]) -> str:
    if run.failure_class == UNKNOWN:
        return _("Failed, and no reported error explains why.")
    if (final := final_failure(run, attempts)) is None:
        return _("Failed: %(class)s.") % {"class": class_name(run.failure_class)}
    stage = final.attempt.stage
    # Failovers and rounds of healing are separate calls, and all of them were tries.
    of_stage = (each for each in reversed(attempts) if each.attempt.stage == stage)
    tries = takewhile(lambda each: each.attempt.status != "succeeded", of_stage)
    count = max(final.attempt.number, sum(each.error is not None for each in tries))
    values = {"stage": stage, "class": class_name(run.failure_class), "count": number(count)}
    if final.error and final.error.rule == LIKELY:
        values["class"] = _("%(class)s (likely)") % values
    if any(each.attempt.stage != stage for each in attempts):
        sentence = ngettext(
            "%(class)s: the stage “%(stage)s” failed after %(count)s attempt.",
            "%(class)s: the stage “%(stage)s” failed after %(count)s attempts.",
            count,
        )
    else:
        sentence = ngettext(
            "%(class)s: the run failed after %(count)s attempt.",
            "%(class)s: the run failed after %(count)s attempts.",
            count,
        )
    return sentence % values


def _success(run: Run) -> str:
    if run.first_try:
        return _("Succeeded at the first try.")
    classes = ", ".join(dict.fromkeys(class_name(name) for name, _group in run.errors))
    values = {"class": classes, "count": number(run.retry_count)}
    if not run.retry_count:
        return _("Succeeded after an error: %(class)s.") % values
    if not run.last_error_class:
        sentence = ngettext(
            "Succeeded after %(count)s retry.",
            "Succeeded after %(count)s retries.",
            run.retry_count,
        )
    else:
        sentence = ngettext(
            "Succeeded after %(count)s retry (%(class)s).",
            "Succeeded after %(count)s retries (%(class)s).",
            run.retry_count,
        )
    return sentence % values


def _progress(attempts: list[AttemptRecord]) -> str:
    last = attempts[-1] if attempts else None
    if (
        last
        and last.error
        and last.stated.get("action") == "retry"
        and "finished_at" in last.stated
    ):
        ended = datetime.fromisoformat(last.stated["finished_at"])
        until = moment(ended + timedelta(seconds=last.stated.get("wait_s", 0)))
        words = _("%(class)s: waiting until %(time)s, to try again.")
        return words % {"class": class_name(last.error.error_class), "time": until}
    if not attempts or attempts[-1].attempt.status != "running":
        return _("Still running.")
    stage, _call, count = attempts[-1].attempt.key
    sentence = _("Still running: attempt %(number)s of %(stage)s.")
    return sentence % {"number": number(count), "stage": stage}


def doubts(run: Run) -> list[str]:
    words = {
        "tools_denied": _("The agent was denied a tool."),
        "tools_failed": _("None of the agent's tool calls succeeded."),
        "tests_changed": _("The run changed tests that existed, or which tests run."),
        "agent_failed": _("An agent inside the command failed, and a later one succeeded."),
        "empty_answer": _("The agent’s answer was empty."),
        "unfinished": _("The agent ended on a tool call, or left work running."),
    }
    return [words[name] for name in run.stated.get("warnings", ()) if name in words]


def guidance(project: Project, error_class: str, rule: str) -> Guidance | None:
    """What a class means, and what to do about it."""
    if not (known := ALL_CLASSES.get(error_class)):
        return None
    return Guidance(error_class, _(known.meaning), _(advice_for(known.id, rule, rules_of(project))))


def usage(record: RunRecord) -> dict[str, int | None]:
    return {name: record.total(name) for name in _COUNTS}


def context_facts(run: Run) -> list[Fact]:
    """What the run states about where it ran. What a list can filter by leads to that list."""
    filtered = [(name, getattr(run, name)) for name in (*DIMENSIONS, "repo", "pr_number")]
    facts = [
        *(_filter_fact(run, name, value) for name, value in filtered),
        Fact(_("Commit"), _LONG_HASH.sub(r"\1", run.stated.get("commit", ""))),
        Fact(_("Files changed"), run.stated.get("files_changed")),
        link_fact(_("CI job"), run.stated.get("ci_url", "")),
    ]
    return [fact for fact in facts if fact.value not in (None, "")]


def link_fact(name: str, address: str) -> Fact:
    """Only a web address becomes a link."""
    is_link = bool(_WEB_ADDRESS.fullmatch(address))
    return Fact(name, address, address if is_link else "", is_external=is_link)


def label_facts(run: Run) -> list[Fact]:
    return [_filter_fact(run, LABEL_PREFIX + name, value) for name, value in run.labels.items()]


def details(stated: Stated, *, without: Container[str] = ()) -> list[Fact]:
    return [
        Fact(name, value if isinstance(value, str) else _json(value))
        for name, value in details_of(stated).items()
        if name not in without
    ]


def _filter_fact(run: Run, name: str, value: object) -> Fact:
    return Fact(
        filter_name(name), value, runs_url(Selection(run.project, where={name: str(value)}))
    )


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, indent=2)
