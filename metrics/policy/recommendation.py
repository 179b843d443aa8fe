"""One recommendation from the advice on each class, and what it would have changed."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime
from functools import cached_property
from typing import Any

from django.db.models import QuerySet, TextField
from django.db.models.functions import Cast
from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import ngettext
from pydantic_core import from_json

from metrics.policy.forms import LimitsForm, limits_text
from metrics.policy.selectors import Policies
from metrics.policy.services import flags_of
from metrics.rollups.tallies import Tally
from metrics.summary import runs_by_retries
from nexuscore.core.retry.policy import ProjectPolicy, RetryPolicy
from runs.days import start_of
from runs.facts import dimension_value
from runs.models import Run
from runs.selectors.selection import Selection
from runs.templatetags.formats import class_name

MOST_RUNS = 5000


@dataclass
class Effect:
    """What a policy would have done to the runs that were retried."""

    runs: int = 0
    retries_saved: int = 0
    ms_saved: int = 0
    nano_usd_saved: int | None = None
    unpriced: int = 0  # Of the retries saved.
    ms_added: int = 0
    runs_lost: int = 0
    latest_at: datetime | None = None  # The last run that it would have changed.

    @property
    def is_partial(self) -> bool:
        return self.runs == MOST_RUNS

    def save_retry(self, ms: int, nano_usd: int | None) -> None:
        self.retries_saved += 1
        self.ms_saved += ms
        if nano_usd is None:
            self.unpriced += 1
        else:
            self.nano_usd_saved = (self.nano_usd_saved or 0) + nano_usd


def effect_of(policy: ProjectPolicy, selection: Selection, by_day: Mapping[date, Tally]) -> Effect:
    """Replay the latest retried runs. A longer wait is counted as a cost, and never as a cure."""
    retried = _latest_retried(selection, by_day)
    # Thousands of rows are read, so they skip Django's slow parsing of JSON and times.
    rows = retried.values_list("pk", "outcome", Cast("retries", TextField()))[:MOST_RUNS]
    effect, latest = Effect(), None
    for key, outcome, retries in rows:
        if _replay(from_json(retries), outcome, policy, effect):
            latest = latest or key
    if latest:
        effect.latest_at = retried.filter(pk=latest).values_list("started_at", flat=True).first()
    return effect


def _latest_retried(selection: Selection, by_day: Mapping[date, Tally]) -> QuerySet[Run]:
    """The figures say which retry counts and days to look at, so that no others are read."""
    counts, runs, since = set[int](), 0, selection.since
    for day, figures in reversed(list(by_day.items())):
        counts.update(map(int, runs_by_retries(figures)))
        if (runs := runs + figures["retries=1-"]) >= MOST_RUNS:
            since = max(start_of(day), since or start_of(day))
            break
    return selection.between(since, selection.until).runs().filter(retry_count__in=counts - {0})


def _replay(retries: list[list[Any]], outcome: str, policy: ProjectPolicy, effect: Effect) -> bool:
    """Add one run, with the fields of each `Retry`. Return whether the policy would change it."""
    limits, delays = policy.class_limits, policy.class_delays
    used: list[str] = []
    is_over = is_changed = is_lost = False
    for after_class, number, status, wait_ms, duration_ms, nano_usd in retries:
        if number == 2:
            used, is_over = [], False
        # Once the policy refuses a retry, the call is over.
        is_over = is_over or used.count(after_class) == limits.get(after_class)
        used.append(after_class)
        if is_over:
            effect.save_retry((wait_ms or 0) + (duration_ms or 0), nano_usd)
            is_changed, is_lost = True, is_lost or status == outcome == "succeeded"
        elif wait_ms is not None and (first_s := delays.get(after_class)):
            wait_s = min(first_s * 2 ** (number - 2), RetryPolicy.max_delay)
            if (added_ms := int(wait_s * 1000) - wait_ms) > 0:
                effect.ms_added += added_ms
                is_changed = True
    effect.runs += 1
    effect.runs_lost += is_lost
    return is_changed


class Recommendation:
    """For the selection's task, or else for the whole project. `by_day` is its `tally_by_day`."""

    def __init__(
        self, selection: Selection, policy: ProjectPolicy, by_day: Mapping[date, Tally]
    ) -> None:
        self.selection, self.policy, self._by_day = selection, policy, by_day
        named = selection.where.get("task")
        self.task = None if named is None else dimension_value(named)
        # Runners ask by task, so advice from any narrower selection cannot be given to them.
        self.can_apply = selection.where.keys() <= {"task"}
        policies = Policies(selection.project, timezone.now())
        self.row, self._in_force = policies.row(self.task), policies.limits(self.task)

    @cached_property
    def changes(self) -> list[str]:
        changes = []
        for name, limit in self.policy.class_limits.items():
            some = ngettext(
                "Retry “%(class)s” at most %(count)d time.",
                "Retry “%(class)s” at most %(count)d times.",
                limit,
            )
            words = some if limit else _("Stop retrying “%(class)s”.")
            changes.append(words % {"class": class_name(name), "count": limit})
        for name, delay in self.policy.class_delays.items():
            words = _("Wait %(seconds)d s before the first retry of “%(class)s”.")
            changes.append(words % {"class": class_name(name), "seconds": delay})
        return changes

    @cached_property
    def effect(self) -> Effect | None:
        return effect_of(self.policy, self.selection, self._by_day) if self.changes else None

    @property
    def is_applied(self) -> bool:
        wanted, held = self.policy, self._in_force
        has_limits = wanted.class_limits.items() <= held.class_limits.items()
        has_delays = wanted.class_delays.items() <= held.class_delays.items()
        return bool(self.changes) and has_limits and has_delays

    @property
    def fields(self) -> dict[str, str]:
        return {name: limits_text(getattr(self.policy, name)) for name in LimitsForm.base_fields}

    def snippets(self) -> dict[str, str]:
        keys, arguments = [], []
        for setting in LimitsForm.base_fields:
            if by_class := getattr(self.policy, setting):
                table = ", ".join(f"{name} = {amount:g}" for name, amount in by_class.items())
                keys.append(f"{setting.removesuffix('s')} = {{ {table} }}")
                arguments.append(f"{setting}={json.dumps(by_class)}")
        return {
            "flags": flags_of(self.policy),
            "pipeline": "\n".join(keys),
            "python": f"@retry({', '.join(arguments)})",
        }
