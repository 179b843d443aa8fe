"""One recommendation from the advice on each class, and what it would have changed."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from metrics.policy.forms import LimitsForm, limits_text
from metrics.policy.selectors import Policies
from metrics.policy.services import flags_of
from nexuscore.core.retry.policy import ProjectPolicy, RetryPolicy
from runs.facts import Retry, dimension_value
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


def effect_of(policy: ProjectPolicy, selection: Selection) -> Effect:
    """Replay the latest retried runs. A longer wait is counted as a cost, and never as a cure."""
    effect = Effect()
    retried = selection.runs().filter(retry_count__gt=0)
    for started_at, outcome, retries in retried.values_list("started_at", "outcome", "retries")[
        :MOST_RUNS
    ]:
        made, dropped = _divided(map(Retry._make, retries), policy)
        added_ms = sum(_longer_by_ms(retry, policy) for retry in made)
        effect.runs += 1
        effect.ms_added += added_ms
        effect.runs_lost += outcome == "succeeded" and any(r.status == outcome for r in dropped)
        for retry in dropped:
            effect.retries_saved += 1
            effect.ms_saved += (retry.wait_ms or 0) + (retry.duration_ms or 0)
            if retry.cost_nano_usd is None:
                effect.unpriced += 1
            else:
                effect.nano_usd_saved = (effect.nano_usd_saved or 0) + retry.cost_nano_usd
        if dropped or added_ms:
            effect.latest_at = effect.latest_at or started_at
    return effect


def _divided(retries: Iterable[Retry], policy: ProjectPolicy) -> tuple[list[Retry], list[Retry]]:
    """Those that the policy allows, and the others. Once it refuses one, the call is over."""
    made: list[Retry] = []
    dropped: list[Retry] = []
    used, target = Counter[str](), made
    for retry in retries:
        if retry.number == 2:
            used, target = Counter(), made
        if used[retry.after_class] == policy.class_limits.get(retry.after_class):
            target = dropped
        used[retry.after_class] += 1
        target.append(retry)
    return made, dropped


def _longer_by_ms(retry: Retry, policy: ProjectPolicy) -> int:
    if not (first_s := policy.class_delays.get(retry.after_class)) or retry.wait_ms is None:
        return 0
    wait_s = min(first_s * 2 ** (retry.number - 2), RetryPolicy.max_delay)
    return max(int(wait_s * 1000) - retry.wait_ms, 0)


class Recommendation:
    """For the selection's task, or else for the whole project."""

    def __init__(self, selection: Selection, policy: ProjectPolicy) -> None:
        self.selection, self.policy = selection, policy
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
        return effect_of(self.policy, self.selection) if self.changes else None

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
