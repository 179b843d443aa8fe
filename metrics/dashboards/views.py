"""The pages."""

from datetime import date
from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import get_script_prefix
from django.utils.http import content_disposition_header
from django.utils.translation import gettext as _

from metrics.dashboards import comparison
from metrics.dashboards.facets import dimensions_of, is_dimension, values_of
from metrics.dashboards.overview import answer, detail, project_health
from metrics.dashboards.reliability import Reliability
from metrics.dashboards.weekly import ONE_WEEK, Week, as_markdown, last_complete_week
from metrics.periods import monday_of
from runs.access.models import Role
from runs.access.pages.tokens import first_run_commands
from runs.access.permissions import SignedInRequest, project_view, signed_in, visible_projects
from runs.days import today
from runs.selectors.selection import BadSelection, Selection
from runs.selectors.urls import selecting
from runs.templatetags.navigation import address_with, filter_name, query_with

_BY_DATE = "date"
_MOST_VALUES = 12


@signed_in
def overview(request: SignedInRequest) -> HttpResponse:
    if not (ranked := project_health(visible_projects(request.user))):
        return render(request, "metrics/welcome.html")
    context = {"project_health": ranked, "answer": answer(ranked), "detail": detail(ranked)}
    return render(request, "metrics/overview.html", context)


@project_view(Role.VIEWER)
@selecting()
def project(request: HttpRequest, selection: Selection) -> HttpResponse:
    page = Reliability(selection)
    context: dict[str, object] = {"selection": selection, "page": page}
    if not (page.by_day or selection.project.sealed_before or selection.project.runs.exists()):
        site_url = request.build_absolute_uri(get_script_prefix())
        context["first_run"] = first_run_commands(site_url, "YOUR_TOKEN")
    return render(request, "metrics/project.html", context)


@project_view(Role.VIEWER)
@selecting()
def compare(request: HttpRequest, selection: Selection) -> HttpResponse:
    by, on = request.GET.get("by", ""), None
    if by == _BY_DATE:
        on = _date(request, "on") or comparison.middle_day(selection)
        compared = comparison.by_date(selection, on)
    elif by and not is_dimension(by):
        raise BadSelection("by", "date, or the name of a filter such as model or label.prompt")
    else:
        by, compared = _by_dimension(selection, by, request.GET.get("baseline", ""))
    names = {name: filter_name(name) for name in (*dimensions_of(selection), by, _BY_DATE)}
    tabs = [
        (title, address_with(request, {"by": name, "baseline": None, "on": None}), name == by)
        for name, title in (names | {_BY_DATE: _("Before and after")}).items()
    ]
    context = {"selection": selection, "page": compared, "tabs": tabs, "by": by, "on": on}
    return render(request, "metrics/compare.html", context)


def _by_dimension(
    selection: Selection, by: str, baseline: str
) -> tuple[str, comparison.Comparison]:
    """With none chosen, compare versions if there are several, and otherwise models."""
    for name in [by] if by else ["agent_version", "model"]:
        compared = comparison.by_dimension(selection, name, baseline=baseline)
        if compared.subject:
            break
    return name, compared


@project_view(Role.VIEWER)
@selecting()
def weekly(request: HttpRequest, selection: Selection) -> HttpResponse:
    week = _week(request, selection)
    earlier, later = week.monday - ONE_WEEK, week.monday + ONE_WEEK
    context = {
        "selection": week.selection,
        "week": week,
        "earlier_url": address_with(request, {"week": earlier.isoformat()}),
        "later_url": not week.is_unfinished and address_with(request, {"week": later.isoformat()}),
        "this_week_url": address_with(request, {"week": today().isoformat()}),
        "query": urlencode({**selection.where, "week": week.monday}),
    }
    return render(request, "metrics/weekly.html", context)


@project_view(Role.VIEWER)
@selecting()
def weekly_as_markdown(request: HttpRequest, selection: Selection) -> HttpResponse:
    week = _week(request, selection)
    name = f"{selection.project.slug}-{week.monday}.md"
    return HttpResponse(
        as_markdown(week, request.build_absolute_uri),
        content_type="text/markdown; charset=utf-8",
        headers={"Content-Disposition": content_disposition_header(True, name)},
    )


def _week(request: HttpRequest, selection: Selection) -> Week:
    chosen = _date(request, "week")
    return Week(selection, monday_of(chosen) if chosen else last_complete_week())


def _date(request: HttpRequest, name: str) -> date | None:
    if not (text := request.GET.get(name)):
        return None
    try:
        if 1970 <= (chosen := date.fromisoformat(text)).year <= today().year + 1:
            return chosen
    except ValueError:
        pass
    raise BadSelection(name, "a date from 1970 to next year, such as 2026-01-12")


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
