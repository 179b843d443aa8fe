"""Correct and delete stored runs. Statistics are updated with them."""

from collections.abc import Callable, Iterable

from django.db.models import Q, QuerySet

from runs.access.models import Project
from runs.facts import RunFacts, digest
from runs.ingestion.classify import Links, reclassify, rules_of
from runs.ingestion.derive import derive, final_failure
from runs.ingestion.store import forget_last_attempts, locked, note_changes, save, writing
from runs.models import Attempt, FailureGroup, LogArtifact, Run, RunTag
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
            records = load_records(locked(batch), logs=LogArtifact.objects.all())
            changed = [record for record in records if change(record)]
            prices, links = prices_of(project), Links(project)
            for record in changed:
                derive(record, prices, links)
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
    """A pattern can quote a leaked secret, so it goes with the group's last run.

    What people have said of a group is kept, in case its failure comes back.
    """
    forget_last_attempts(project, keys)
    unused = unused_groups(project, keys)
    groups = project.groups.filter(Q(key__in=unused) | Q(moved_to__in=unused))
    groups.filter(state=FailureGroup.State.OPEN, original_class="").delete()
    groups.update(pattern="")


def unused_groups(project: Project, keys: Iterable[str]) -> list[str]:
    tags = RunTag.objects.filter(project=project)
    unused = [key for key in keys if not tags.filter(digest=digest("group", key)).exists()]
    if unused and project.sealed_before:
        # Expired runs are still counted under their groups.
        sealed = project.rollups.filter(sealed=True, cut="").values_list("groups", flat=True)
        counted = {name for groups in sealed for name in groups}
        unused = [key for key in unused if f"group={key}" not in counted]
    return unused


def correct_class(run: Run, error_class: str, *, attempt: Attempt | None = None) -> None:
    """Override the class of a failed attempt and those like it, or else that of the run.

    "" removes the override.
    """

    def correct(record: RunRecord) -> bool:
        final = final_failure(record.run, record.in_order())
        target = record.attempts.get(attempt.key) if attempt else final
        if target and target.error:
            key = target.error.group_key
            for item in record.attempts.values():
                if item.error and item.error.group_key == key:
                    item.attempt.corrected_class = error_class
                    reclassify(item, rules_of(run.project))
        elif attempt is None:
            record.run.corrected_class = error_class
        return True

    revise(run.project, run.project.runs.filter(pk=run.pk), correct)
