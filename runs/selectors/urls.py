"""Selections in page addresses: reading them, and linking to the runs behind a number."""

from collections.abc import Callable, Mapping
from datetime import date, datetime
from functools import lru_cache, wraps
from typing import Any
from urllib.parse import parse_qsl, urlencode

from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import get_script_prefix, reverse

from runs.access.models import Project
from runs.access.permissions import View
from runs.days import ONE_DAY, day_of, start_of, today
from runs.facts import DIMENSIONS, LABEL_PREFIX
from runs.selectors.selection import RANGE_PARAMETERS, BadSelection, Selection

DEFAULT_DAYS = 30
PRESET_DAYS = (7, 30, 90)


def carried(query: Mapping[str, Any]) -> dict[str, str]:
    """The range and the filters that are kept from page to page.

    Filters on how a run ended stay on the run list: a success rate of failed runs says nothing.
    """
    return {
        name: query[name]
        for name in query
        if query[name] and (name in RANGE_PARAMETERS + DIMENSIONS or name.startswith(LABEL_PREFIX))
    }


def _with_last_day(query: Mapping[str, Any]) -> dict[str, str]:
    """The date form names its last day, `to`, and takes its two days in either order."""
    changed = {name: query[name] for name in query if name != "to" and query[name]}
    try:
        days = sorted(
            date.fromisoformat(query[name]) for name in ("since", "to") if query.get(name)
        )
        until = days[-1] + ONE_DAY if query["to"] else None
    except (ValueError, OverflowError):
        raise BadSelection("since and to", "dates such as 2026-01-12") from None
    bounds = {"since": query.get("since") and days[0], "until": until}
    return changed | {name: str(day) for name, day in bounds.items() if day}


def selecting(*, every_filter: bool = False) -> Callable[[View], View]:
    """Under `project_view`: call `view(request, selection, …)`, and explain a bad address."""

    def decorate(view: View) -> View:
        @wraps(view)
        def selected(request: HttpRequest, project: Project, **kwargs: Any) -> HttpResponseBase:
            query = request.GET if every_filter else carried(request.GET)
            try:
                if "to" in request.GET:
                    return redirect(f"{request.path}?{urlencode(_with_last_day(request.GET))}")
                selection = Selection.parse(project, query, default_days=DEFAULT_DAYS)
                return view(request, selection, **kwargs)
            except BadSelection as problem:
                return render(request, "bad_address.html", {"problem": problem}, status=400)

        return selected

    return decorate


def keep_view(
    get_response: Callable[[HttpRequest], HttpResponse],
) -> Callable[[HttpRequest], HttpResponse]:
    """Middleware: a form that leads on to a page of its project keeps the range and filters."""

    def middleware(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        project, target = getattr(request, "project", None), response.get("Location", "")
        if request.method == "POST" and project and not {"?", "#"} & set(target):
            home = reverse("project", args=[project.slug])
            # A form can post to another address than that of its page.
            page, _, query = request.headers.get("Referer", "").partition("?")
            of_page = dict(parse_qsl(query)) if home in page else {}
            if target.startswith(home) and (kept := carried(request.GET) or carried(of_page)):
                response["Location"] = f"{target}?{urlencode(kept)}"
        return response

    return middleware


def runs_url(selection: Selection, key: str = "", **filters: object) -> str:
    """The list of the selected runs, narrowed by a tally's key and by named filters."""
    if "failure_group" in filters and selection.skips_failures:
        filters["rated"] = "true"
    return page_url("runs", selection, **{**dict(parse_qsl(key)), **filters})


def page_url(name: str, selection: Selection, /, *args: object, **parameters: object) -> str:
    """A page of the selection's project, showing that selection."""
    query = {**range_query(selection), **selection.where, **parameters}
    return f"{_path(get_script_prefix(), name, selection.project.slug, *args)}?{urlencode(query)}"


# A page links to the same few paths hundreds of times.
@lru_cache(maxsize=1024)
def _path(prefix: str, name: str, *args: object) -> str:
    return reverse(name, args=args)


def range_query(selection: Selection) -> dict[str, str]:
    since, until = selection.since, selection.until
    if until is None:
        if since is None:
            return {"days": "all"}
        days = (today() - day_of(since)).days + 1
        if days in PRESET_DAYS and since == start_of(day_of(since)):
            return {"days": str(days)}
    return {name: _bound(at) for name, at in (("since", since), ("until", until)) if at}


def month_starts() -> tuple[date, date]:
    """The first days of last month and of this one."""
    first = today().replace(day=1)
    return (first - ONE_DAY).replace(day=1), first


def _bound(moment: datetime) -> str:
    day = day_of(moment)
    return (day if moment == start_of(day) else moment).isoformat()
