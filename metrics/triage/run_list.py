"""The run list, and exporting or deleting what it shows."""

import time
from dataclasses import replace
from typing import Any, NamedTuple
from urllib.parse import urlencode

from django.contrib import messages
from django.core.exceptions import BadRequest
from django.db.models import Max
from django.http import HttpResponse, StreamingHttpResponse
from django.shortcuts import redirect, render
from django.utils.http import content_disposition_header
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from metrics.rollups.query import tally
from metrics.rollups.tallies import Tally
from metrics.triage.export import csv_parts, jsonl_parts
from metrics.triage.query import RunQuery, dimensions_only
from nexuscore.taxonomy import ERROR_CLASSES
from runs.access.audit import audit
from runs.access.models import Role
from runs.access.permissions import ProjectRequest, project_view
from runs.days import today
from runs.models import Run
from runs.selectors.batches import BATCH_RUNS
from runs.selectors.lists import filters_matching
from runs.selectors.selection import Selection, refuse_unknown
from runs.selectors.urls import range_query, selecting
from runs.services.corrections import delete_runs
from runs.templatetags.formats import OUTCOME_NAMES, class_name, number
from runs.templatetags.navigation import address_with, filter_name, query_with

# A request deletes for this long, and then asks whether to go on.
DELETION_BUDGET_S = 20.0

_LIST_PARAMETERS = ("q", "in", "found", "cursor", "recent", "window", "last")
_TAB_FILTERS = ("outcome", "recovered")
_USUAL_TABS = ("failed", "succeeded", "recovered")


class Choice(NamedTuple):
    name: str
    url: str
    runs: int | None
    is_current: bool


@project_view(Role.VIEWER)
@selecting(every_filter=True)
def run_list(request: ProjectRequest, selection: Selection) -> HttpResponse:
    refuse_unknown(request.GET, _LIST_PARAMETERS, with_filters=True)
    query, cursor = _query(request, selection), request.GET.get("cursor", "")
    is_new_search = query.text and not (cursor or request.GET.get("in"))
    if is_new_search and (names := filters_matching(query.selection, query.text)):
        return redirect(address_with(request, {"q": None, names[0]: query.text, "found": names[0]}))
    page = query.page(cursor)
    figures = tally(dimensions_only(selection)) if query.has_rollups else None
    context = {
        "query": query,
        "selection": query.selection,
        "page": page,
        "cursor": cursor,
        "count": query.count(page, is_first=not cursor),
        "attempts": query.retries_made(),
        "tabs": _tabs(request, query, figures),
        "classes": _classes(request, query, figures),
        "groups": selection.project.groups.filter(key__in=_group_keys(selection)),
        "run_query": urlencode(_run_query(request, query)),
        "other_searches": _other_searches(request, query.selection),
        "has_runs": bool(page.runs) or selection.project.runs.exists(),
    }
    return render(request, "triage/runs.html", context)


@project_view(Role.VIEWER)
@selecting(every_filter=True)
def export(request: ProjectRequest, selection: Selection, suffix: str) -> StreamingHttpResponse:
    refuse_unknown(request.GET, _LIST_PARAMETERS, with_filters=True)
    chunks = _query(request, selection).chunks()
    if suffix == "csv":
        parts, kind = csv_parts(chunks), "text/csv; charset=utf-8"
    else:
        parts, kind = jsonl_parts(chunks, with_logs=request.role.reads_logs), "application/jsonl"
    name = f"{selection.project.slug}-runs-{today()}.{suffix}"
    headers = {"Content-Disposition": content_disposition_header(True, name)}
    return StreamingHttpResponse(parts, content_type=kind, headers=headers)


@project_view(Role.ADMIN)
@selecting(every_filter=True)
def delete(request: ProjectRequest, selection: Selection) -> HttpResponse:
    refuse_unknown(request.GET, _LIST_PARAMETERS, with_filters=True)
    query, cursor = _query(request, selection), ""
    newest = request.POST.get("newest", "")
    if request.method != "POST":
        # Runs that arrive while the question is on the screen are not part of the answer.
        newest = str(Run.objects.aggregate(key=Max("pk", default=0))["key"])
    elif not (newest.isdecimal() and len(newest) < 19):
        raise BadRequest("newest must be the number that the confirmation page gave")
    elif not (cursor := _delete_some(request, _as_confirmed(request, query), int(newest))):
        return redirect("runs", selection.project.slug)
    context: dict[str, Any] = {"query": query, "selection": query.selection, "newest": newest}
    context |= {"cursor": cursor, "count": query.full_count(cursor)}
    return render(request, "triage/delete_runs.html", context)


