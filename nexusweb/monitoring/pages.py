"""The health check for load balancers, and the settings page of the badge and `/metrics`."""

from urllib.parse import urlsplit

from django.contrib import messages
from django.db import connection
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache

from nexusweb.links import absolute_url
from nexusweb.monitoring import badge
from nexusweb.monitoring.models import Badge
from runs.access.forms import confirm
from runs.access.models import Project, Role
from runs.access.permissions import ProjectRequest, project_view, public

_SCRAPE_CONFIG = """scrape_configs:
  - job_name: nexus-{slug}
    scheme: {url.scheme}
    metrics_path: {url.path}
    authorization:
      credentials_file: /etc/prometheus/nexus-token
    static_configs:
      - targets: ["{url.netloc}"]"""


@project_view(Role.ADMIN)
def monitoring(request: ProjectRequest, project: Project) -> HttpResponse:
    if request.method == "POST":
        is_moving = "on" in request.POST and Badge.objects.filter(project=project).exists()
        if is_moving and "sure" not in request.POST:
            question = _("Change the badge’s address?")
            effect = _("Every page that shows it at the old address will have a broken image.")
            button = _("Change the address")
            return confirm(request, question, effect, button=button, cancel_url=request.path)
        _switch_badge(request, project)
        return redirect("project-monitoring", project.slug)
    metrics_url = urlsplit(absolute_url(reverse("metrics"), request))
    context: dict[str, object] = {
        "project": project,
        "scrape_config": _SCRAPE_CONFIG.format(slug=project.slug, url=metrics_url),
    }
    if shown := Badge.objects.filter(project=project).first():
        image = absolute_url(shown.get_absolute_url(), request)
        page = absolute_url(reverse("project", args=[project.slug]), request)
        context |= {"badge": shown, "markdown": f"[![Agent success rate]({image})]({page})"}
    return render(request, "monitoring/settings.html", context)


def _switch_badge(request: ProjectRequest, project: Project) -> None:
    if "on" in request.POST:
        badge.turn_on(project, actor=request.user.username)
        messages.success(request, _("The badge is on, at the address below and no other."))
    else:
        badge.turn_off(project, actor=request.user.username)
        messages.success(request, _("The badge is off, and its address no longer works."))


@public
@never_cache
def healthz(request: HttpRequest) -> JsonResponse:
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1")
    return JsonResponse({"status": "ok"})
