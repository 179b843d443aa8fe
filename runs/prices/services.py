"""Set and remove prices, and reprice the stored runs."""

import json
from decimal import Decimal

from django.db.models import Exists, OuterRef, Q

from runs.access.audit import audit
from runs.access.models import Project
from runs.ingestion.store import writing
from runs.models import Attempt
from runs.prices.models import ModelPrice, Repricing
from runs.records import RunRecord
from runs.selectors.batches import BATCH_RUNS
from runs.services.corrections import revise

_KINDS = ("input", "output", "cache read", "cache write")


def set_price(project: Project, model: str, *, actor: str, **amounts: Decimal | None) -> None:
    with writing(project):
        price, _ = project.prices.update_or_create(model=model, defaults=amounts)
        listed = (f"{kind} ${usd}" for kind, usd in zip(_KINDS, price.amounts, strict=True) if usd)
        detail = f"{model}: {', '.join(listed)} a million tokens"
        audit(project, actor=actor, action="price.set", detail=detail)
        repricing = project.repricings.create(model=model)
    _advance(repricing)


def remove_price(price: ModelPrice, *, actor: str) -> None:
    project = price.project
    with writing(project):
        price.delete()
        audit(project, actor=actor, action="price.removed", detail=price.model)
        repricing = project.repricings.create(model=price.model)
    _advance(repricing)


def reprice_runs() -> None:
    """The worker's job. A change reaches the newest runs at once, and the others from here."""
    pending = Repricing.objects.filter(project__is_deleted=False).select_related("project")
    while repricings := list(pending.all()):
        for repricing in repricings:
            _advance(repricing)


def _advance(repricing: Repricing) -> None:
    """Look at one more batch of runs."""
    project, row = repricing.project, Repricing.objects.filter(pk=repricing.pk)
    runs = project.runs.filter(pk__lt=repricing.before) if repricing.before else project.runs
    keys = list(runs.order_by("-pk").values_list("pk", flat=True)[:BATCH_RUNS])
    names_it = Q(stated__contains=json.dumps(repricing.model, ensure_ascii=False))
    attempts = Attempt.objects.filter(names_it, run=OuterRef("pk"))
    revise(project, project.runs.filter(names_it | Exists(attempts), pk__in=keys), _uncosted)
    if len(keys) < BATCH_RUNS:
        row.delete()
    else:
        row.update(before=keys[-1])


def _uncosted(record: RunRecord) -> bool:
    parts = (record.run.stated, *(item.stated for item in record.attempts.values()))
    return any(
        stated.get("cost_partial") or ("input_tokens" in stated and "cost_usd" not in stated)
        for stated in parts
    )
