"""A project's alert settings: its channels, its rules and the delivery log."""

from collections.abc import Mapping
from typing import Any, TypeVar

from django.conf import settings
from django.contrib import messages
from django.core.paginator import Paginator
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from metrics.alerts import services
from metrics.alerts.channels import KINDS
from metrics.alerts.delivery import send_test
from metrics.alerts.evaluate import listening_channels
from metrics.alerts.incidents import AlertState, held_until
from metrics.alerts.models import Channel, Delivery, Watch
from metrics.alerts.rules import rules_with
from metrics.alerts.selectors import take_snapshot
from runs.access.forms import posted, show_secret
from runs.access.models import Project, Role
from runs.access.permissions import ProjectRequest, project_view

_T = TypeVar("_T")
_PAGE_SIZE = 15


@project_view(Role.ADMIN)
def overview(request: ProjectRequest, project: Project) -> HttpResponse:
    is_watched = listening_channels().filter(project=project).exists()
    log = Delivery.objects.filter(channel__project=project).select_related("channel")
    context = {
        "project": project,
        "kinds": KINDS,
        "is_watched": is_watched,
        "channels": [_channel_row(channel) for channel in project.channels.order_by("pk")],
        "rules": _rule_rows(_watch(project), is_watched=is_watched),
        "page": Paginator(log.order_by("-pk"), _PAGE_SIZE).get_page(request.GET.get("page")),
    }
    return render(request, "alerts/overview.html", context)


@project_view(Role.ADMIN)
def edit_rule(request: ProjectRequest, project: Project, name: str) -> HttpResponse:
    rule = _named(rules_with(_watch(project).rules), name)
    form = rule.Form(posted(request), initial=rule.settings)
    if not form.is_valid():
        return render(request, "alerts/rule.html", {"project": project, "rule": rule, "form": form})
    services.save_rule(project, name, form.changes, actor=request.user.username)
    messages.success(request, _("Saved."))
    return _back(project)


@project_view(Role.ADMIN)
@require_POST
def switch_rule(request: ProjectRequest, project: Project, name: str) -> HttpResponse:
    rule, is_on = _named(rules_with({}), name), "on" in request.POST
    services.save_rule(project, name, {"is_on": is_on}, actor=request.user.username)
    words = _("“%(rule)s” is on.") if is_on else _("“%(rule)s” is off.")
    messages.success(request, words % {"rule": rule.title})
    return _back(project)


@project_view(Role.ADMIN)
@never_cache
def add_channel(request: ProjectRequest, project: Project, name: str) -> HttpResponse:
    kind = _named(KINDS, name)
    form = kind.Form(posted(request))
    if not form.is_valid():
        lacks_mail = name == "email" and not settings.EMAIL_HOST
        context = {"project": project, "kind": kind, "form": form, "lacks_mail": lacks_mail}
        return render(request, "alerts/new_channel.html", context)
    channel = services.add_channel(
        project, name, actor=request.user.username, origin=_origin(request), **form.cleaned_data
    )
    if channel.signing_secret:
        return show_secret(request, "alerts/secret.html", {"project": project, "channel": channel})
    messages.success(request, _("Added “%(name)s”. Send it a test.") % {"name": channel.name})
    return _back(project)


@project_view(Role.ADMIN)
@require_POST
def try_channel(request: ProjectRequest, project: Project, key: int) -> HttpResponse:
    channel = get_object_or_404(project.channels, pk=key)
    delivery = send_test(channel, origin=_origin(request))
    if delivery.problem:
        words = _("The test did not reach “%(name)s”. %(problem)s")
        messages.error(request, words % {"name": channel.name, "problem": _(delivery.problem)})
    else:
        messages.success(request, _("Sent a test to “%(name)s”.") % {"name": channel.name})
    return _back(project)


@project_view(Role.ADMIN)
def remove_channel(request: ProjectRequest, project: Project, key: int) -> HttpResponse:
    channel = get_object_or_404(project.channels, pk=key)
    if request.method != "POST":
        return render(request, "alerts/remove.html", {"project": project, "channel": channel})
    services.remove_channel(channel, actor=request.user.username)
    messages.success(request, _("Removed “%(name)s”.") % {"name": channel.name})
    return _back(project)


def _channel_row(channel: Channel) -> dict[str, Any]:
    kind = KINDS[channel.kind]
    return {
        "channel": channel,
        "kind": kind.title,
        "hint": kind.hint(channel.destination),
        "last": channel.deliveries.filter(tries__gt=0).order_by("pk").last(),
    }


def _rule_rows(watch: Watch, *, is_watched: bool) -> list[dict[str, Any]]:
    memory = AlertState.model_validate(watch.memory)
    snapshot = take_snapshot(watch, memory, now=timezone.now())
    incidents = memory.incidents if is_watched else []
    firing = {
        each.findings[key].rule: each.opened_at for each in incidents for key in each.unresolved
    }
    return [
        {
            "rule": rule,
            "explanation": rule.explanation(snapshot),
            "current_state": rule.current_state(snapshot),
            "firing_since": firing.get(rule.name),
            "held_until": is_watched and held_until(memory, rule, snapshot),
            "has_settings": bool(rule.Form.base_fields),
        }
        for rule in rules_with(watch.rules).values()
    ]


def _watch(project: Project) -> Watch:
    return Watch.objects.filter(project=project).first() or Watch(project=project)


def _named(choices: Mapping[str, _T], name: str) -> _T:
    if name not in choices:
        raise Http404
    return choices[name]


def _origin(request: ProjectRequest) -> str:
    return request.build_absolute_uri("/").removesuffix("/")


def _back(project: Project) -> HttpResponse:
    return redirect("project-alerts", project.slug)
