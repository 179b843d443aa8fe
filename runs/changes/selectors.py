"""The changes of a selection of runs."""

from django.db.models import Count, QuerySet

from runs.changes.models import Change, label_tag
from runs.facts import DIMENSIONS, LABEL_PREFIX, dimension_value, facet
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
        elif name.startswith(LABEL_PREFIX):
            tag = label_tag(facet(name.removeprefix(LABEL_PREFIX)), facet(value))
            rows = rows.filter(label_tags__contains=tag)
        else:
            return rows.filter(run__in=selection.runs().order_by().values("pk"))
    return rows


def counts_by_state(changes: QuerySet[Change]) -> dict[str, int]:
    """Runs that share a pull request count once."""
    return dict(changes.values_list("state").annotate(Count("group", distinct=True)).order_by())
