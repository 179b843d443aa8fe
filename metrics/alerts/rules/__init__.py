"""The rules. When several find the same trouble at once, the earliest here words the alert."""

from collections.abc import Mapping
from typing import Any

from metrics.alerts.rules import (
    doubtful,
    missed,
    needs_action,
    new_failure,
    paused,
    rate,
    spend,
    surge,
)
from metrics.alerts.rules.rule import AlertRule

RULES: tuple[type[AlertRule], ...] = (
    needs_action.NeedsAction,
    rate.LowRate,
    surge.Surge,
    new_failure.NewFailure,
    doubtful.Doubtful,
    paused.Paused,
    spend.HighSpend,
    missed.Missed,
)


def rules_with(saved: Mapping[str, Mapping[str, Any]]) -> dict[str, AlertRule]:
    return {rule.name: rule(saved.get(rule.name, {})) for rule in RULES}
