"""The filter bar's menu, fetched when it is opened so that no page waits for it."""

from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from metrics.dashboards.facets import dimensions_of, is_dimension, values_of
from runs.access.models import Role
from runs.access.permissions import project_view
from runs.selectors.selection import Selection
from runs.selectors.urls import selecting
from runs.templatetags.navigation import query_with

_MOST_VALUES = 12


@project_view(Role.VIEWER)
@selecting()
def filter_menu(request: HttpRequest, selection: Selection) -> HttpResponse:
    """The dimensions, or the values of the one named by `open`. Its links are bare queries."""
    name = request.GET.get("open", "")
    if not is_dimension(name):
        dimensions = [
            (dimension, urlencode(query_with(request.GET, {"open": dimension})))
            for dimension in dimensions_of(selection)
        ]
        return render(request, "metrics/filter_menu.html", {"dimensions": dimensions})
    kept = query_with(request.GET, {"open": None, name: None})
    values = [
        (value, runs, urlencode(kept | {name: value}))
        for value, runs in values_of(selection, name)[:_MOST_VALUES]
    ]
    return render(request, "metrics/filter_values.html", {"name": name, "values": values})
