"""Scrubbing every other table of Nexus, whichever app it belongs to, column by column."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from django.apps import apps
from django.db import IntegrityError, models, transaction

from metrics.models import Rollup, RollupState
from nexusweb.scrubbing.erasers import Eraser, ValueEraser
from runs.fields import JsonTextField
from runs.models import Attempt, ClassifiedError, FailureGroup, LogArtifact, Run, RunChange
from runs.prices.models import ModelPrice
from runs.selectors.batches import in_batches

_OWN_PACKAGES = ("runs", "metrics", "nexusweb")
_HISTORY = (
    Run,
    Attempt,
    ClassifiedError,
    LogArtifact,
    FailureGroup,
    RunChange,
    Rollup,
    RollupState,
)
_JSON = (JsonTextField, models.JSONField)
# Columns that stop working if they change: credentials, addresses and rules.
_MUST_WORK = {"digest", "signing_secret", "destination", "slug", "scopes", "rules_toml"}


@dataclass
class TablesScrub:
    eraser: Eraser
    dry_run: bool
    changed: Counter[str] = field(default_factory=Counter)
    """Rows, by the name of their table."""
    left: list[str] = field(default_factory=list)
    """The places that still hold a secret, for a person to change."""

    def prices(self) -> None:
        """To come before the runs, whose costs are worked out again under the model's new name."""
        self._scrub_table(ModelPrice)

    def others(self) -> None:
        for model in apps.get_models():
            is_own = model.__module__.partition(".")[0] in _OWN_PACKAGES
            if is_own and model not in (*_HISTORY, ModelPrice) and any(_text_columns(model)):
                self._scrub_table(model)

    def _scrub_table(self, model: type[models.Model]) -> None:
        for batch in in_batches(model._base_manager.all()):
            for row in batch:
                self._scrub(row)

    def _scrub(self, row: models.Model) -> None:
        names = set(self._changes(row))
        # By today's rules a working credential is a secret too, but not a leaked one.
        if isinstance(self.eraser, ValueEraser):
            self.left += [_place(row, name) for name in sorted(names & _MUST_WORK)]
        if not (names := names - _MUST_WORK):
            return
        try:
            if not self.dry_run:
                self._store(row)
        except IntegrityError:
            self.left += [_place(row, name) for name in sorted(names)]
        else:
            self.changed[row._meta.label] += 1

    def _store(self, row: models.Model) -> None:
        """The row is read again under a lock, since the server may have changed it."""
        same = type(row)._base_manager.filter(pk=row.pk)
        with transaction.atomic():
            for current in same.select_for_update():
                changes = self._changes(current).items()
                same.update(**{name: new for name, new in changes if name not in _MUST_WORK})

    def _changes(self, row: models.Model) -> dict[str, Any]:
        changes = {}
        for column in _text_columns(type(row)):
            old = getattr(row, column.name)
            if old and (new := self._scrubbed(column, old)) != old:
                changes[column.name] = new
        return changes

    def _scrubbed(self, column: "models.Field[Any, Any]", value: Any) -> Any:
        if isinstance(column, _JSON):
            return self.eraser.data(value)
        text = (self.eraser.name if column.name == "session_id" else self.eraser.text)(value)
        return text if text == value else text[: column.max_length]


def _text_columns(model: type[models.Model]) -> Iterator["models.Field[Any, Any]"]:
    for column in model._meta.concrete_fields:
        is_text = isinstance(column, (models.CharField, models.TextField, *_JSON))
        if is_text and not column.primary_key and not column.choices:
            yield column


def _place(row: models.Model, column: str) -> str:
    return f"{row._meta.label} {row.pk}, {column}"