def _as_confirmed(request: ProjectRequest, query: RunQuery) -> RunQuery:
    """A window fills up again with older runs, so only those that were shown may go."""
    if query.among is None:
        return query
    shown = request.POST.getlist("run")
    return replace(query, among=[run for run in query.among if str(run.pk) in shown])


def _delete_some(request: ProjectRequest, query: RunQuery, newest: int) -> str:
    """Delete until time is up, and return the cursor to go on from, if any runs may be left."""
    project, deadline = request.project, time.monotonic() + DELETION_BUDGET_S
    cursor, deleted = request.POST.get("cursor", ""), 0
    try:
        while True:
            page = query.page(cursor, size=BATCH_RUNS)
            keys = [run.pk for run in page.runs if run.pk <= newest]
            deleted += delete_runs(project, Run.objects.filter(pk__in=keys))
            if not (cursor := page.next or "") or time.monotonic() > deadline:
                return cursor
    finally:
        _announce_deletion(request, query, deleted)


def _announce_deletion(request: ProjectRequest, query: RunQuery, count: int) -> None:
    done = ngettext("%(count)s run was deleted.", "%(count)s runs were deleted.", count)
    messages.success(request, done % {"count": number(count)})
    chosen = {**range_query(query.selection), **query.selection.where}
    # People search for a leaked secret to delete its runs, so the text is not recorded.
    chosen |= {name: "…" for name in ("q", "recent", "run_id", "commit") if request.GET.get(name)}
    detail = f"{count} matching " + ", ".join(f"{name}={value}" for name, value in chosen.items())
    if count:
        actor = request.user.get_username()
        audit(request.project, actor=actor, action="runs.deleted", detail=detail)


def _query(request: ProjectRequest, selection: Selection) -> RunQuery:
    return RunQuery.parse(selection, request.GET, in_logs=request.role.reads_logs)


def _choice(
    request: ProjectRequest,
    query: RunQuery,
    figures: Tally | None,
    name: str,
    filters: dict[str, str | None],
) -> Choice:
    """A link that changes some filters, with its number of runs where `figures` can tell."""
    where = query.selection.where
    others = where.keys() - dimensions_only(query.selection).where.keys() - filters.keys()
    key = urlencode({name: value for name, value in filters.items() if value}) or "runs"
    return Choice(
        name,
        address_with(request, filters),
        None if figures is None or others else figures[key],
        all(where.get(name) == value for name, value in filters.items()),
    )


def _tabs(request: ProjectRequest, query: RunQuery, figures: Tally | None) -> list[Choice]:
    unset: dict[str, str | None] = dict.fromkeys(_TAB_FILTERS)
    tabs = [_choice(request, query, figures, _("All"), unset)]
    for name in (*_USUAL_TABS, "running", "skipped", "cancelled"):
        chosen = {"recovered": "true"} if name == "recovered" else {"outcome": name}
        title = _("Succeeded after an error") if name == "recovered" else str(OUTCOME_NAMES[name])
        tab = _choice(request, query, figures, title, {**unset, **chosen})
        if name in _USUAL_TABS or tab.is_current or tab.runs != 0:
            tabs.append(tab)
    return tabs


def _classes(request: ProjectRequest, query: RunQuery, figures: Tally | None) -> list[Choice]:
    return [
        _choice(request, query, figures, class_name(name), {"class": name})
        for name in ERROR_CLASSES
        if figures is None or figures[f"class={name}"]
    ]


def _other_searches(request: ProjectRequest, selection: Selection) -> list[tuple[str, str]]:
    """After a search has become a filter: where else its text is found, or might be."""
    found = request.GET.get("found", "")
    if not (text := selection.where.get(found)):
        return []
    others = replace(selection, where={n: v for n, v in selection.where.items() if n != found})
    choices = [
        (filter_name(name), {name: text, "found": name})
        for name in filters_matching(others, text)
        if name != found
    ]
    choices.append((_("Any text"), {"q": text, "in": "text"}))
    unset: dict[str, str | None] = {found: None, "found": None}
    return [(title, address_with(request, {**unset, **changes})) for title, changes in choices]


def _group_keys(selection: Selection) -> list[str]:
    return [key for name, key in selection.where.items() if name.endswith("group")]


def _run_query(request: ProjectRequest, query: RunQuery) -> dict[str, str]:
    """What a run's page needs to open the attempt for which the run is listed."""
    where = query.selection.where
    error_class = where.get("class") or where.get("retry", "").partition(":")[0]
    sought = {"group": where.get("group"), "class": error_class, "q": query.text}
    return query_with(request.GET, {}) | {name: value for name, value in sought.items() if value}
