"""Changing stored runs by other means than a report. The figures follow."""

from collections.abc import Callable

from django.db.models import QuerySet

from runs.access.models import Project
from runs.facts import RunFacts
from runs.ingestion.classify import reclassify, rules_of
from runs.ingestion.derive import derive
from runs.ingestion.failures import blamed_attempt
from runs.ingestion.store import note_changes, save, writing
from runs.models import Attempt, LogArtifact, Run
from runs.prices.estimates import prices_of
from runs.records import RunRecord, load_records
from runs.selectors.batches import batches


def revise(
    project: Project,
    runs: QuerySet[Run],
    change: Callable[[RunRecord], bool],
    *,
    dry_run: bool = False,
) -> int:
    """Pass each run to `change`, and store and count those for which it returns true.

    `change` alters what is stated or corrected, and sets `unsaved` on the attempts it touches.
    """
    count = 0
    for batch in batches(runs):
        with writing(project):
            records = load_records(batch, logs=LogArtifact.objects.all())
            changed = [record for record in records if change(record)]
            prices = prices_of(project)
            for record in changed:
                derive(record, prices)
            if not dry_run:
                save(project, changed)
        count += len(changed)
    return count


def delete_runs(project: Project, runs: QuerySet[Run]) -> int:
    count = 0
    for batch in batches(runs):
        with writing(project):
            doomed = list(batch.defer("stated"))
            note_changes(project, [(-1, RunFacts.of(run)) for run in doomed])
            Run.objects.filter(pk__in=[run.pk for run in doomed]).only("pk").delete()
        count += len(doomed)
    return count


def correct_class(run: Run, error_class: str, *, attempt: Attempt | None = None) -> None:
    """Set a person's class on a failed attempt, or else on the run. "" takes it back."""

    def correct(record: RunRecord) -> bool:
        blamed = blamed_attempt(record.run, record.in_order())
        target = record.attempts.get(attempt.key) if attempt else blamed
        if target:
            target.attempt.corrected_class = error_class
            reclassify(target, rules_of(run.project))
        elif attempt is None:
            record.run.corrected_class = error_class
        return True

    revise(run.project, run.project.runs.filter(pk=run.pk), correct)
