"""Selections in page addresses: reading them, and linking to the runs behind a number."""

from collections.abc import Callable, Mapping
from datetime import datetime
from functools import wraps
from typing import Any
from urllib.parse import parse_qsl, urlencode

from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import render
from django.urls import reverse

from runs.access.models import Project
from runs.access.permissions import View
from runs.days import day_of, start_of, today
from runs.facts import DIMENSIONS, LABEL_PREFIX
from runs.selectors.selection import BadSelection, Selection

DEFAULT_DAYS = 30
PRESET_DAYS = (7, 30, 90)
RANGE_PARAMETERS = ("days", "since", "until")


def carried(query: Mapping[str, Any]) -> dict[str, str]:
    """The range and the filters that are kept from page to page.

    Filters on how a run ended stay on the run list: a success rate of failed runs says nothing.
    """
    return {
        name: query[name]
        for name in query
        if query[name] and (name in RANGE_PARAMETERS + DIMENSIONS or name.startswith(LABEL_PREFIX))
    }


def selecting(*, every_filter: bool = False) -> Callable[[View], View]:
    """Under `project_view`: call `view(request, selection, …)`, and explain a bad address."""

    def decorate(view: View) -> View:
        @wraps(view)
        def selected(request: HttpRequest, project: Project, **kwargs: Any) -> HttpResponseBase:
            query = request.GET if every_filter else carried(request.GET)
            try:
                selection = Selection.parse(project, query, default_days=DEFAULT_DAYS)
                return view(request, selection, **kwargs)
            except BadSelection as problem:
                return render(request, "bad_address.html", {"problem": problem}, status=400)

        return selected

    return decorate


def runs_url(selection: Selection, key: str = "", **filters: object) -> str:
    """The list of the selected runs, narrowed by a tally's key and by named filters."""
    return page_url("runs", selection, **{**dict(parse_qsl(key)), **filters})


def page_url(name: str, selection: Selection, /, *args: object, **parameters: object) -> str:
    """A page of the selection's project, showing that selection."""
    query = {**range_query(selection), **selection.where, **parameters}
    return f"{reverse(name, args=[selection.project.slug, *args])}?{urlencode(query)}"


def range_query(selection: Selection) -> dict[str, str]:
    since, until = selection.since, selection.until
    if until is None:
        if since is None:
            return {"days": "all"}
        days = (today() - day_of(since)).days + 1
        if days in PRESET_DAYS and since == start_of(day_of(since)):
            return {"days": str(days)}
    return {name: _bound(at) for name, at in (("since", since), ("until", until)) if at}


def _bound(moment: datetime) -> str:
    day = day_of(moment)
    return (day if moment == start_of(day) else moment).isoformat()
