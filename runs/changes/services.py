"""Store the changes that runs report, and the states that `nexus sync` finds."""

import secrets
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta

from django.db.models import Q
from django.utils import timezone

from nexuscore.git.change import joined
from nexuscore.reporting import wire
from runs.access.models import Project
from runs.changes.models import Change, Sync, label_tag
from runs.facts import DIMENSIONS, digest
from runs.models import Run
from runs.records import Stated, time_of

# For this long after its run, a change can still be found merged, or reverted.
FOLLOWED_FOR = timedelta(days=90)

_OUTCOME = ("state", "state_at", "landed", "is_synced")
_COPIED = ("started_at", "repo", *DIMENSIONS)
_MAX_ADDRESS_CHARS = 500


def save_changes(project: Project, runs: Iterable[Run]) -> None:
    """Bring the changes of these stored runs up to date. Call it under the project's lock."""
    if not (changed := [run for run in runs if "change" in run.stated]):
        return
    stored = {each.run_id: each for each in Change.objects.filter(run__in=changed)}
    rows = [_updated(stored.get(run.pk) or _new(project, run), run) for run in changed]
    Change.objects.bulk_create(row for row in rows if not row.pk)
    _save(list(stored.values()))
    _join(project, rows)


def _new(project: Project, run: Run) -> Change:
    return Change(project=project, run=run, group=secrets.randbits(63), stated={})


def _updated(row: Change, run: Run) -> Change:
    stated: Stated = run.stated["change"]
    for name in _COPIED:
        setattr(row, name, getattr(run, name))
    row.label_tags = "".join(label_tag(*label) for label in run.labels.items())
    if "state" in stated and not row.is_synced:
        row.state, row.state_at = stated["state"], time_of(stated, "state_at")
        row.landed = stated.get("landed", [])
    if "pull_request" in stated:
        row.pull_request = stated["pull_request"][:_MAX_ADDRESS_CHARS]
    is_known = "patch_id" in stated and "base" in stated
    row.work = digest(run.repo, stated["base"], stated["patch_id"]) if is_known else None
    row.stated = stated
    return row


def record_sync(project: Project, repo: str, found: Mapping[int, wire.Change]) -> None:
    """Take in what was found for some changes, by their ids. Call it under the project's lock."""
    rows = list(project.git_changes.filter(repo=repo, pk__in=list(found)))
    for row in rows:
        news = found[row.pk]
        if news.state:
            row.state, row.state_at, row.landed = news.state, news.state_at, news.landed or []
            row.is_synced = True
        row.pull_request = (news.pull_request or row.pull_request)[:_MAX_ADDRESS_CHARS]
    _save(rows)
    _join(project, rows)
    Sync.objects.update_or_create(project=project, repo=repo, defaults={"at": timezone.now()})


def _join(project: Project, rows: Sequence[Change]) -> None:
    """Put changes that are one into one group, with one state: that which was found last."""
    addresses, works = (
        {row.pull_request for row in rows} - {""},
        {row.work for row in rows} - {None},
    )
    related = project.git_changes.filter(
        Q(pull_request__in=addresses) | Q(work__in=works) | Q(group__in={row.group for row in rows})
    )
    members = project.git_changes.filter(group__in=related.values("group")).defer("stated")
    changed, fresh = [], {row.pk for row in rows if row.is_synced or row.state != "open"}
    for group in joined(members, _identities):
        leader = max(group, key=lambda row: (row.pk in fresh, row.state != "open", -row.pk))
        for row in group:
            if any(getattr(row, name) != getattr(leader, name) for name in ("group", *_OUTCOME)):
                vars(row).update({name: getattr(leader, name) for name in ("group", *_OUTCOME)})
                changed.append(row)
    Change.objects.bulk_update(changed, ["group", *_OUTCOME], batch_size=100)


def _identities(row: Change) -> list[object]:
    named = {"group": row.group, "pull_request": row.pull_request, "work": row.work}
    return [each for each in named.items() if each[1]]


def _save(rows: Sequence[Change]) -> None:
    columns = [field.name for field in Change._meta.fields if not field.primary_key]
    Change.objects.bulk_create(
        rows, update_conflicts=True, unique_fields=["pk"], update_fields=columns
    )


def keep_without_runs(run_keys: Sequence[int]) -> None:
    """Retention is about to remove these runs, and their changes must stay."""
    Change.objects.filter(run__in=run_keys).update(run=None)


def forget_details(project: Project) -> None:
    """Once it is no longer followed, an expired run's change keeps only what figures need."""
    expired = project.git_changes.filter(run=None, started_at__lt=timezone.now() - FOLLOWED_FOR)
    expired.exclude(stated={}).update(stated={}, landed=[])


def followed(project: Project, repo: str, *, after: int, most: int) -> list[Change]:
    """The next changes, by key, whose state a sync can still alter.

    An open one is followed until it closes, unless retention has removed what it is known by.
    """
    changes = project.git_changes.filter(repo=repo, pk__gt=after).values_list("pk", flat=True)
    recent = changes.filter(started_at__gte=timezone.now() - FOLLOWED_FOR)
    awaited = changes.filter(state="open").exclude(stated={})
    # Each part has an index. Joined by OR, they would make the database read every change.
    keys = list(recent.union(awaited).order_by("pk")[:most])
    return list(Change.objects.filter(pk__in=keys).order_by("pk"))
