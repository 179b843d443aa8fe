"""The changes of a selection of runs."""

from datetime import datetime

from django.db.models import QuerySet

from runs.changes.models import Change, label_tag
from runs.facts import DIMENSIONS, LABEL_PREFIX, dimension_value, facet
from runs.selectors.filters import change_states
from runs.selectors.selection import Selection


def changes_in(selection: Selection) -> QuerySet[Change]:
    """A row for each run. With filters that rollups know, those of expired runs are included."""
    bounds = {"started_at__gte": selection.since, "started_at__lt": selection.until}
    rows = selection.project.git_changes.filter(
        **{k: bound for k, bound in bounds.items() if bound}
    )
    for name, value in selection.where.items():
        if name in (*DIMENSIONS, "repo"):
            rows = rows.filter(**{name: dimension_value(value)})
        elif name == "change":
            rows = rows.filter(state__in=change_states(value))
        elif name.startswith(LABEL_PREFIX):
            tag = label_tag(facet(name.removeprefix(LABEL_PREFIX)), facet(value))
            rows = rows.filter(label_tags__contains=tag)
        else:
            return rows.filter(run__in=selection.runs().order_by().values("pk"))
    return rows


def last_syncs(selection: Selection) -> dict[str, datetime | None]:
    """When each repository of the selection's changes was synced. The stalest comes first."""
    synced = dict(selection.project.syncs.values_list("repo", "at"))
    every = changes_in(selection).values_list("repo", flat=True)
    # Most projects have one repository, and leaving it out spares DISTINCT nearly every row.
    first = list(every[:1])
    repos = sorted([*first, *every.exclude(repo__in=first).distinct()])
    repos.sort(key=lambda repo: synced[repo].timestamp() if repo in synced else 0)
    return {repo: synced.get(repo) for repo in repos}
