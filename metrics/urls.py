from django.urls import path

from metrics.dashboards import views
from metrics.policy import views as policy
from metrics.tasks import views as tasks
from metrics.triage import failure, failures, retries, run_list, tools

_RUNS = "projects/<str:slug>/runs/"

urlpatterns = [
    path("", views.overview, name="overview"),
    path("projects/<str:slug>/", views.project, name="project"),
    path("projects/<str:slug>/tasks/", tasks.tasks, name="tasks"),
    path("projects/<str:slug>/tasks/schedule/", tasks.schedule, name="task-schedule"),
    path("projects/<str:slug>/tasks/retire/", tasks.retire, name="task-retire"),
    path("projects/<str:slug>/costs/", views.costs, name="costs"),
    path("projects/<str:slug>/compare/", views.compare, name="compare"),
    path("projects/<str:slug>/weekly/", views.weekly, name="weekly"),
    path("projects/<str:slug>/weekly.md", views.weekly_as_markdown, name="weekly-markdown"),
    path("projects/<str:slug>/filter-menu/", views.filter_menu, name="filter-menu"),
    path("projects/<str:slug>/pauses/", policy.pauses, name="pauses"),
    path("projects/<str:slug>/settings/policy/", policy.settings, name="project-policy"),
    path("projects/<str:slug>/settings/policy/act/", policy.act, name="policy-act"),
    path(_RUNS, run_list.run_list, name="runs"),
    path(f"{_RUNS}export.csv", run_list.export, {"suffix": "csv"}, name="runs-csv"),
    path(f"{_RUNS}export.jsonl", run_list.export, {"suffix": "jsonl"}, name="runs-jsonl"),
    path(f"{_RUNS}delete/", run_list.delete, name="runs-delete"),
    path("projects/<str:slug>/failures/", failures.failures, name="failures"),
    path("projects/<str:slug>/failures/<slug:key>/", failure.failure, name="failure"),
    path("projects/<str:slug>/failures/<slug:key>/state/", failure.set_state, name="failure-state"),
    path("projects/<str:slug>/failures/<slug:key>/class/", failure.set_class, name="failure-class"),
    path("projects/<str:slug>/retries/", retries.retries, name="retries"),
    path("projects/<str:slug>/tools/", tools.tools, name="tools"),
]
