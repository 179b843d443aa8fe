"""An image of the recent success rate, for a README. Whoever knows its address may see it."""

import secrets

from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.cache import cache_control
from django.views.decorators.http import require_safe

from metrics.statistics import Rate, is_clearly_below
from metrics.summary import recent_success
from nexusweb.monitoring.models import Badge
from runs.access.audit import audit
from runs.access.models import Project
from runs.access.permissions import public
from runs.selectors.selection import Selection
from runs.templatetags.formats import percent

_GOOD, _DOUBTFUL, _BAD, _UNKNOWN = "#0a7360", "#8a5700", "#c02b34", "#646775"


@transaction.atomic
def turn_on(project: Project, *, actor: str) -> None:
    """Give the badge an address, in place of any that it had."""
    Badge.objects.update_or_create(project=project, defaults={"key": secrets.token_hex(16)})
    audit(project, actor=actor, action="badge.published")


@transaction.atomic
def turn_off(project: Project, *, actor: str) -> None:
    if Badge.objects.filter(project=project).delete()[0]:
        audit(project, actor=actor, action="badge.withdrawn")


@public
@require_safe
@cache_control(max_age=60)
def image(request: HttpRequest, key: str) -> HttpResponse:
    project = get_object_or_404(Badge, key=key, project__is_deleted=False).project
    recent = recent_success(Selection(project))
    rate = Rate(recent["succeeded"], recent["counted"])
    context = {
        "label": "sample success" if project.is_sample else "agent success",
        "value": percent(rate.value) if rate else "no runs",
        "rate": rate,
        "colour": _colour(rate, project.target_rate),
    }
    return render(request, "monitoring/badge.svg", context, content_type="image/svg+xml")


def _colour(rate: Rate, target: float) -> str:
    if rate.value is None:
        return _UNKNOWN
    if rate.value >= target:
        return _GOOD
    return _BAD if is_clearly_below(rate, target) else _DOUBTFUL
