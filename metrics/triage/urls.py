from django.urls import path

from metrics.triage import failure, failures, retries, run_list, tools

_RUNS = "projects/<str:slug>/runs/"

urlpatterns = [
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
