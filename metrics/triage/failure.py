"""One failure group's page, and resolving or ignoring it."""

from urllib.parse import urlencode

from django.core.exceptions import BadRequest
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import ngettext
from django.views.decorators.http import require_POST

from metrics.charts import Chart, class_colour
from metrics.dashboards.figures import Figures
from metrics.dashboards.trends import Trends
from metrics.dashboards.wording import Link, Name, Sentence
from metrics.periods import periods
from metrics.rollups.query import sum_tallies, tally_by_day
from metrics.tasks.services import mark_changed
from metrics.triage.groups import GroupSummary, summarise
from metrics.triage.traits import DAY, Trait, traits_of
from nexuscore.diagnosis.result import LIKELY
from nexuscore.taxonomy import ERROR_CLASSES
from runs.access.models import Role
from runs.access.permissions import ProjectRequest, project_view
from runs.facts import LABEL_PREFIX
from runs.models import ClassifiedError, FailureGroup
from runs.pages.classes import correct_whole_group, posted_class
from runs.pages.summary import guidance
from runs.selectors.lists import page_of
from runs.selectors.selection import Selection
from runs.selectors.urls import carried, page_url, runs_url, selecting
from runs.templatetags.formats import number
from runs.templatetags.navigation import filter_name

_LATEST_RUNS = 5
_MOST_RESOLUTIONS = 50


@project_view(Role.VIEWER)
@selecting()
def failure(request: ProjectRequest, selection: Selection, key: str) -> HttpResponse:
    stored = get_object_or_404(selection.project.groups, key=key)
    if stored.moved_to:
        return redirect(page_url("failure", selection, stored.moved_to))
    runs = page_of(selection.narrowed({"group": key}), size=_LATEST_RUNS).runs
    errors = ClassifiedError.objects.filter(attempt__run__in=runs, group_key=key)
    latest = {error.attempt.run_id: error for error in errors.select_related("attempt")}
    for run in runs:
        # A run that got past this failure may have ended on another.
        run.cause = latest[run.pk].cause if run.pk in latest else run.cause
        run.failure_class = stored.error_class
    example = latest.get(runs[0].pk) if runs else None
    is_likely = bool(example and example.rule == LIKELY and not example.is_corrected)
    by_day = tally_by_day(selection, part="groups")
    whole = Figures(selection, sum_tallies(by_day.values()))
    [group] = summarise(selection, [key], whole.tally)
    trends = Trends(whole, periods(selection, by_day))
    series = trends.runs(_("Runs"), class_colour(group.error_class), f"group={key}")
    traits = traits_of(selection, key)
    context = {
        "selection": selection,
        "group": group,
        "impact": _impact(selection, group),
        "common_trait": next(
            (_common_trait(each) for each in traits.found if each.stands_out), None
        ),
        "traits": traits,
        "chart": Chart("sightings", _("Runs with this failure"), [series]),
        "guidance": guidance(selection.project, group.error_class, example.rule if example else ""),
        "runs": runs,
        "is_corrected": bool(stored.original_class),
        "is_likely": is_likely and not stored.original_class,
        "can_correct": group.error_class in ERROR_CLASSES,
        "run_query": urlencode(carried(request.GET) | {"group": key}),
    }
    return render(request, "triage/failure.html", context)


@project_view(Role.ENGINEER)
@require_POST
@selecting()
def set_state(request: ProjectRequest, selection: Selection, key: str) -> HttpResponse:
    group = get_object_or_404(selection.project.groups, key=key)
    state = request.POST.get("state", "")
    if state not in FailureGroup.State.values:
        raise BadRequest(f"state must be one of {', '.join(FailureGroup.State.values)}")
    resolved = group.times_resolved()[-_MOST_RESOLUTIONS:]
    group.earlier_resolutions = [[at.isoformat() for at in times] for times in resolved]
    is_or_was_ignored = FailureGroup.State.IGNORED in (group.state, state)
    group.state, group.state_changed_at = state, timezone.now()
    group.save(update_fields=["state", "state_changed_at", "earlier_resolutions"])
    # Ignored failures pause no task.
    if is_or_was_ignored and selection.project.policies.filter(pause_after__gt=0).exists():
        mark_changed(selection.project.tasks.all())
    return redirect(page_url("failure", selection, key))


@project_view(Role.ENGINEER)
@require_POST
@selecting()
def set_class(request: ProjectRequest, selection: Selection, key: str) -> HttpResponse:
    groups = selection.project.groups.filter(error_class__in=ERROR_CLASSES)
    correct_whole_group(request, get_object_or_404(groups, key=key), posted_class(request))
    return redirect(page_url("failure", selection, key))


def _impact(selection: Selection, group: GroupSummary) -> Sentence:
    if not group.runs:
        return Sentence(_("No run in this range had this failure."))
    if group.failed_runs:
        count, url = group.failed_runs, runs_url(selection, failure_group=group.key)
        text = ngettext(
            "This failure ended %(count)s run.", "This failure ended %(count)s runs.", count
        )
    else:
        count, url = group.runs, runs_url(selection, group=group.key)
        text = ngettext(
            "This failure occurred in %(count)s run, and did not end it.",
            "This failure occurred in %(count)s runs, and ended none.",
            count,
        )
    return Sentence(text, count=Link(number(count), url))


def _common_trait(trait: Trait) -> Sentence:
    if trait.dimension == DAY:
        text = _(
            "Of the runs that had it, %(share)s started on %(value)s, against %(rest)s of the rest."
        )
    else:
        text = _(
            "Of the runs that had it, %(share)s have %(name)s %(value)s, "
            "against %(rest)s of the rest."
        )
    name = filter_name(trait.dimension)
    return Sentence(
        text,
        name=Name(name if trait.dimension.startswith(LABEL_PREFIX) else name.lower()),
        value=Name(trait.value),
        share=trait.in_group.link,
        rest=trait.in_rest.link,
    )
