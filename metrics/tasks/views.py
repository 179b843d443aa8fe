"""The Tasks page, and an admin's changes to a task."""

from urllib.parse import urlencode

from django import forms
from django.contrib import messages
from django.core.paginator import Paginator
from django.http import Http404, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy
from django.views.decorators.http import require_POST

from metrics.models import Task
from metrics.tasks import services
from metrics.tasks.listing import TaskList
from metrics.tasks.selectors import task_named
from nexuscore.reporting.schedule import MAX_SCHEDULE_CHARS, is_schedule
from nexuscore.reporting.values import storable
from runs.access.forms import posted
from runs.access.models import Project, Role
from runs.access.permissions import ProjectRequest, project_view
from runs.facts import dimension_value
from runs.selectors.selection import Selection
from runs.selectors.urls import carried, selecting

PAGE_TASKS = 25


class ScheduleForm(forms.Form):
    schedule = forms.CharField(
        label=gettext_lazy("Schedule"),
        required=False,
        max_length=MAX_SCHEDULE_CHARS,
        help_text=gettext_lazy(
            "A cron expression, in UTC unless a time zone comes first. Leave it empty to follow "
            "the schedule that the runs state, or else their rhythm."
        ),
        widget=forms.TextInput({"placeholder": "TZ=Asia/Tokyo 0 3 * * 1-5"}),
    )

    def clean_schedule(self) -> str:
        schedule = " ".join(self.cleaned_data["schedule"].split())
        if schedule and not is_schedule(schedule):
            raise forms.ValidationError(
                _("Give five cron fields, such as 0 3 * * *, optionally after TZ=Area/City.")
            )
        return schedule


@project_view(Role.VIEWER)
@selecting()
def tasks(request: ProjectRequest, selection: Selection) -> HttpResponse:
    listing, text = TaskList(selection), storable(request.GET.get("q", "")).strip()
    page = Paginator(listing.matching(text), PAGE_TASKS).get_page(request.GET.get("page"))
    context = {"selection": selection, "listing": listing, "page": page, "text": text}
    rows = listing.in_full(list(page))
    context |= {"rows": rows, "has_changes": any(row.changes for row in rows)}
    return render(request, "metrics/tasks.html", context)


@project_view(Role.ADMIN)
def schedule(request: ProjectRequest, project: Project) -> HttpResponse:
    task = _task(request, project)
    form = ScheduleForm(posted(request), initial={"schedule": task.schedule})
    if not form.is_valid():
        return render(request, "metrics/task_schedule.html", {"task": task, "form": form})
    actor = request.user.get_username()
    services.set_schedule(project, task.name, form.cleaned_data["schedule"], actor=actor)
    messages.success(request, _("Saved."))
    return _back(request, project)


@project_view(Role.ADMIN)
@require_POST
def retire(request: ProjectRequest, project: Project) -> HttpResponse:
    task, is_retired = _task(request, project), "undo" not in request.POST
    actor = request.user.get_username()
    services.set_retired(project, task.name, is_retired=is_retired, actor=actor)
    if is_retired:
        words = _("“%(task)s” is retired. It is not expected until it runs again.")
    else:
        words = _("“%(task)s” is no longer retired.")
    messages.success(request, words % {"task": task.title})
    return _back(request, project)


def _task(request: ProjectRequest, project: Project) -> Task:
    name = request.POST.get("name") or request.GET.get("name")
    if not (task := task_named(project, dimension_value(storable(name))) if name else None):
        raise Http404
    return task


def _back(request: ProjectRequest, project: Project) -> HttpResponse:
    return redirect(f"{reverse('tasks', args=[project.slug])}?{urlencode(carried(request.GET))}")
