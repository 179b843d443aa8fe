"""Correct, reclassify and delete stored runs. Statistics are updated with them."""

from collections import Counter
from collections.abc import Callable

from django.db.models import Exists, OuterRef, QuerySet

from runs.access.models import Project
from runs.facts import RunFacts, digest
from runs.ingestion.classify import reclassify, rules_of
from runs.ingestion.derive import derive
from runs.ingestion.failures import final_failure
from runs.ingestion.store import note_changes, save, writing
from runs.models import Attempt, ClassifiedError, LogArtifact, Run, RunTag
from runs.prices.estimates import prices_of
from runs.records import LOGS_EXPIRED, AttemptRecord, RunRecord, load_records
from runs.selectors.batches import batches

_DIAGNOSED = ClassifiedError.Source.SERVER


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
            _forget_groups(project, {k for run in doomed for k in RunFacts.of(run).group_keys()})
        count += len(doomed)
    return count


def _forget_groups(project: Project, keys: set[str]) -> None:
    """Remove the groups that no run has any more, since a pattern can quote a leaked secret."""
    tags = RunTag.objects.filter(project=project)
    unused = [key for key in keys if not tags.filter(digest=digest("group", key)).exists()]
    if unused and project.sealed_before:
        # Expired runs are still counted under their groups.
        sealed = project.rollups.filter(sealed=True, cut="").values_list("groups", flat=True)
        counted = {name for groups in sealed for name in groups}
        unused = [key for key in unused if f"group={key}" not in counted]
    project.groups.filter(key__in=unused).delete()


def correct_class(run: Run, error_class: str, *, attempt: Attempt | None = None) -> None:
    """Override the class of a failed attempt, or else of the run. "" removes the override."""

    def correct(record: RunRecord) -> bool:
        final = final_failure(record.run, record.in_order())
        target = record.attempts.get(attempt.key) if attempt else final
        if target:
            target.attempt.corrected_class = error_class
            reclassify(target, rules_of(run.project))
        elif attempt is None:
            record.run.corrected_class = error_class
        return True

    revise(run.project, run.project.runs.filter(pk=run.pk), correct)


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
