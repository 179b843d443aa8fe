"""The failure groups of a selection, with what they cost and when they were seen."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from django.db import connection
from django.db.models import BigIntegerField, Case, OuterRef, Subquery, Value, When

from metrics.rollups.query import daily_tallies
from metrics.rollups.tallies import Tally
from runs.access.models import Project
from runs.days import start_of
from runs.facts import digest
from runs.models import FailureGroup, RunTag
from runs.selectors.selection import Selection

_GROUPS_PER_QUERY = 100
_DIGESTS_PER_QUERY = 5000


@dataclass(frozen=True)
class GroupSummary:
    """The counts are of the selection; the times are of the project's whole history."""

    key: str
    error_class: str
    pattern: str
    state: str
    state_changed_at: datetime | None
    failed_runs: int  # The run list's `failure_group=KEY`.
    runs: int  # Its `group=KEY`: also the runs that got past the error.
    first_seen: datetime | None
    last_seen: datetime | None
    is_new: bool  # First seen within the selection's range.

    @property
    def is_regressed(self) -> bool:
        """An attempt that started after the group was resolved has it."""
        if self.state != FailureGroup.State.RESOLVED:
            return False
        return bool(
            self.last_seen and self.state_changed_at and self.last_seen > self.state_changed_at
        )

    @property
    def shown_state(self) -> str:
        """The state as people see it: open, regressed, resolved or ignored."""
        return "regressed" if self.is_regressed else self.state

    @property
    def is_open(self) -> bool:
        return self.shown_state in ("open", "regressed")


def new_among(selection: Selection, keys: Collection[str]) -> set[str]:
    """The groups that no run had before the selection's range."""
    if not (since := selection.since):
        return set()
    expired = _expired_sightings(selection.project, keys)
    tags = {digest("group", k): k for k in keys if min(expired.get(k, [since])) >= since}
    digests = list(tags)
    for start in range(0, len(digests), _DIGESTS_PER_QUERY):
        some = digests[start : start + _DIGESTS_PER_QUERY]
        statement = (
            f"SELECT column1 FROM (VALUES {','.join(['(%s)'] * len(some))}) AS wanted "
            "WHERE EXISTS (SELECT 1 FROM runs_runtag "
            "WHERE project_id = %s AND digest = column1 AND started_at < %s)"
        )
        at = connection.ops.adapt_datetimefield_value(since)
        with connection.cursor() as cursor:
            cursor.execute(statement, [*some, selection.project.pk, at])
            for [known] in cursor.fetchall():
                del tags[known]
    return set(tags.values())


def ranked_keys(counts: Tally) -> list[str]:
    keys = [name.removeprefix("group=") for name in counts if name.startswith("group=")]
    return sorted(keys, key=lambda k: (-counts[f"failure_group={k}"], -counts[f"group={k}"], k))


def summarise(selection: Selection, keys: Sequence[str], counts: Tally) -> list[GroupSummary]:
    """The groups with these keys, in this order. `counts` is the selection's tally of groups."""
    expired = _expired_sightings(selection.project, keys)
    summaries = {}
    for start in range(0, len(keys), _GROUPS_PER_QUERY):
        some = keys[start : start + _GROUPS_PER_QUERY]
        for group, *kept in _with_sightings(selection.project, some):
            seen = [moment for moment in (*kept, *expired.get(group.key, ())) if moment]
            summaries[group.key] = GroupSummary(
                key=group.key,
                error_class=group.error_class,
                pattern=group.pattern,
                state=group.state,
                state_changed_at=group.state_changed_at,
                failed_runs=counts[f"failure_group={group.key}"],
                runs=counts[f"group={group.key}"],
                first_seen=min(seen, default=None),
                last_seen=max([*seen, group.last_attempt_at or seen[0]]) if seen else None,
                is_new=bool(seen and selection.since and min(seen) >= selection.since),
            )
    return [summaries[key] for key in keys if key in summaries]


def _with_sightings(
    project: Project, keys: Sequence[str]
) -> list[tuple[FailureGroup, datetime | None, datetime | None]]:
    """Each group with its first and last run's start: two steps into an index for each."""
    digests = [When(key=key, then=Value(digest("group", key))) for key in keys]
    starts = RunTag.objects.filter(project=project, digest=OuterRef("tag")).values("started_at")
    groups = project.groups.filter(key__in=keys).annotate(
        tag=Case(*digests, output_field=BigIntegerField()),
        first=Subquery(starts.order_by("started_at")[:1]),
        last=Subquery(starts.order_by("-started_at")[:1]),
    )
    return [(group, group.first, group.last) for group in groups]


def _expired_sightings(project: Project, keys: Iterable[str]) -> dict[str, list[datetime]]:
    """The first and last day on which expired runs had each group, so that none looks new."""
    wanted, days = {f"group={key}" for key in keys}, defaultdict(list)
    if project.sealed_before and wanted:
        expired = Selection(project, until=project.sealed_before)
        for day, _, counts in daily_tallies(expired, "groups", None):
            for name in wanted.intersection(counts):
                days[name.removeprefix("group=")].append(day)
    return {key: [start_of(min(some)), start_of(max(some))] for key, some in days.items()}
