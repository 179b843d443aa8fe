"""The pages."""

from datetime import date, timedelta
from urllib.parse import urlencode

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import get_script_prefix
from django.utils.http import content_disposition_header
from django.utils.translation import gettext as _

from metrics.dashboards import comparison
from metrics.dashboards.comparison import BY_DATE
from metrics.dashboards.costs import Costs
from metrics.dashboards.facets import every_dimension, is_dimension, values_of
from metrics.dashboards.headline import last_shift
from metrics.dashboards.overview import PAGE_PROJECTS, answer, detail, project_health
from metrics.dashboards.reliability import Reliability
from metrics.dashboards.spending import Spending
from metrics.dashboards.weekly import ONE_WEEK, Week, last_complete_week
from metrics.dashboards.weekly_markdown import as_markdown
from metrics.periods import monday_of
from metrics.rollups.query import tally_by_day
from metrics.tasks.results import Results
from metrics.tasks.views import PAGE_TASKS
from nexuscore.reporting.values import storable
from runs.access.models import Role
from runs.access.pages.tokens import first_run_commands
from runs.access.permissions import (
    SignedInRequest,
    administered_projects,
    project_view,
    signed_in,
    visible_projects,
)
from runs.days import day_of, start_of, today
from runs.selectors.selection import Selection, parse_day
from runs.selectors.urls import selecting
from runs.templatetags.navigation import address_with, filter_name, query_with

_PAGE_VALUES = 12


@signed_in
def overview(request: SignedInRequest) -> HttpResponse:
    if not (ranked := project_health(visible_projects(request.user))):
        return render(request, "metrics/welcome.html")
    page = Paginator(ranked, PAGE_PROJECTS).get_page(request.GET.get("page"))
    spending = Spending([health.project for health in ranked])
    context = {
        "page": page,
        "rows": [(health, spending.of(health.project)) for health in page],
        "spending": spending,
        "answer": answer(ranked),
        "detail": list(detail(ranked)),
        "administered": {p.pk for p in administered_projects(request.user)},
    }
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
def costs(request: HttpRequest, selection: Selection) -> HttpResponse:
    return render(request, "metrics/costs.html", {"selection": selection, "page": Costs(selection)})


@project_view(Role.VIEWER)
@selecting()
def compare(request: HttpRequest, selection: Selection) -> HttpResponse:
    asked = {name: storable(request.GET.get(name, "")) for name in ("by", "baseline", "on")}
    compared = comparison.compare(selection, **asked)
    by, unset = compared.dimension, dict.fromkeys(("baseline", "on", "page"))
    names = {name: filter_name(name) for name in (*every_dimension(selection), by, BY_DATE)}
    tasks = Paginator(compared.shared_tasks, PAGE_TASKS).get_page(request.GET.get("page"))
    context: dict[str, object] = {
        "selection": selection,
        "page": compared,
        "by": by,
        "tabs": [
            (title, address_with(request, {**unset, "by": name}), name == by)
            for name, title in (names | {BY_DATE: _("Before and after")}).items()
        ],
        "agents": [
            (agent, address_with(request, {**unset, "by": by, "agent": agent}))
            for agent in compared.agents
        ],
        "tasks": tasks,
        "task_rows": [compared.at_task(task) for task in tasks],
    }
    if by == BY_DATE and not asked["on"]:
        context["shift"] = last_shift(selection, tally_by_day(selection), Results.of(selection))
    return render(request, "metrics/compare.html", context)


@project_view(Role.VIEWER)
@selecting()
def weekly(request: HttpRequest, selection: Selection) -> HttpResponse:
    monday = _monday(request, selection)
    if request.GET.get("week") != monday.isoformat():
        # An address that names its week shows the same report to whoever gets it later.
        # The range stays in it too, for the pages that the reader goes on to.
        return redirect(address_with(request, {"week": f"{monday}"}))
    week = Week(selection, monday)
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
    week = Week(selection, _monday(request, selection))
    name = f"{selection.project.slug}-{week.monday}.md"
    return HttpResponse(
        as_markdown(week, request.build_absolute_uri),
        content_type="text/markdown; charset=utf-8",
        headers={"Content-Disposition": content_disposition_header(True, name)},
    )


def _monday(request: HttpRequest, selection: Selection) -> date:
    """The week that is named, else the one that the range ends in, else the last whole one."""
    ends_in = selection.until and min(day_of(selection.until - timedelta.resolution), today())
    chosen = parse_day("week", request.GET.get("week", "")) or ends_in
    return monday_of(chosen) if chosen and chosen.year > 1970 else last_complete_week()


@project_view(Role.VIEWER)
@selecting()
def filter_menu(request: HttpRequest, selection: Selection) -> HttpResponse:
    """The dimensions, or the values of the one named by `open`. Its links are bare queries."""
    name = request.GET.get("open", "")
    if request.GET.get("week"):
        monday = _monday(request, selection)
        selection = selection.between(start_of(monday), start_of(monday + ONE_WEEK))
    if not is_dimension(name):
        dimensions = [
            (dimension, urlencode(query_with(request.GET, {"open": dimension})))
            for dimension in every_dimension(selection)
        ]
        return render(request, "metrics/filter_menu.html", {"dimensions": dimensions})
    kept = query_with(request.GET, {"open": None, name: None})
    page = Paginator(values_of(selection, name), _PAGE_VALUES).get_page(request.GET.get("page"))
    context = {
        "name": name,
        "page": page,
        "values": [(value, runs, urlencode(kept | {name: value})) for value, runs in page],
        "more": page.paginator.count - page.end_index(),
    }
    return render(request, "metrics/filter_values.html", context)
