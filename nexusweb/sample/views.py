from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST

from nexusweb.sample.seeding import SeedingRefused, seed_each
from runs.access.models import Project
from runs.access.permissions import site_admin_view

# Someone is waiting, and only the first project needs enough runs for every finding to be clear.
SAMPLE_RUNS = (800, 250, 250)


@site_admin_view
@require_POST
def load_sample(request: HttpRequest) -> HttpResponse:
    # A second click must not double the history.
    if not Project.objects.filter(is_sample=True).exists():
        try:
            seed_each(SAMPLE_RUNS, days=30)
        except SeedingRefused as refusal:
            messages.error(request, str(refusal))
        else:
            messages.success(request, _("Three sample projects are ready. Their runs are made up."))
    return redirect("overview")
