"""Applying today's rules to failures that the server diagnosed earlier."""

from collections import Counter

from django.db.models import Exists, OuterRef

from runs.access.models import Project
from runs.ingestion.classify import reclassify, rules_of
from runs.models import ClassifiedError
from runs.records import LOGS_EXPIRED, AttemptRecord, RunRecord
from runs.services.corrections import revise

_DIAGNOSED = ClassifiedError.Source.SERVER


def reclassify_project(project: Project, *, dry_run: bool = False) -> Counter[tuple[str, str]]:
    """Count the errors that change, by their old and new class."""
    moves: Counter[tuple[str, str]] = Counter()

    def moved(item: AttemptRecord) -> bool:
        old = item.error
        # Without the logs that it was diagnosed from, a second diagnosis could only be worse.
        if not old or old.source != _DIAGNOSED or LOGS_EXPIRED in item.stated:
            return False
        reclassify(item, rules_of(project))
        if (new := item.error) and _verdict(new) != _verdict(old):
            moves[old.error_class, new.error_class] += 1
            return True
        return False

    def change(record: RunRecord) -> bool:
        return sum(map(moved, record.attempts.values())) > 0

    diagnosed = ClassifiedError.objects.filter(attempt__run=OuterRef("pk"), source=_DIAGNOSED)
    revise(project, project.runs.filter(Exists(diagnosed)), change, dry_run=dry_run)
    return moves


def _verdict(error: ClassifiedError) -> tuple[object, ...]:
    return error.error_class, error.group_key, error.cause, error.rule, error.stream, error.line
