"""Keep failure groups whole through upgrades, corrections and reclassification."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from django.db.models import Exists, OuterRef, QuerySet

from nexuscore.diagnosis.grouping import VERSION, Group, group_of
from nexuscore.taxonomy import UNEXPECTED
from runs.access.models import Project
from runs.facts import digest
from runs.ingestion.classify import Links, reclassify, rediagnosed, rules_of
from runs.models import ClassifiedError, FailureGroup, GroupLink, LogArtifact, Run, RunTag
from runs.records import AttemptRecord, RunRecord, load_records
from runs.services.corrections import revise, unused_groups

# Of an older group's runs, this many of the latest show which keys its errors get now.
_SAMPLED_RUNS = 20


def runs_in(group: FailureGroup) -> QuerySet[Run]:
    tags = RunTag.objects.filter(project=group.project_id, digest=digest("group", group.key))
    return Run.objects.filter(pk__in=tags.values("run"))


def link_older_groups() -> None:
    """After an upgrade, lead new errors to the groups that an earlier version made for them.

    Where several now have one key, the last to be resolved or ignored gets it, else the newest.
    """
    older = FailureGroup.objects.filter(version__lt=VERSION)
    groups = older.select_related("project").order_by("-pk")
    triaged = groups.exclude(state=FailureGroup.State.OPEN).order_by("-state_changed_at")
    for group in (*triaged, *groups.filter(state=FailureGroup.State.OPEN)):
        _link(group, _current_keys(group))
    older.update(version=VERSION)


def _current_keys(group: FailureGroup) -> set[str]:
    """An open group that held several faults keeps only its latest, so that they come apart."""
    is_open = group.state == FailureGroup.State.OPEN
    runs = runs_in(group).order_by("-started_at")[: 1 if is_open else _SAMPLED_RUNS]
    own_class = group.original_class or group.error_class
    keys = set()
    for record in load_records(runs, logs=LogArtifact.objects.all()):
        if record.run.failure_group == group.key or not record.attempts:
            keys.add(group_of(own_class, record.run.cause).key)
        for item in record.attempts.values():
            if item.error and item.error.group_key == group.key:
                keys |= {group_of(own_class, item.error.cause).key, *_key_today(item, group)}
    return keys or {group_of(own_class, group.pattern).key}


def _key_today(item: AttemptRecord, group: FailureGroup) -> Iterator[str]:
    """A newer runner may give the same output another class or cause."""
    if error := rediagnosed(item, rules_of(group.project)):
        yield error.group_key


def _link(group: FailureGroup, keys: set[str]) -> None:
    links = (GroupLink(project_id=group.project_id, key=key, group=group) for key in keys)
    GroupLink.objects.bulk_create(links, ignore_conflicts=True)


def correct_group(group: FailureGroup, error_class: str) -> None:
    """Set the class of all the group's errors, past and future. "" removes the override."""
    project, original = group.project, group.original_class or group.error_class
    if group.original_class:
        project.links.filter(group=group, key__in=_twin_keys(group)).delete()
    group.error_class = error_class or original
    group.original_class = original if group.error_class != original else ""
    group.save(update_fields=["error_class", "original_class"])
    twins = _twin_keys(group) if group.original_class else set()
    project.links.filter(key__in=twins).delete()
    members = {group.key, *twins}
    _link(group, members)

    def correct(record: RunRecord) -> bool:
        keys = {group_of(original, record.run.cause).key} if not record.attempts else set()
        for item in record.attempts.values():
            if item.error and item.error.group_key in members:
                reclassify(item, rules_of(project))
                if item.error.error_class == original:
                    keys.add(item.error.group_key)
        _link(group, keys)
        return True

    tags = RunTag.objects.filter(project=project, digest__in=[digest("group", k) for k in members])
    revise(project, project.runs.filter(pk__in=tags.values("run")), correct)
    project.groups.filter(key__in=unused_groups(project, twins)).update(moved_to=group.key)


def _twin_keys(group: FailureGroup) -> set[str]:
    """The keys of the group's causes under its present class. Apart, they would look the same."""
    runs = runs_in(group).order_by("-started_at")[:_SAMPLED_RUNS]
    errors = ClassifiedError.objects.filter(attempt__run__in=list(runs), group_key=group.key)
    causes = {*errors.values_list("cause", flat=True)}
    causes |= {run.cause for run in runs if run.failure_group == group.key}
    # Its runs may have expired.
    causes = causes or {group.pattern} - {""}
    keys = {group_of(group.error_class, cause).key for cause in causes} - {group.key}
    others = group.project.groups.exclude(original_class="").filter(key__in=keys)
    return keys - {*others.values_list("key", flat=True)}


@dataclass
class _Reclassification:
    project: Project
    dry_run: bool
    links: Links
    moves: Counter[tuple[str, str]] = field(default_factory=Counter)
    successors: dict[str, str] = field(default_factory=dict)

    def change(self, record: RunRecord) -> bool:
        return sum(map(self._moved, record.attempts.values())) > 0

    def _moved(self, item: AttemptRecord) -> bool:
        old, new = item.error, rediagnosed(item, rules_of(self.project))
        if not (old and new):
            return False
        self.links.follow(new)
        if _verdict(new) == _verdict(old):
            return False
        item.error, item.unsaved = new, True
        self.moves[old.error_class, new.error_class] += 1
        if not self.dry_run and new.group_key != old.group_key:
            pattern = group_of(new.error_class, new.cause).pattern
            hand_over(self.project, old.group_key, Group(new.group_key, new.error_class, pattern))
            self.successors[old.group_key] = new.group_key
        return True


def reclassify_project(project: Project, *, dry_run: bool = False) -> Counter[tuple[str, str]]:
    """Apply today's rules and grouping. Counts the errors that change, by old and new class."""
    work = _Reclassification(project, dry_run, Links(project))
    errors = ClassifiedError.objects.filter(attempt__run=OuterRef("pk"))
    open_to_change = errors.filter(source="server") | errors.filter(error_class=UNEXPECTED)
    revise(project, project.runs.filter(Exists(open_to_change)), work.change, dry_run=dry_run)
    for key in unused_groups(project, work.successors):
        project.groups.filter(key=key).update(moved_to=work.successors[key])
        project.groups.filter(moved_to=key).update(moved_to=work.successors[key])
    return work.moves


def hand_over(project: Project, old_key: str, new: Group) -> None:
    """A group that was resolved or ignored stays so under its new key."""
    for state in project.groups.filter(key=old_key).values("state", "state_changed_at"):
        defaults = new._asdict() | dict(state) | {"version": VERSION}
        project.groups.get_or_create(key=new.key, defaults=defaults)


def _verdict(error: ClassifiedError) -> tuple[object, ...]:
    return error.error_class, error.group_key, error.cause, error.rule, error.stream, error.line
