"""Scrubbing a project's runs, and the failure groups and rollups that come from them."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

from metrics.models import Rollup
from metrics.policy.services import scrub_names
from metrics.rollups.dimensions import bucket_digest, dimensions_name
from metrics.rollups.update import fold, rollups_locked
from metrics.tasks.services import scrub_tasks
from nexuscore.diagnosis.grouping import Group, group_of
from nexusweb.scrubbing.erasers import Eraser
from nexusweb.scrubbing.records import scrub_record
from runs.access.models import Project
from runs.facts import LABEL_PREFIX, digest, facet
from runs.ingestion.classify import Links
from runs.ingestion.derive import errors_of, failure_of
from runs.ingestion.store import writing
from runs.models import FailureGroup, LogArtifact, RunTag
from runs.records import RunRecord, load_records
from runs.selectors.batches import in_batches
from runs.services.corrections import revise
from runs.services.groups import hand_over

_ROLLUP_TEXTS = ("cut", "values", "groups", "activity", "tasks", "task_costs")
_RUNS_READ_AT_ONCE = 100
# Their logs are redacted while other writers wait.
_RUNS_WRITTEN_AT_ONCE = 10


class HistoryScrub:
    """Reads without a lock, and takes one only for the few rows that change."""

    def __init__(self, project: Project, eraser: Eraser, *, dry_run: bool) -> None:
        self.project, self.eraser, self.dry_run = project, eraser, dry_run
        # The group to which each group has lost runs, by the old key.
        self._successors: dict[str, Group] = {}
        self._links = Links(project)

    def runs(self) -> Iterator[tuple[int, list[int]]]:
        """For each batch: how many runs were read, and the keys of those that held a secret."""
        for batch in in_batches(self.project.runs.all(), _RUNS_READ_AT_ONCE):
            records = load_records(batch, logs=LogArtifact.objects.all())
            keys = [record.run.pk for record in records if self._scrub(record, store=False)]
            if not self.dry_run:
                self._rewrite(keys)
            yield len(batch), keys

    def derived(self) -> Counter[str]:
        """To follow `runs`. Counts the groups and sealed rollups that held a secret."""
        if not self.dry_run:
            # The journal holds the runs' old values, and folding it empties their old rollups.
            fold(self.project)
            scrub_names(self.project, self.eraser.text)
            scrub_tasks(self.project, self.eraser.text)
        retired = dict(self._groups_to_retire())
        rollups = self._scrub_sealed_rollups({old.key: new.key for old, new in retired.items()})
        for old, new in () if self.dry_run else retired.items():
            with writing(self.project):
                hand_over(self.project, old.key, new)
                if not self._has_runs(old):
                    old.delete()
        return Counter({"failure groups": len(retired), "sealed rollups": rollups})

    def _rewrite(self, keys: list[int]) -> None:
        for start in range(0, len(keys), _RUNS_WRITTEN_AT_ONCE):
            some = self.project.runs.filter(pk__in=keys[start : start + _RUNS_WRITTEN_AT_ONCE])
            revise(self.project, some, partial(self._scrub, store=True))

    def _scrub(self, record: RunRecord, *, store: bool) -> bool:
        before = _groups_of(record, self._links)
        if not scrub_record(record, self.eraser):
            return False
        for old, new in zip(before, _groups_of(record, self._links), strict=False):
            if old.key != new.key:
                self._successors[old.key] = new
                if store:
                    hand_over(self.project, old.key, new)
        return True

    def _groups_to_retire(self) -> Iterator[tuple[FailureGroup, Group]]:
        for batch in in_batches(self.project.groups.all()):
            for group in batch:
                new = self._successors.get(group.key)
                # In a dry run its runs have yet to leave it.
                is_leaving = new is not None and self.dry_run
                new = new or self._without_secret(group)
                if new and (is_leaving or not self._has_runs(group)):
                    yield group, new
                elif new and not self.dry_run:
                    # Its key does not depend on the secret, but its pattern may quote it.
                    group.pattern = self.eraser.pattern(group.pattern)
                    group.save(update_fields=["pattern"])

    def _without_secret(self, group: FailureGroup) -> Group | None:
        """For a group whose runs have gone, and left only its pattern."""
        pattern = self.eraser.pattern(group.pattern)
        return group_of(group.error_class, pattern) if pattern != group.pattern else None

    def _has_runs(self, group: FailureGroup) -> bool:
        return RunTag.objects.filter(
            project=self.project, digest=digest("group", group.key)
        ).exists()

    def _scrub_sealed_rollups(self, new_keys: dict[str, str]) -> int:
        """They cannot be recounted, so they are renamed. Rows that now share a name add up."""
        count = 0
        for batch in in_batches(self.project.rollups.filter(sealed=True)):
            changed = [rollup for rollup in batch if self._scrub_rollup(rollup, new_keys)]
            if changed and not self.dry_run:
                with rollups_locked(self.project):
                    Rollup.objects.bulk_update(changed, ["digest", *_ROLLUP_TEXTS])
            count += len(changed)
        return count

    def _scrub_rollup(self, rollup: Rollup, new_keys: dict[str, str]) -> bool:
        before = [getattr(rollup, name) for name in _ROLLUP_TEXTS]
        rollup.tasks, rollup.task_costs = map(self._by_task, (rollup.tasks, rollup.task_costs))
        activity: Counter[str] = Counter()
        for key, amount in rollup.activity.items():
            activity[self.eraser.text(key)] += amount
        rollup.activity = dict(activity)
        if rollup.cut.startswith(LABEL_PREFIX) and not rollup.values:
            name = self.eraser.text(rollup.cut.removeprefix(LABEL_PREFIX))
            cut, values = [LABEL_PREFIX + facet(name)], []
        elif rollup.cut.startswith(LABEL_PREFIX):
            label = {rollup.cut.removeprefix(LABEL_PREFIX): rollup.values[0]}
            [(name, value)] = self.eraser.data(label).items()
            cut, values = [LABEL_PREFIX + facet(name)], [value]
        else:
            cut = rollup.cut.split(",") if rollup.cut else []
            values = [self.eraser.text(value) for value in rollup.values]
        rollup.cut, rollup.values = dimensions_name(tuple(cut)), [facet(value) for value in values]
        rollup.digest = bucket_digest(tuple(cut), tuple(rollup.values))
        rollup.groups = _regrouped(rollup.groups, new_keys)
        return before != [getattr(rollup, name) for name in _ROLLUP_TEXTS]

    def _by_task(self, tally: dict[str, int]) -> dict[str, int]:
        renamed: Counter[str] = Counter()
        for key, amount in tally.items():
            kind, colon, task = key.partition(":")
            renamed[kind + colon + facet(self.eraser.text(task))] += amount
        return dict(renamed)


def _groups_of(record: RunRecord, links: Links) -> list[Group]:
    attempts = record.in_order()
    causes = errors_of(record.run, attempts, links)
    if record.run.outcome == "failed":
        causes = [failure_of(record.run, attempts, causes, links), *causes]
    return [cause.group for cause in causes]


def _regrouped(tally: dict[str, int], new_keys: dict[str, str]) -> dict[str, int]:
    """Each name in a tally of groups ends in a group's key, after "=" or ":"."""
    regrouped: Counter[str] = Counter()
    for name, amount in tally.items():
        key = name.replace("=", ":").rpartition(":")[2]
        regrouped[name.removesuffix(key) + new_keys.get(key, key)] += amount
    return dict(regrouped)
