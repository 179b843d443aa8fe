"""`/metrics`: the token's project, for Prometheus. All are gauges, since runs can be deleted."""

from collections.abc import Iterator, Mapping
from typing import get_args

from django.http import HttpRequest, HttpResponse
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_safe

from metrics.changes import Changes
from metrics.rollups.query import tally
from metrics.summary import recent_success
from nexuscore.reporting.wire import ChangeState, Outcome
from nexuscore.taxonomy import ERROR_CLASSES, FAILURE_CLASSES
from nexusweb.api.auth import BearerToken
from nexusweb.api.problems import Problem, problem_of, unauthorised
from runs.access.models import Project, Scope
from runs.selectors.selection import RECENT_WINDOW, BadSelection, Selection, refuse_unknown

# A name, its help, the label that divides it if any, and its value for each value of that label.
_Figure = tuple[str, str, str | None, Mapping[str, float | None]]


@csrf_exempt
@never_cache
def scrape(request: HttpRequest) -> HttpResponse:
    try:
        if not (token := BearerToken(Scope.READ)(request)):
            raise unauthorised("The request has no token.")
        refuse_unknown(request.GET, (), with_filters=False)
    except (Problem, BadSelection) as refusal:
        return problem_of(refusal).response()
    return _exposition(request, token.project)


scrape.access_rule = Scope.READ  # type: ignore[attr-defined]


@require_safe
def _exposition(request: HttpRequest, project: Project) -> HttpResponse:
    # Imported here, so that a site that nobody scrapes does not hold it in memory.
    from prometheus_client import CollectorRegistry, Gauge, generate_latest

    registry = CollectorRegistry()
    for name, meaning, label, values in _figures(project):
        gauge = Gauge(
            name, meaning, ["project", label] if label else ["project"], registry=registry
        )
        for part, value in values.items():
            if value is not None:
                gauge.labels(*filter(None, [project.slug, part])).set(value)
    content_type = "text/plain; version=0.0.4; charset=utf-8"
    return HttpResponse(generate_latest(registry), content_type=content_type)


def _figures(project: Project) -> Iterator[_Figure]:
    selection = Selection(project)
    totals, recent = tally(selection), recent_success(selection)
    outcomes = {name: totals[f"outcome={name}"] for name in get_args(Outcome)}
    errors = {name: totals[f"errors:{name}"] for name in ERROR_CLASSES}
    failures = {name: totals[f"failure_class={name}"] for name in FAILURE_CLASSES}
    last_at = selection.runs().values_list("started_at", flat=True).first()
    last_s = last_at.timestamp() if last_at else None
    yield "nexus_runs", "Runs, by outcome.", "outcome", outcomes
    yield "nexus_errors", "Failed attempts, by error class.", "class", errors
    yield "nexus_failed_runs", "Failed runs, by the class that ended them.", "class", failures
    for name, meaning, value in (
        ("retries", "Retries in all runs.", totals["retry_count"]),
        ("recovered_runs", "Runs that succeeded after trouble.", totals["recovered=true"]),
        ("recent_success_rate", f"Of the last {RECENT_WINDOW} counted runs.", recent["rate"]),
        ("recent_runs", "The runs behind the recent success rate.", recent["counted"]),
        ("target_success_rate", "The project's target.", project.target_rate),
        ("last_run_timestamp_seconds", "The latest start.", last_s),
    ):
        yield f"nexus_{name}", meaning, None, {"": value}
    if changes := Changes.of(selection):
        yield from _of_changes(changes)


def _of_changes(changes: Changes) -> Iterator[_Figure]:
    figures = changes.as_json()
    states = {state: figures[state] for state in get_args(ChangeState)}
    yield "nexus_changes", "Changes, by what became of them.", "state", states
    for name, meaning in (
        ("merge_rate", "Merged changes, of those that are no longer open."),
        ("cost_per_merged_usd", "What the tasks that make changes cost, for each merged one."),
    ):
        yield f"nexus_{name}", meaning, None, {"": figures[name]}
