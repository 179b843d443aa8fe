"""Bring the runs that earlier releases stored up to date. Each step is safe to repeat."""

from collections.abc import Iterator
from typing import Any

from django.db.models import Exists, OuterRef, Q, TextField
from django.db.models.functions import Cast
from pydantic import ValidationError

from nexuscore.reporting import wire
from runs.access.models import Project
from runs.ingestion.parse import add_steps
from runs.models import Attempt
from runs.records import LOGS_EXPIRED, UNKNOWN_FIELDS, AttemptRecord, RunRecord
from runs.services.corrections import revise
from runs.steps import without_summaries

_STATED_TEXT = Cast("stated", TextField())


def derive_missing_activity() -> None:
    """Release 0.1 kept a run's internal retries, but counted them nowhere."""
    stated = Q(text__regex=r'"internal_retries":[1-9]')
    for project in Project.objects.all():
        runs = project.runs.alias(text=_STATED_TEXT).filter(activity={})
        revise(project, runs.filter(stated | _has_attempt(stated)), lambda record: True)


def derive_cost_and_rating() -> None:
    """Release 0.2 noted neither tokens without a cost, nor sessions that rates leave out."""
    uncosted = Q(text__contains='"input_tokens":') & ~Q(text__contains='"cost_usd":')
    lacks_cost = Q(cost_nano_usd=None, input_tokens__gt=0) | _has_attempt(uncosted)
    is_attended = Q(labels_text__contains='"interactive":"true"', is_unrated=False)
    for project in Project.objects.all():
        runs = project.runs.alias(labels_text=Cast("labels", TextField()))
        revise(project, runs.filter(lacks_cost | is_attended), lambda record: True)


def read_raw_steps() -> None:
    """Release 0.2 kept a list with one bad step in `details`, commands and all."""
    has_raw = _has_attempt(Q(text__contains='"steps":['))

    def read(record: RunRecord) -> bool:
        return sum(map(_read_raw_steps, record.attempts.values())) > 0

    for project in Project.objects.all():
        revise(project, project.runs.filter(has_raw), read)


def _has_attempt(condition: Q) -> Q:
    """Checked run by run. With `pk__in`, every batch would scan all attempts again."""
    attempts = Attempt.objects.alias(text=_STATED_TEXT).filter(condition, run=OuterRef("pk"))
    return Q(Exists(attempts))


def _read_raw_steps(item: AttemptRecord) -> bool:
    unknown = item.stated.get(UNKNOWN_FIELDS, {})
    raw = unknown["steps"] if isinstance(unknown.get("steps"), list) else []
    objects = [each for each in raw if isinstance(each, dict)]
    # Any other list is the sender's own data, under a name that had no meaning then.
    if not any(each.get("type") in ("model", "tool") for each in objects):
        return False
    del unknown["steps"]
    if (steps := list(_readable_steps(objects))) and not item.attempt.steps:
        add_steps(item.attempt, steps)
    if LOGS_EXPIRED in item.stated:
        item.attempt.steps = without_summaries(item.attempt.steps)
    item.unsaved = True
    return True


def _readable_steps(objects: list[dict[str, Any]]) -> Iterator[wire.Step]:
    """Each without its bad fields. One that lacks a type or a status is no step."""
    for fields in objects:
        try:
            yield wire.Step.model_validate(fields)
        except ValidationError as invalid:
            bad = {error["loc"][0] for error in invalid.errors()}
            if bad.isdisjoint(("type", "status")):
                yield wire.Step.model_validate({n: fields[n] for n in fields.keys() - bad})
